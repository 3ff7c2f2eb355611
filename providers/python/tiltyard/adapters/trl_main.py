"""What `tiltyard train --trainer trl` launches: TRL's own trainer and argument parser, around the adapter."""

import json
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import PeftModel
from transformers import AutoConfig
from trl import GRPOConfig, GRPOTrainer, ModelConfig, TrlParser, get_peft_config, get_quantization_config

from tiltyard.adapters.trl import HeldOut, reward, rollout_func


@dataclass
class Own:
    """`tasks` is a JSON file with the ids to train on, in order, and those held out."""

    tasks: str
    model_folder: str
    processes: int = 1
    resumes: bool = False
    top_layers: int | None = None
    held_out_samples: int = 1
    held_out_every: int | None = None


def main() -> None:
    parser = TrlParser((Own, GRPOConfig, ModelConfig))
    if not torch.cuda.is_available():
        # TRL's defaults are for a GPU, and it refuses them elsewhere.
        parser.set_defaults(bf16=False, activation_checkpointing=False, dataloader_pin_memory=False)
    own, args, model = parser.parse_args_and_config()
    if args.world_size != own.processes:
        sys.exit(f"The batch was divided among {own.processes} processes, but {args.world_size} started.")
    name = model.model_name_or_path
    loading = {"revision": model.model_revision, "trust_remote_code": args.trust_remote_code}
    top = _top_layers(AutoConfig.from_pretrained(name, **loading), own.top_layers)
    loading["dtype"] = model.dtype
    args.model_init_kwargs = loading | {
        "attn_implementation": model.attn_implementation,
        **(args.model_init_kwargs or {}),
    }
    lora = get_peft_config(model)
    if lora and top:
        lora.exclude_modules = f"(?!{top}).*"

    tasks = json.loads(Path(own.tasks).read_text(encoding="utf-8"))
    trainer = GRPOTrainer(
        model=name,
        args=args,
        train_dataset=Dataset.from_dict({"prompt": tasks["training"]}),
        rollout_func=rollout_func,
        reward_funcs=reward,
        peft_config=lora,
        quantization_config=get_quantization_config(model),
    )
    if top and not lora:
        for path, weight in trainer.model.named_parameters():
            weight.requires_grad_(re.match(top, path) is not None)
    if tasks["heldOut"]:
        trainer.add_callback(HeldOut(trainer, tasks["heldOut"], own.held_out_samples, own.held_out_every))

    newest = _newest_checkpoint(Path(args.output_dir)) if own.resumes else None
    trainer.train(resume_from_checkpoint=args.resume_from_checkpoint or newest)
    _save(trainer, Path(own.model_folder), name, loading)
    trainer.accelerator.end_training()


def _top_layers(config: Any, count: int | None) -> str | None:
    """A pattern for the names of all that is in them."""
    if count is None:
        return None
    layers = range(config.get_text_config().num_hidden_layers)[-count:]
    return rf"(?!.*(?:visual|vision|audio)).*\.(?:layers|h)\.(?:{'|'.join(map(str, layers))})\."


def _newest_checkpoint(folder: Path) -> str | None:
    """TRL would take one that a kill left unfinished. Its state is written last."""
    whole: dict[int, str] = {}
    for state in folder.glob("checkpoint-*/trainer_state.json"):
        try:
            whole[json.loads(state.read_bytes())["global_step"]] = str(state.parent)
        except ValueError:
            continue
    return whole[max(whole)] if whole else None


def _save(trainer: GRPOTrainer, folder: Path, name: str, loading: dict[str, Any]) -> None:
    """A plain model, with LoRA merged in. An earlier one stays until this is whole."""
    partial = folder.with_suffix(".partial")
    trainer.save_model(str(partial))
    if not trainer.is_world_process_zero():
        return
    if isinstance(trainer.model, PeftModel):
        # The one that trained may be sharded or quantised.
        architecture: Any = type(trainer.model.get_base_model())
        base = architecture.from_pretrained(name, **loading)
        merged = PeftModel.from_pretrained(base, partial, torch_device="cpu").merge_and_unload()
        for file in partial.glob("adapter_*"):
            file.unlink()
        merged.save_pretrained(partial)
    shutil.rmtree(folder, ignore_errors=True)
    partial.rename(folder)


if __name__ == "__main__":
    main()
