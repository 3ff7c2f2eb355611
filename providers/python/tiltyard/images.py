"""An image's pixels, read as Tiltyard counted its tokens."""

import base64
import io

from PIL import Image, ImageOps


def open_image(url: str) -> Image.Image:
    image = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))
    # Tiltyard reads the orientation of a JPEG alone.
    return (ImageOps.exif_transpose(image) if image.format in ("JPEG", "MPO") else image).convert("RGB")
