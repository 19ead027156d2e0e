"""NIfTI, NRRD, MetaImage and DICOM files in; voxels and their grid out. Only this file knows SimpleITK."""

import math
import re
import threading
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np

from descriptors import InputError
from descriptors.volume import nifti, packed
from descriptors.volume.case import files_of
from descriptors.volume.grids import TOLERANCE, Grid

MAX_VOXELS = 400_000_000  # 512 × 512 × 1,525.
SPACINGS = 0.01, 50  # Millimetres. Anything else is in other units.

_NIFTI, _DICOM = "NiftiImageIO", "GDCMImageIO"
_READERS = {
    _NIFTI: (".nii", ".nii.gz"),
    "NrrdImageIO": (".nrrd", ".nhdr"),
    "MetaImageIO": (".mha", ".mhd"),
    _DICOM: (".dcm",),
}
_lock = threading.Lock()  # The C libraries inside ITK keep their errors and settings in globals.


def is_volume(name: str) -> bool:
    """By a file's name. DICOM is left out, as it may be a 2-D image."""
    return _kind(name) not in (None, _DICOM)


def _kind(name: str) -> str | None:
    return next((kind for kind, ends in _READERS.items() if name.lower().endswith(ends)), None)


def read_volume(path: Path) -> tuple[np.ndarray, Grid]:
    """The voxels as stored, indexed (z, y, x), after the file's own slope and intercept."""
    import SimpleITK as sitk

    sitk.ProcessObject.SetGlobalWarningDisplay(False)  # What matters is checked here, and said once.
    try:
        with _lock:
            image = _read_series(path) if path.is_dir() else _read_file(path)
    except (RuntimeError, *nifti.DAMAGE) as error:
        # MetaImage's "Reason" is only whatever system error came last.
        lines = [line for line in str(error).strip().splitlines() if not line.startswith("Reason:")]
        cause = re.sub(r".*\(0x\w+\): (.*\.nii\S* is )?", "", lines[-1]).strip()[-200:]
        if re.search("bad_alloc|allocate memory|nifti_image_load", str(error)):  # It was checked whole.
            raise InputError(f"{path} does not fit in memory. Crop it, or run with more memory.") from None
        raise InputError(f"{path} is damaged or cut short ({cause}). Copy or export it again.") from None
    voxels = sitk.GetArrayFromImage(image)
    return voxels.reshape(voxels.shape[-3:]), _grid(image)


def _header(path: Path, kind: str) -> Any:
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetImageIO(kind)
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def _read_file(path: Path) -> Any:
    if not (kind := _kind(path.name)):
        suffixes = " ".join(suffix for ends in _READERS.values() for suffix in ends)
        raise InputError(f"{path} is in no known format. Give a DICOM folder, or one of {suffixes}.")
    for file in files_of(path):
        try:
            file.open("rb").close()
        except OSError as error:
            raise InputError(f"{file} cannot be opened ({error.strerror}). Check the path.") from None
    with nifti.unpacked_if_small(path) if kind == _NIFTI else nullcontext(path) as source:
        header = _header(source, kind)
        _check(path, header, header.GetSize())
        if kind == _DICOM and header.GetSize()[2] == 1:
            raise InputError(f"{path} is a single DICOM slice. Give the folder of its series.")
        if kind == _NIFTI:
            start, bits = (int(float(header.GetMetaData(key))) for key in ("vox_offset", "bitpix"))
            nifti.check_length(source, start + math.prod(header.GetSize()) * bits // 8)
        elif kind != _DICOM:
            packed.check_sum(path, 16 * math.prod(header.GetSize()))
        return header.Execute()


def _read_series(folder: Path) -> Any:
    import SimpleITK as sitk

    reader = sitk.ImageSeriesReader()
    series = reader.GetGDCMSeriesIDs(str(folder))
    if not series:
        raise InputError(f"{folder} holds no DICOM series. Give the folder that has the slices themselves.")
    if len(series) > 1:
        parts = (reader.GetGDCMSeriesFileNames(str(folder), one) for one in series[:5])
        found = "; ".join(f"{Path(names[0]).name} and {len(names) - 1} more" for names in parts)
        raise InputError(f"{folder} holds {len(series)} DICOM series ({found}). Move all but one elsewhere.")
    names = reader.GetGDCMSeriesFileNames(str(folder), series[0])
    first, listed = _header(names[0], _DICOM), {Path(name).name for name in names}
    for file in files_of(folder):
        # The library passes over what it cannot read, and a lost end slice leaves no gap to notice.
        if file.name not in listed and _is_slice(file, first):
            raise InputError(f"The slice {file} is damaged or cut short. Copy or export it again.")
    _check(folder, first, (*first.GetSize()[:2], first.GetSize()[2] * len(names)))
    if len(names) == 1:
        return first.Execute()
    grid = _grid(first)
    origins = np.array([_grid(_header(name, _DICOM)).origin for name in names])
    # In voxels across the slice, and in millimetres along its normal.
    places = (origins - grid.origin) @ np.linalg.inv(grid.steps) * (grid.spacing[0], 1, 1)
    order = np.argsort(places[:, 0])
    gaps = np.diff(places[order, 0])
    if np.ptp(gaps) >= TOLERANCE * gaps.mean():
        raise InputError(
            f"The slices in {folder} are from {gaps.min():.3g} to {gaps.max():.3g} mm apart. "
            "Add those that are missing and remove those that repeat, or resample the series to NIfTI."
        )
    if np.abs(places[:, 1:]).max() > 0.5:
        raise InputError(
            f"The slices in {folder} are sheared, as by a tilted gantry. Resample them to NIfTI."
        )
    reader.SetImageIO(_DICOM)
    reader.SetFileNames([names[i] for i in order])
    reader.SetOutputPixelType(sitk.sitkFloat32)  # Each slice has its own slope and intercept.
    return reader.Execute()


def _is_slice(file: Path, like: Any) -> bool:
    """Whether it is DICOM of the same kind as that header, or ends before it says."""
    from pydicom.filereader import read_file_meta_info

    with file.open("rb") as stream:
        if (start := stream.read(132))[128:] != b"DICM":
            return len(start) < 132 and b"DICM".startswith(start.lstrip(b"\0"))
    with suppress(Exception):  # A broken header raises errors of many types.
        return like.GetMetaData("0008|0016").startswith(read_file_meta_info(file).MediaStorageSOPClassUID)
    return True


def _check(path: Path, header: Any, size: tuple[int, ...]) -> None:
    """From the header alone, before any memory is spent."""
    sides = " × ".join(map(str, size))
    if len(size) < 3 or math.prod(size[3:]) > 1 or header.GetNumberOfComponents() > 1:
        raise InputError(
            f"{path} has {sides} voxels of {header.GetNumberOfComponents()} values each. "
            "Give a 3-D volume with one value per voxel."
        )
    if math.prod(size) > MAX_VOXELS:
        raise InputError(f"{path} has {sides} voxels, over the limit of {MAX_VOXELS:,}. Crop it.")
    spacing = np.abs(header.GetSpacing()[:3])
    if not ((SPACINGS[0] <= spacing) & (spacing <= SPACINGS[1])).all():
        raise InputError(
            f"{path} has voxels of {' × '.join(f'{x:g}' for x in spacing)} mm, not between {SPACINGS[0]} and "
            f"{SPACINGS[1]}. Write its spacing in millimetres."
        )


def _grid(image: Any) -> Grid:
    axes = np.reshape(image.GetDirection(), (image.GetDimension(), -1))[:3, :3].T
    steps = axes * np.array(image.GetSpacing()[:3])[:, None]
    return Grid(image.GetSize()[2::-1], np.array(image.GetOrigin()[2::-1]), steps[::-1, ::-1])
