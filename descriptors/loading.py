"""Image files in, upright 8-bit RGB at the working size out."""

import io
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from descriptors import InputError

WORKING_SIZE = 256  # The longest side. Smaller images are never enlarged.
MAX_PIXELS = 120_000_000
MAX_SIDE = 100_000

# Raster formats only: Pillow would hand a PostScript file to Ghostscript, whatever its name.
_FORMATS = {
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif"),
    "PNG": (".png",),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "PPM": (".pbm", ".pgm", ".ppm", ".pnm"),
    "TIFF": (".tif", ".tiff"),
    "WEBP": (".webp",),
    "JPEG2000": (".jp2", ".j2k"),
}
IMAGE_SUFFIXES = frozenset(suffix for suffixes in _FORMATS.values() for suffix in suffixes)

_STRIP_PIXELS = 1 << 20  # Converting strip by strip avoids full-size copies.
_LARGE_PIXELS = 1 << 23

# MAX_PIXELS takes the place of this warning, and `catch_warnings` is not thread-safe.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def load_image(path: Path, content: bytes | None = None) -> np.ndarray:
    """The first picture in a file as (H, W, 3) uint8 RGB: upright, on white, at most the working size.

    Given the file's `content`, this reads no disk.
    """
    remedy = "Replace the file or leave it out."
    try:
        if content is not None:
            return _decode(io.BytesIO(content))
        if Path(path).is_file():
            with Path(path).open("rb") as file:
                return _decode(file)
        cause, remedy = "there is no such file", "Check the path."
    except PermissionError:
        cause, remedy = "permission denied", "Make the file readable."
    except Image.DecompressionBombError:
        cause = f"it has over {MAX_PIXELS:,} pixels, or over {MAX_SIDE:,} on a side"
        remedy = "Shrink it or leave it out."
    except UnidentifiedImageError:
        cause = f"it is damaged or not in a known format ({', '.join(_FORMATS)})"
    except Exception as error:  # Pillow's decoders report damage with many kinds of exception.
        cause = f"it is damaged or cut short ({' '.join(str(error).split()) or type(error).__name__})"
    raise InputError(f"Cannot read image {str(path)!r}: {cause}. {remedy}")


def _open(file: BinaryIO) -> ImageFile.ImageFile:
    image = Image.open(file, formats=list(_FORMATS))
    if image.width * image.height > MAX_PIXELS or max(image.size) > MAX_SIDE:
        raise Image.DecompressionBombError
    return image


def _decode(file: BinaryIO) -> np.ndarray:
    image = _open(file)
    if image.width * image.height <= _LARGE_PIXELS:
        return _pixels(image, file)
    return _large_image_thread(os.getpid()).submit(_pixels, image, file).result()


@cache
def _large_image_thread(process: int) -> ThreadPoolExecutor:
    """One thread per process decodes all large images, so that memory does not grow with the callers.

    A lock would not do: the allocator holds on to freed memory for each thread.
    """
    return ThreadPoolExecutor(1)


def _pixels(image: ImageFile.ImageFile, file: BinaryIO) -> np.ndarray:
    small = _shrink(image, _rgb_strips(image, file))
    # Read after decoding, when Pillow has already turned a TIFF and dropped its tag.
    small.getexif()[ExifTags.Base.Orientation] = _orientation(image)
    image.close()
    return np.asarray(ImageOps.exif_transpose(small))


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Damaged metadata is no reason to refuse sound pixels.
        return 1


def _shrink(image: Image.Image, strips: Iterator[Image.Image]) -> Image.Image:
    """Lanczos resampling, one axis at a time: each strip across, then all of them down."""
    factor = min(1, WORKING_SIZE / max(image.size))
    width, height = (max(1, round(side * factor)) for side in image.size)
    narrow = [strip.resize((width, strip.height), Image.Resampling.LANCZOS) for strip in strips]
    return Image.fromarray(np.vstack([*map(np.asarray, narrow)])).resize(
        (width, height), Image.Resampling.LANCZOS
    )


def _strips(image: Image.Image) -> Iterator[Image.Image]:
    rows = _STRIP_PIXELS // image.width
    for top in range(0, image.height, rows):
        yield image.crop((0, top, image.width, min(top + rows, image.height)))


def _rgb_strips(image: ImageFile.ImageFile, file: BinaryIO) -> Iterator[Image.Image]:
    """The picture from top to bottom in 8-bit RGB."""
    low_bytes = _low_bytes(image, file)
    image.load()
    if low_bytes is not None:
        return _from_deep(
            image,
            lambda: (
                256 * np.asarray(high, np.uint16) + np.asarray(low)
                for high, low in zip(_strips(image), _strips(low_bytes), strict=True)
            ),
        )
    if image.mode.startswith(("I", "F")):
        return _from_deep(image, lambda: map(np.asarray, _strips(image)))
    return map(_on_white, _strips(image))


def _on_white(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _low_bytes(image: ImageFile.ImageFile, file: BinaryIO) -> Image.Image | None:
    """The half of 16-bit RGB that Pillow drops, without which 12-bit data would be nearly black.

    Pillow keeps the high byte, so the file is opened again with the opposite byte order.
    """
    swapped = {"RGB;16B": "RGB;16L", "RGB;16L": "RGB;16B"}
    swapped["RGB;16N"] = "RGB;16B" if sys.byteorder == "little" else "RGB;16L"
    tiles = []
    for tile in image.tile:
        raw_mode, *rest = tile.args if isinstance(tile.args, tuple) else (tile.args,)
        if raw_mode not in swapped:
            return None
        tiles.append(tile._replace(args=(swapped[raw_mode], *rest)))
    if not tiles:
        return None
    twin = _open(file)
    twin.tile = tiles
    twin.load()
    return twin


def _from_deep(image: Image.Image, strips: Callable[[], Iterator[np.ndarray]]) -> Iterator[Image.Image]:
    """Scale samples of more than 8 bits, in two passes: one finds their range."""
    black, white = _sample_range(strips())
    if getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0:
        black, white = white, black  # A TIFF in which 0 is white. Pillow only inverts up to 8 bits.
    for samples in strips():
        levels = np.nan_to_num((samples.astype(np.float64) - black) * (255 / (white - black)))
        if "transparency" in image.info:
            levels[(np.atleast_3d(samples) == image.info["transparency"]).all(axis=2)] = 255
        yield Image.fromarray(levels.clip(0, 255).round().astype(np.uint8)).convert("RGB")


def _sample_range(strips: Iterator[np.ndarray]) -> tuple[float, float]:
    """The values that stand for black and white. Files seldom say how many of their bits they use."""
    low, high, whole, widened = np.inf, -np.inf, True, True
    for samples in strips:
        finite = samples[np.isfinite(samples)]
        if finite.size:
            low, high = min(low, float(finite.min())), max(high, float(finite.max()))
            whole = whole and bool((finite == finite.round()).all())
            widened = widened and not (finite % 257).any()  # 8 bits become 16 by a factor of 257.
    if low >= 0 and high <= 1:
        return 0, 1
    if low >= 0 and high < 2**16 and whole:
        bits = 16 if widened else next(bits for bits in (8, 10, 12, 14, 16) if high < 2**bits)
        return 0, 2**bits - 1
    return low, high if high > low else low + max(1, abs(low))
