"""A scan's voxels as whole Hounsfield units, and the refusal of values that cannot be those."""

from pathlib import Path

import numpy as np

from descriptors import InputError

_LEAST_RANGE = 20  # Fractional values that span less than this were normalised.
_LARGEST_CROP = 1000  # Millilitres. A smaller scan may lie wholly within an organ or a bone,
_WIDEST_CROP = 150  # unless two of its sides have this many millimetres.
_BRIGHT = 255  # Soft tissue stays below this, so a scan with all else set to 0 passes.
_FAT_AND_LUNG = -900, -80  # Lower values may be the padding around the field of view, in any unit.
_SHIFTED_TISSUE = 850, 1200  # Where soft tissue lies if an intercept of -1024 or -1000 is lost.
_SAMPLES = 64  # Along each axis, at least.


def hounsfield(voxels: np.ndarray, spacing: np.ndarray, path: Path) -> np.ndarray:
    """Return the voxels as int16, unless they are plainly in another unit."""
    image = _rounded(voxels, path)
    sides = spacing * image.shape
    is_crop = bool(sides.prod() / 1000 < _LARGEST_CROP and np.median(sides) < _WIDEST_CROP)
    sample = image[tuple(slice(None, None, max(side // _SAMPLES, 1)) for side in image.shape)]
    if _is_shifted(sample, is_crop):
        cause = "its soft tissue lies near 1000"
    elif not is_crop and np.mean(sample < 0) < 0.001 and np.mean(sample >= _BRIGHT) > 0.01:
        cause = "it has no air or fat below 0"  # As in MR, or in a window of 8 bits.
    else:
        return image
    raise InputError(
        f"{path} has values from {image.min()} to {image.max()}, and {cause}, so they are not Hounsfield "
        "units. Give a CT scan with its intercept, and without a window."
    )


def _is_shifted(sample: np.ndarray, is_crop: bool) -> bool:
    """Tell whether CT has lost its intercept. It then seems to be dense bone, with no fat around it."""
    dense, light = (
        np.mean((low < sample) & (sample < high)) for low, high in (_SHIFTED_TISSUE, _FAT_AND_LUNG)
    )
    return bool(dense > (0.5 if is_crop else 0.1) and light < dense / 10)


def _rounded(voxels: np.ndarray, path: Path) -> np.ndarray:
    if voxels.dtype == np.int16:
        return np.ascontiguousarray(voxels)
    low, high = float(voxels.min()), float(voxels.max())
    if not np.isfinite([low, high]).all():
        raise InputError(f"{path} has NaN or infinite voxels. Set them to -1024, which is air.")
    if high - low < _LEAST_RANGE and any((plane % 1).any() for plane in voxels):
        raise InputError(
            f"{path} has values from {low:.3g} to {high:.3g}, which are not Hounsfield units. "
            "Give the scan as it was before normalising."
        )
    out = np.empty(voxels.shape, np.int16)
    for plane, values in zip(out, voxels, strict=True):
        plane[:] = np.rint(values.astype(np.float32)).clip(-(2**15), 2**15 - 1)
    return out
