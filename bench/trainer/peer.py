"""TRL's `GRPOTrainer`, set up to do what the local trainer does under the same settings."""

from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig
from transformers import AutoConfig
from trl import GRPOConfig, GRPOTrainer

from tiltyard.local.weights import read_into

#: Four of the quickstart's episodes are about the local trainer's 2,048 tokens.
MICRO_BATCH = 4


def trl_trainer(settings: dict[str, Any], config: dict[str, Any], **arguments: Any) -> GRPOTrainer:
    """`settings` are Tiltyard's. `config` goes to `GRPOConfig`, and the rest to the trainer."""
    layers = AutoConfig.from_pretrained(settings["model"]).num_hidden_layers
    lora = LoraConfig(
        task_type="CAUSAL_LM",
        r=settings["loraRank"],
        lora_alpha=2 * settings["loraRank"],
        target_modules=["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"],
        layers_to_transform=list(range(layers))[-settings["topLayers"] :],
    )
    args = GRPOConfig(
        output_dir=settings["out"],
        use_cpu=True,
        bf16=False,
        model_init_kwargs={"dtype": "float32"},
        gradient_checkpointing=False,
        activation_checkpointing=False,
        # By default TRL pads to a multiple of 128, which helps a GPU and only adds work on a CPU.
        pad_to_multiple_of=None,
        num_generations=settings["groupSize"],
        per_device_train_batch_size=MICRO_BATCH,
        gradient_accumulation_steps=settings["groups"] * settings["groupSize"] // MICRO_BATCH,
        shuffle_dataset=False,
        temperature=settings["sampling"]["temperature"],
        loss_type="dapo",
        beta=0.0,
        learning_rate=settings["learningRate"],
        lr_scheduler_type="constant",
        adam_beta1=settings["momentum"],
        seed=settings["seed"],
        save_strategy="no",
        logging_strategy="no",
        disable_tqdm=True,
        **config,
    )
    return GRPOTrainer(settings["model"], args=args, peft_config=lora, **arguments)


def trainable(trainer: GRPOTrainer) -> dict[str, torch.nn.Parameter]:
    """By the local trainer's names."""
    return {name: each for name, each in trainer.model.get_base_model().named_parameters() if each.requires_grad}


def take_weights(trainer: GRPOTrainer, file: str) -> None:
    read_into(Path(file), trainable(trainer))
