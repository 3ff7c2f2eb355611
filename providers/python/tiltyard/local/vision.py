"""Images for a model's forward pass. The model's own processor makes the pixels, and has the last word on each span."""

from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
import transformers
from torch import Tensor

from tiltyard.local.weights import Refused
from tiltyard.protocol import Media

if TYPE_CHECKING:
    from PIL.Image import Image

# By `model_type`, as in core/episode/vision/vision.ts.
FAMILIES = {
    *("qwen2_vl", "qwen2_5_vl", "qwen3_vl", "qwen3_vl_moe", "qwen3_5", "qwen3_5_moe"),
    *("gemma3", "gemma4", "gemma4_unified", "idefics3"),
}
PER_TOKEN = {"token_type_ids", "mm_token_type_ids"}
KEPT_BYTES = 2**29

Shown = tuple[Sequence[int], Sequence[Media]]


@dataclass(frozen=True)
class _Processed:
    """One image. Its ids leave out the line breaks that a processor may put around it."""

    ids: list[int]
    per_token: dict[str, Tensor]
    pixels: dict[str, Tensor]

    @property
    def bytes(self) -> int:
        return sum(each.nbytes for each in self.pixels.values())


class Vision:
    def __init__(self, folder: Path, model: transformers.PreTrainedModel) -> None:
        self._folder = folder
        self._model = model
        # Every turn of an episode brings its earlier images again, and so does the trainer.
        self._recent: OrderedDict[str, _Processed] = OrderedDict()

    def check(self, ids: Sequence[int], media: Sequence[Media]) -> None:
        """Refuses ids that the model would fail on, or would read otherwise than its processor means."""
        outside, end = list(ids), 0
        for each in media:
            if each.start < end or (end := each.start + each.length) > len(ids):
                raise Refused("the images' spans overlap, or pass the end of the ids")
            self._locate(ids, each)
            outside[each.start : end] = [-1] * each.length
        if self._model.config.image_token_id in outside:
            raise Refused("an image token stands outside every image's span")

    def inputs(self, rows: Sequence[Shown]) -> dict[str, Tensor]:
        """`input_ids`, padded on the left with 0, and all that goes with their images."""
        width = max(len(ids) for ids, _ in rows)
        input_ids = torch.tensor([[0] * (width - len(ids)) + list(ids) for ids, _ in rows])
        per_token: dict[str, Tensor] = defaultdict(lambda: torch.zeros_like(input_ids))
        pixels: dict[str, list[Tensor]] = defaultdict(list)
        for row, (ids, media) in enumerate(rows):
            for each in media:
                start, image = self._locate(ids, each)
                start += width - len(ids)
                if image is None:
                    # Tiltyard turns away the damage that shows without decoding. The rest must not become a fault.
                    input_ids[row, start : start + each.length] = 0
                    continue
                for name, values in image.per_token.items():
                    per_token[name][row, start : start + len(values)] = values
                for name, values in image.pixels.items():
                    pixels[name].append(values)
        # Idefics has a dimension for the row before that for the tile, and flattens the two.
        along = 1 if self._model.config.model_type == "idefics3" else 0
        inputs = {"input_ids": input_ids, **per_token, **{name: torch.cat(all, along) for name, all in pixels.items()}}
        return {
            name: values.to(self._model.device, self._model.dtype if values.is_floating_point() else None)
            for name, values in inputs.items()
        }

    def _locate(self, ids: Sequence[int], media: Media) -> tuple[int, _Processed | None]:
        image = self._process(media)
        if image is None:
            return media.start, None
        span = list(ids[media.start : media.start + media.length])
        inner = self._within_breaks(span)
        if span[inner] != image.ids:
            raise Refused(
                f"the {len(span[inner])} tokens of the image at {media.start} are not the {len(image.ids)} "
                f"that the processor in {self._folder} writes"
            )
        return media.start + inner.start, image

    def _process(self, media: Media) -> _Processed | None:
        if media.url in self._recent:
            self._recent.move_to_end(media.url)
            return self._recent[media.url]
        text = self._processor.tokenizer.decode(media.placeholder_ids)
        if (image := _decode(media.url)) is None:
            return None
        try:
            made = self._processor(text=[text], images=[image], add_special_tokens=False, return_tensors="pt")
        except ValueError as error:
            raise Refused(f"the model's processor refuses an image: {error}") from error
        ids = made["input_ids"][0].tolist()
        inner = self._within_breaks(ids)
        processed = self._recent[media.url] = _Processed(
            ids[inner],
            {name: values[0, inner] for name, values in made.items() if name in PER_TOKEN},
            {name: values for name, values in made.items() if name not in {*PER_TOKEN, "input_ids", "attention_mask"}},
        )
        while sum(len(url) + each.bytes for url, each in self._recent.items()) > KEPT_BYTES:
            self._recent.popitem(last=False)
        return processed

    def _within_breaks(self, ids: list[int]) -> slice:
        start, stop = 0, len(ids)
        while start < stop and self._processor.tokenizer.decode(ids[start]).isspace():
            start += 1
        while start < stop and self._processor.tokenizer.decode(ids[stop - 1]).isspace():
            stop -= 1
        return slice(start, stop)

    @cached_property
    def _processor(self) -> Any:
        """Loaded for the first image, so that a task of text alone needs neither its files nor its packages."""
        try:
            return transformers.AutoProcessor.from_pretrained(self._folder)
        except (ImportError, OSError, ValueError) as error:
            raise Refused(f"the model's processor cannot be loaded: {error}") from error


def _decode(url: str) -> "Image | None":
    from PIL import Image

    from tiltyard.images import open_image

    try:
        return open_image(url)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None
