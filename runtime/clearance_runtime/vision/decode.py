"""From whatever a request holds to upright RGB pixels. The size is checked from the header, before any are decoded."""

import io
from collections.abc import Collection

from PIL import Image, ImageOps, UnidentifiedImageError

from clearance_runtime.vision.fetch import ImageError, read_url

MAX_PIXELS = 50_000_000
FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP")  # none of these hands the file to another program


def open_image(source: object, allowed_hosts: Collection[str]) -> Image.Image:
    """Reads only the header."""
    if isinstance(source, str):
        source = read_url(source, allowed_hosts)
    if isinstance(source, bytes):
        try:
            source = Image.open(io.BytesIO(source), formats=FORMATS)
        except UnidentifiedImageError:
            raise ImageError(f"is not a file in one of the formats {', '.join(FORMATS)}") from None
        except Image.DecompressionBombError:
            raise ImageError(f"has more than the limit of {MAX_PIXELS:,} pixels") from None
        except (OSError, ValueError, SyntaxError) as error:
            raise ImageError(f"is truncated or damaged: {error}") from None
    if not isinstance(source, Image.Image):
        raise ImageError("must be a URL, bytes or a PIL image")
    if not 0 < source.width * source.height <= MAX_PIXELS:
        raise ImageError(f"has {source.width} by {source.height} pixels, and the limit is {MAX_PIXELS:,}")
    return source


def upright_rgb(image: Image.Image) -> Image.Image:
    """As a viewer shows it: turned as its EXIF data says, and on white where it is transparent."""
    try:
        image = ImageOps.exif_transpose(image)
        if image.mode.startswith("I;16"):  # converting would clip at 255
            image = image.point(lambda value: value / 257).convert("L")
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return image.convert("RGB")
    except Exception as error:  # decoders raise many types for a bad file
        raise ImageError(f"is truncated or damaged: {error}") from None
