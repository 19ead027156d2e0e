"""The segments of DICOM-SEG and RTSTRUCT files, drawn on the voxels of their scan."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.uid import DeflatedExplicitVRLittleEndian

from descriptors import InputError
from descriptors.volume.contours import filled_plane
from descriptors.volume.dicom import File, Frame, decode, frames_of, parsing, read_files
from descriptors.volume.grids import SLICE_TOLERANCE, TOLERANCE, Grid
from descriptors.volume.regions import Region, cropped, union
from descriptors.volume.segments import Segment, inside, label_map_segments, misplaced
from descriptors.volume.series import read_stack
from descriptors.volume.stored import damaged

_BACKGROUND = "125040"  # DICOM's code for it.
_XOR = "CLOSEDPLANAR_XOR"
_CLOSED = "CLOSED_PLANAR", _XOR


def dicom_segments(path: Path, scan: Grid, uids: frozenset[str]) -> list[Segment]:
    """Return the segments of a SEG or RTSTRUCT file, which may be in a folder, or of a series of labels."""
    files = read_files(path)
    masks = _segmentations(path, files)
    if not masks:
        return label_map_segments(path, read_stack(path, files), scan)
    if len(masks) > 1:
        names = ", ".join(file.path.name for file in masks[:5])
        raise InputError(f"{path} holds {len(masks)} segmentations ({names}). Name the file that is meant.")
    (file,) = masks
    with parsing(file.path):
        is_seg = file.data.Modality == "SEG"
        if is_seg and "PixelData" not in file.data:
            raise damaged(file.path, "it has no frames")
        if not is_seg and not _has_all_contours(file):
            raise damaged(file.path, "it ends before its contours do")
        references = _references(file.data)
        if uids and references and not uids & references:
            raise InputError(
                f"{file.path} was drawn on another scan: it names neither this one's series nor its frame of "
                "reference. Give the scan that it belongs to."
            )
        return _seg_segments(file, scan) if is_seg else _structures(file, scan)


def referenced_uids(path: Path) -> set[str]:
    """Return the UIDs of what the SEG or RTSTRUCT in this file or folder was drawn on."""
    masks = _segmentations(path, read_files(path))
    with parsing(path):
        return {uid for file in masks for uid in _references(file.data)}


def _segmentations(path: Path, files: Sequence[File]) -> list[File]:
    with parsing(path):
        masks = [file for file in files if file.data.get("Modality") in ("SEG", "RTSTRUCT")]
        # Some tools save a plain series of labels under the modality SEG.
        return [file for file in masks if "SegmentSequence" in file.data or "PixelData" not in file.data]


def _seg_segments(file: File, scan: Grid) -> list[Segment]:
    data = file.data
    frames = frames_of(file)
    if any(frame.position is None or frame.pixel_spacing is None for frame in frames):
        raise InputError(f"The frames of {file.path} do not say where they lie. Export it with its geometry.")
    _check_thickness(file, frames, scan)

    # Only the marked part of each frame is kept, as a file may have thousands.
    parts: dict[int, list[tuple[Frame, Region]]] = defaultdict(list)
    for frame, stored in zip(frames, decode(frames), strict=True):
        for number, marked in _marked(frame, stored).items():
            parts[number].append((frame, cropped(marked[None], np.zeros(3, int))))

    def draw(number: int) -> Region:
        return union([_placed(frame, part, scan) for frame, part in parts[number]])

    segments = []
    for item in data.SegmentSequence:
        number, name = int(item.SegmentNumber), str(item.get("SegmentLabel") or "").strip()
        if not _is_background(item, data):
            segments.append(Segment(number, name, partial(draw, number) if number in parts else None))
    return segments


def _is_background(item: Dataset, data: Dataset) -> bool:
    if data.get("SegmentationType") != "LABELMAP":
        return False
    codes = [code.get("CodeValue") for code in item.get("SegmentedPropertyTypeCodeSequence") or []]
    return _BACKGROUND in codes or item.SegmentNumber == data.get("PixelPaddingValue", 0)


def _marked(frame: Frame, stored: np.ndarray) -> dict[int, np.ndarray]:
    """Return the pixels of each segment that marks any in this frame."""
    data = frame.file.data
    if data.get("SegmentationType") == "LABELMAP":
        present = np.flatnonzero(np.bincount(stored.ravel())).tolist()
        background = data.get("PixelPaddingValue", 0)
        return {number: stored == number for number in present if number != background}
    # A fractional segment, of probabilities or of occupancies, holds the pixels that are at least half in it.
    marked = stored >= (int(data.get("MaximumFractionalValue") or 1) + 1) // 2
    number = int(frame.get("SegmentIdentificationSequence", "ReferencedSegmentNumber"))
    return {number: marked} if marked.any() else {}


def _frame_grid(frame: Frame, scan: Grid) -> Grid:
    """Return a grid of one slice that is as thick as the scan's voxels are along the frame's normal."""
    thickness = np.abs(scan.steps @ frame.axes[0]).max()
    steps = frame.axes * np.append(thickness, np.asarray(frame.pixel_spacing))[:, None]
    return Grid((1, *frame.shape), np.asarray(frame.position), steps)


def _placed(frame: Frame, part: Region, scan: Grid) -> Region:
    """Move the marked part of a frame onto the scan. Each is placed alone, as files omit empty ones."""
    grid = _frame_grid(frame, scan)
    # Each frame's position is rounded by itself, so it may be a little off its slice.
    height = float((grid.origin - scan.origin) @ frame.axes[0] / grid.spacing[0])
    error = height - round(height)
    origin = grid.origin + part.corner @ grid.steps
    if abs(error) <= SLICE_TOLERANCE:
        origin -= error * grid.steps[0]
    own = Grid(part.mask.shape, origin, grid.steps)
    offset = scan.turned().offset(own.turned())
    if offset is None:
        raise misplaced(frame.file.path, "is not on the voxels of its scan", scan, grid)
    return inside(frame.file.path, Region(offset, own.turn(part.mask).copy()), scan, grid)


def _check_thickness(file: File, frames: Sequence[Frame], scan: Grid) -> None:
    """Refuse frames that each stand for several of the scan's slices. One lesion would become many."""
    first = frames[0]
    step = _frame_grid(first, scan).spacing[0]
    gaps = np.diff(np.sort(np.array([frame.position for frame in frames]) @ first.axes[0]))
    gaps = gaps[gaps > SLICE_TOLERANCE * step]
    if len(gaps) and min(first.declared_step, gaps.min()) > 1.5 * step:
        raise misplaced(file.path, f"has slices that are {gaps.min():.3g} mm apart, unlike its scan", scan)


def _structures(file: File, scan: Grid) -> list[Segment]:
    data = file.data
    contours = defaultdict(list)
    for item in data.ROIContourSequence:
        for contour in item.get("ContourSequence") or []:
            if contour.get("ContourGeometricType") in _CLOSED:  # Points and open lines enclose nothing.
                contours[int(item.ReferencedROINumber)].append(contour)
    segments = []
    for item in data.StructureSetROISequence:
        number, name = int(item.ROINumber), str(item.get("ROIName") or "").strip()
        draw = partial(_filled, file.path, name, contours[number], scan) if number in contours else None
        segments.append(Segment(number, name, draw))
    return segments


def _has_all_contours(file: File) -> bool:
    """Tell whether the file is as long as its contours say. pydicom returns those that it finds."""
    element: Any = file.data.get_item("ROIContourSequence", keep_deferred=True)
    if element is None:
        return False
    if not element.is_raw or file.data.file_meta.get("TransferSyntaxUID") == DeflatedExplicitVRLittleEndian:
        return True  # These have an end mark, without which they would not have been read.
    return element.value_tell + element.length <= file.path.stat().st_size


def _references(data: Dataset) -> set[str]:
    """Return the UIDs of the series and the frames of reference that a SEG or an RTSTRUCT was drawn on."""
    uids = {item.get("ReferencedFrameOfReferenceUID") for item in data.get("StructureSetROISequence") or []}
    if data.Modality == "SEG":
        uids.add(data.get("FrameOfReferenceUID"))
        uids |= {series.get("SeriesInstanceUID") for series in data.get("ReferencedSeriesSequence") or []}
    for item in data.get("ReferencedFrameOfReferenceSequence") or []:
        for study in item.get("RTReferencedStudySequence") or []:
            uids |= {
                series.get("SeriesInstanceUID") for series in study.get("RTReferencedSeriesSequence") or []
            }
    return {str(uid) for uid in uids if uid}


def _filled(path: Path, name: str, contours: Sequence[Dataset], scan: Grid) -> Region:
    """Return the voxels whose centres are within or on the contours."""
    turned = scan.turned()
    with parsing(path):
        outlines = [
            turned.locate(np.array(one.ContourData, float).reshape(-1, 3)[:, ::-1]) for one in contours
        ]
    axis = int(np.max([np.ptp(points, axis=0) for points in outlines], axis=0).argmin())
    by_slice = defaultdict(list)
    for points in outlines:
        level = np.rint(points[0, axis])
        if not np.abs(points[:, axis] - level).max() <= SLICE_TOLERANCE:
            raise misplaced(path, f"has contours of {name!r} that do not lie in its scan's slices", scan)
        # An outline may run along the scan's edge, or just beyond it.
        if not ((points >= -1 - TOLERANCE) & (points <= np.add(turned.shape, TOLERANCE))).all():
            raise misplaced(path, "marks voxels outside its scan", scan)
        by_slice[int(level)].append(np.delete(points, axis, axis=1))
    if len(by_slice) > 2 and np.diff(sorted(by_slice)).min() > 1:
        raise misplaced(path, f"has contours of {name!r} on no two neighbouring slices of its scan", scan)

    is_xor = any(contour.ContourGeometricType == _XOR for contour in contours)
    parts = []
    for level, polygons in by_slice.items():
        plane = filled_plane(polygons, np.delete(turned.shape, axis), is_xor)
        if plane.any():
            parts.append(cropped(np.expand_dims(plane, axis), np.insert([0, 0], axis, level)))
    if not parts:
        raise InputError(f"In {path}, {name!r} is too small to hold a voxel. Choose other structures.")
    return inside(path, union(parts), scan)
