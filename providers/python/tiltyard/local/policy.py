"""The model being trained: loading it, choosing what may change, and saving it whole."""

import functools
import shutil
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from tokenizers import Tokenizer
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    GenerationConfig,
    PreTrainedModel,
)
from transformers.pytorch_utils import Conv1D

from tiltyard.local.cpu import speed_up_linear_layers
from tiltyard.local.tree import adopt_tree_attention
from tiltyard.local.vision import FAMILIES, Vision

TOKENIZER_FILES = ["tokenizer*", "special_tokens_map.json", "chat_template.*", "vocab.*", "merges.txt"]
PROCESSOR_FILES = "*processor_config.json"


def find_model(name: str) -> Path:
    """A folder as it is, or a hub model's folder in the Hugging Face cache."""
    if Path(name).is_dir():
        return Path(name)
    files = ["*config.json", "*.safetensors", "*.safetensors.index.json", *TOKENIZER_FILES]
    folder = Path(snapshot_download(name, allow_patterns=files, ignore_patterns=["*/*"]))
    if not any(folder.glob("*.safetensors")):
        snapshot_download(name, allow_patterns=["pytorch_model*"])
    return folder


def best_device(*, beside_trainer: bool = False) -> str:
    if torch.cuda.is_available():
        return "cuda:1" if beside_trainer and torch.cuda.device_count() > 1 else "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


class Policy:
    def __init__(self, folder: Path, device: str, *, full_precision: bool) -> None:
        # bfloat16 is slow on most CPUs, and rounds small updates away when the weights themselves train.
        half = not full_precision and device.startswith("cuda") and torch.cuda.is_bf16_supported()
        self.folder = folder
        sees = AutoConfig.from_pretrained(folder).model_type in FAMILIES
        self.model: PreTrainedModel = (AutoModelForImageTextToText if sees else AutoModelForCausalLM).from_pretrained(
            folder, dtype=torch.bfloat16 if half else torch.float32, device_map=device
        )
        # Dropout stays off in training too: the trainer must see the distribution that was sampled.
        self.model.eval().requires_grad_(False)
        # The model's own defaults, such as a repetition penalty, must not bend what is sampled.
        self._shipped_generation = self.model.generation_config
        self.model.generation_config = GenerationConfig()
        if device == "cpu":
            speed_up_linear_layers(self.model)
        self.vision = Vision(folder, self.model) if sees else None
        # A tree knows a token by its id, and all images have the same ids.
        self.shares_prefixes = not sees and adopt_tree_attention(self.model)

    @property
    def trainable(self) -> dict[str, torch.nn.Parameter]:
        return {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}

    @property
    def context_length(self) -> int | None:
        return getattr(self.model.config.get_text_config(), "max_position_embeddings", None)

    @property
    def vocabulary_size(self) -> int:
        return int(self.model.config.get_text_config().vocab_size)

    @functools.cached_property
    def _tokenizer(self) -> Tokenizer:
        return Tokenizer.from_file(str(self.folder / "tokenizer.json"))

    def decode(self, ids: list[int]) -> str:
        return str(self._tokenizer.decode(ids, skip_special_tokens=False))

    def unfreeze(self, lora_rank: int, top_layers: int | None) -> None:
        """Makes the top layers trainable, through LoRA or (at rank 0) in full."""
        prefix, layers = self._layers()
        first = 0 if top_layers is None else max(0, len(layers) - top_layers)
        if lora_rank == 0:
            (self.model if top_layers is None else layers[first:]).requires_grad_(True)
        else:
            targets = {
                f"{prefix}.{index}.{name}": module
                for index in range(first, len(layers))
                for name, module in layers[index].named_modules()
                if isinstance(module, torch.nn.Linear | Conv1D)
            }
            transposed = any(isinstance(module, Conv1D) for module in targets.values())
            config = LoraConfig(
                r=lora_rank, lora_alpha=2 * lora_rank, target_modules=list(targets), fan_in_fan_out=transposed
            )
            inject_adapter_in_model(config, self.model)
        for parameter in self.trainable.values():
            parameter.data = parameter.data.float()

    def save(self, folder: Path) -> None:
        """Writes a plain model, with LoRA merged in. An earlier save stays until the new one is whole."""
        weights = {
            name.replace(".base_layer", ""): weight
            for name, weight in self.model.state_dict().items()
            if ".lora_" not in name
        }
        with torch.no_grad():
            for name, module in self.model.named_modules():
                if isinstance(module, LoraLayer):
                    base = weights[f"{name}.weight"]
                    delta = module.get_delta_weight("default")  # type: ignore[attr-defined]  # Each kind has it.
                    weights[f"{name}.weight"] = (base + delta).to("cpu", base.dtype)
        partial, previous = folder.with_suffix(".partial"), folder.with_suffix(".previous")
        # A killed run may have left either.
        shutil.rmtree(partial, ignore_errors=True)
        try:
            self.model.save_pretrained(partial, state_dict=weights)
            self._shipped_generation.to_json_file(partial / "generation_config.json")
            for pattern in [*TOKENIZER_FILES, PROCESSOR_FILES]:
                for file in self.folder.glob(pattern):
                    shutil.copyfile(file, partial / file.name)
            if folder.exists():
                shutil.rmtree(previous, ignore_errors=True)
                folder.rename(previous)
            partial.rename(folder)
            shutil.rmtree(previous, ignore_errors=True)
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    def _layers(self) -> tuple[str, torch.nn.ModuleList]:
        count = self.model.config.get_text_config().num_hidden_layers
        for name, module in self.model.get_decoder().named_modules():
            if isinstance(module, torch.nn.ModuleList) and len(module) == count:
                return next((path for path, found in self.model.named_modules() if found is module), name), module
        raise ValueError(f"cannot find the {count} layers of {type(self.model).__name__}")
