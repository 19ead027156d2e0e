"""DICOM, shown as a viewer would show it."""

import warnings
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi, pixel_array

from descriptors.loading import dicom_codecs
from descriptors.loading.picture import Picture, Unreadable, shrink
from descriptors.loading.samples import extent, from_samples, split, to_image

# By whether the file's value representations are implicit, and whether it is little-endian.
_PLAIN_SYNTAXES = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}

# Few scanners follow the standard to the letter, and pydicom's remarks on that name no file.
warnings.filterwarnings("ignore", module=r"pydicom\.")


def open_dicom(file: BinaryIO) -> Picture:
    header = dcmread(file, force=True, stop_before_pixels=True)
    if not (header.get("Rows") and header.get("Columns")):
        raise Unreadable("it is a DICOM file that is cut short or holds no picture", "Leave it out.")
    frames = header.get("NumberOfFrames") or 1
    return Picture(header.Columns, header.Rows, lambda: _read(file), lambda: int(frames) > 1)


def _read(file: BinaryIO) -> np.ndarray:
    file.seek(0)
    data = dcmread(file, force=True)
    if not data.file_meta.get("TransferSyntaxUID"):
        data.file_meta.TransferSyntaxUID = _PLAIN_SYNTAXES[data.original_encoding]  # type: ignore[index]
    stored = pixel_array(data, index=0, decoding_plugin=dicom_codecs.plugin(data.file_meta.TransferSyntaxUID))
    if data.PhotometricInterpretation == "PALETTE COLOR":
        stored = apply_color_lut(stored, data)[..., :3]
    if stored.ndim == 2:
        return _grey(stored, data)
    if stored.dtype != np.uint8:
        return from_samples(stored, "RGB")
    return shrink((to_image(strip / 255, "RGB") for strip in split(stored)), stored.shape[1::-1])


def _grey(stored: np.ndarray, data: Dataset) -> np.ndarray:
    """Stored values → the modality's units → the window → black to white."""
    rescaling = _frame_group(data, "PixelValueTransformationSequence")

    def units(values: np.ndarray) -> np.ndarray:
        return apply_modality_lut(values, rescaling).astype(np.float64)

    strips, padding = split(stored), data.get("PixelPaddingValue")
    if not (window := _window(_frame_group(data, "FrameVOILUTSequence"))):
        if stored.dtype == np.uint8 and data.BitsStored == 8:  # Already meant for a screen.
            low, high = extent([units(np.arange(256))])
        else:
            low, high = extent(units(strip[strip != padding]) for strip in strips)
        window = _ramp(low, high)
    shape = data.get("PresentationLUTShape")
    inverted = data.PhotometricInterpretation == "MONOCHROME1" or shape == "INVERSE"
    shares = (window(units(strip)) for strip in strips)
    return shrink((to_image(1 - s if inverted else s, "L") for s in shares), stored.shape[::-1])


def _frame_group(data: Dataset, name: str) -> Dataset:
    """Where the first frame's settings are: enhanced files nest them, and others have them at the top."""
    for holder in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        if (groups := data.get(holder)) and (found := groups[0].get(name)):
            return found[0]
    return data


def _window(data: Dataset) -> Callable[[np.ndarray], np.ndarray] | None:
    """The first that the file suggests, as in PS3.3 C.11.2."""
    centre, width = _first(data.get("WindowCenter")), _first(data.get("WindowWidth"))
    if centre is not None and width is not None and width > 0:
        if data.get("VOILUTFunction") == "SIGMOID":
            return lambda values: (1 + np.tanh(2 * (values - centre) / width)) / 2
        exact = data.get("VOILUTFunction") == "LINEAR_EXACT" or width <= 1
        return _ramp(centre - width / 2, centre + width / 2 - (0 if exact else 1))
    if tables := data.get("VOILUTSequence"):
        white = 2 ** tables[0].LUTDescriptor[2] - 1
        return lambda values: apply_voi(values.round().astype(np.int64), data) / white
    return None


def _ramp(black: float, white: float) -> Callable[[np.ndarray], np.ndarray]:
    return lambda values: (values - black) / (white - black)


def _first(value: Any) -> float | None:
    return None if value is None or value == "" else float(np.ravel(value)[0])
