"""PIL images and NumPy arrays become lossless files in memory, which are then read as any image is."""

import io
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from descriptors import InputError, brief
from descriptors.loading.raster import exif_orientation
from gpsim.core.arguments import PathLike
from gpsim.data.memory import encoded_image

CHANNELS = 1, 3, 4  # Grey, RGB and RGBA.
PNG_MODES = "1", "L", "LA", "P", "RGB", "RGBA"  # The others go into a TIFF, which has no transparent colour.
SHAPES = "(height, width), or (height, width, channels) with 1, 3 or 4 channels"


def is_picture(value: object) -> bool:
    """Tell whether a value is a PIL image or an array of numbers."""
    return isinstance(value, Image.Image) or (isinstance(value, np.ndarray) and value.dtype.kind in "biuf")


def is_frame(value: object) -> bool:
    """Tell whether a value is a pandas data frame, without loading pandas."""
    return hasattr(value, "columns") and hasattr(value, "to_csv")


def flattened(argument: str, value: Any) -> Iterator[Any]:
    """Yield the things in an argument one by one, taking lists and stacks of images apart."""
    if isinstance(value, np.ndarray) and is_picture(value):
        yield from value if _is_stack(argument, value.shape) else [value]
    elif isinstance(value, PathLike | bytes | Mapping) or is_frame(value) or not _is_list(value):
        yield value
    else:
        for part in value:
            yield from flattened(argument, part)


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and getattr(value, "ndim", 1) == 1


def _is_stack(argument: str, shape: tuple[int, ...]) -> bool:
    """Tell a stack of images from one image, and refuse a shape that could be either."""
    if len(shape) != 3:
        return len(shape) == 4
    if shape[2] <= max(CHANNELS):
        return False
    if shape[0] in (3, 4):
        raise InputError(
            f"An array in {argument} has the shape {shape}, which could be {shape[0]} grey images or one "
            "with its channels first. Give list(array) for the former, or array.transpose(1, 2, 0)."
        )
    return True


def image_file(name: str, image: Image.Image | np.ndarray) -> Path:
    """Return one image as a file in memory, which messages call by this name."""
    if isinstance(image, np.ndarray):
        is_shaped = image.ndim == 2 or (image.ndim == 3 and image.shape[2] in CHANNELS)
        if not (is_shaped and image.size):
            raise InputError(f"{name} has the shape {image.shape}. Give an image shaped {SHAPES}.")
        if not np.isfinite(image).any():
            raise InputError(f"{name} holds nothing but NaN or infinity. Leave it out.")
        return encoded_image(name, partial(_encode_array, image), image.nbytes)
    try:
        image.load()  # Here, since an open file cannot be shared among threads.
    except Exception as error:  # Pillow has many kinds of exception for a damaged or a closed file.
        raise InputError(f"Cannot read {name} ({brief(error)}). Open it again, or give its path.") from None
    if not (image.width and image.height):
        raise InputError(f"{name} has no pixels. Leave it out.")
    size = image.width * image.height * len(image.getbands())
    return encoded_image(name, partial(_encode_picture, image, exif_orientation(image)), size)


def _encode_array(pixels: np.ndarray) -> bytes:
    import tifffile

    pixels = np.atleast_3d(pixels)
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    is_grey = pixels.shape[2] == 1
    stream = io.BytesIO()
    tifffile.imwrite(
        stream,
        pixels[..., 0] if is_grey else pixels,
        photometric="minisblack" if is_grey else "rgb",
        planarconfig=None if is_grey else "contig",
        metadata=None,
    )
    return stream.getvalue()


def _encode_picture(image: Image.Image, orientation: int) -> bytes:
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(np.asarray(image))  # Pillow cannot save every byte order.
    elif image.mode in (*PNG_MODES, "CMYK", "LAB"):
        image = image.copy()  # Saving changes an image's attributes, and threads may share it.
    else:
        image = image.convert("LA" if image.mode == "La" else "RGBA")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stream = io.BytesIO()
    if image.mode in PNG_MODES:
        image.save(stream, "PNG", compress_level=0, exif=exif)
    else:
        image.save(stream, "TIFF", compression="raw", exif=exif)
    return stream.getvalue()
