"""The segments of a mask file, and the choice among them by value or by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from descriptors import InputError
from descriptors.volume.case import Mask
from descriptors.volume.grids import Grid
from descriptors.volume.regions import Region, cropped
from descriptors.volume.stored import Volume

_HIGHEST_LABEL = 2**16 - 1
_MOST_LISTED = 130  # Enough for a map of all organs.


@dataclass(frozen=True, eq=False)
class Segment:
    """One value of a label map, one segment of a DICOM-SEG or Slicer file, or one RTSTRUCT structure."""

    value: int
    name: str  # Empty where the file has no names.
    draw: Callable[[], Region] | None  # None for a segment that the file only names.

    @cached_property
    def region(self) -> Region:
        """Its voxels on the turned scan. They are drawn on demand, as a file may hold a hundred organs."""
        if self.draw is None:
            raise ValueError(f"The segment {self} is empty.")
        return self.draw()

    def __str__(self) -> str:
        return f"{self.value} ({self.name})" if self.name else str(self.value)


def listed(segments: Sequence[Segment]) -> str:
    """Say which values a file holds, as in `the values 1 (liver), 2 (tumour)`."""
    texts = [str(segment) for segment in segments if segment.draw]
    if len(texts) > _MOST_LISTED:
        texts[_MOST_LISTED:] = [f"and {len(texts) - _MOST_LISTED} more"]
    return f"the value{'s' if len(texts) > 1 else ''} {', '.join(texts)}"


def choose(mask: Mask, segments: Sequence[Segment]) -> list[Segment]:
    """Return the segments that the mask's choice means, or all if it has none.

    Empty ones are left out, so none may remain.
    """
    if not any(segment.draw for segment in segments):
        raise empty(mask.path)
    meant = list(segments)
    if mask.choice:
        meant, terms = [], mask.choice.split("+")
        while terms:
            # A name such as GTV+5mm holds a + itself, so the longest run of terms is tried first.
            for length in range(len(terms), 0, -1):
                term = "+".join(terms[:length]).strip()
                if matches := _matching(mask, term, segments):
                    break
            # One choice serves a whole cohort, in which a case's map may lack a value.
            is_absent_value = term.isdecimal() and int(term) > 0 and not any(one.name for one in segments)
            if not (matches or is_absent_value):
                raise lacking(mask, term, segments)
            meant += matches
            terms = terms[length:]
    return [segment for segment in segments if segment.draw and segment in meant]


def _matching(mask: Mask, term: str, segments: Sequence[Segment]) -> list[Segment]:
    named = [segment for segment in segments if term and segment.name == term]
    if not named:
        named = [segment for segment in segments if term and segment.name.casefold() == term.casefold()]
    valued = [segment for segment in segments if term.isdecimal() and segment.value == int(term)]
    if valued and len({*valued, *named}) > 1:
        both = listed([segment for segment in segments if segment in valued + named])
        raise InputError(f"In {mask.path}, {term} may mean {both}. Choose by a name that only one has.")
    return named or valued


def lacking(mask: Mask, term: str, segments: Sequence[Segment]) -> InputError:
    return InputError(
        f"The mask {mask.path} marks nothing as {term!r}. It holds {listed(segments)}. "
        "Correct the choice, or leave the cell empty if this case has no such part."
    )


def empty(path: Path) -> InputError:
    return InputError(f"The mask {path} is empty. Give one that marks something, or leave its cell empty.")


def misplaced(path: Path, cause: str, scan: Grid, grid: Grid | None = None) -> InputError:
    own = f"The mask has {grid}. " if grid else ""
    return InputError(
        f"The mask {path} {cause}. {own}The scan has {scan}. "
        "Check that they belong together. Then mend its header, or resample it onto the scan."
    )


def inside(path: Path, region: Region, scan: Grid, grid: Grid | None = None) -> Region:
    """Return the region, unless it reaches outside the scan."""
    if (region.corner < 0).any() or (region.end > scan.turned().shape).any():
        raise misplaced(path, "marks voxels outside its scan", scan, grid)
    return region


def label_map_segments(path: Path, volume: Volume, scan: Grid) -> list[Segment]:
    """Return a segment for each value of a volume.

    Flips, swapped axes, crops and shifts by whole voxels lose nothing. Anything else is refused.
    """
    grid = volume.grid
    offset = scan.turned().offset(grid.turned())

    def draw(marked: Region, value: int, box: tuple[slice, ...]) -> Region:
        corner = marked.corner + [side.start for side in box]
        mask = marked.mask if marked.mask.dtype == bool else marked.mask[box] == value
        return inside(path, Region(corner, mask), scan, grid)

    names = {(label.layer, label.value): label.name for label in volume.labels if label.value > 0}
    segments = []
    for layer, voxels in enumerate(np.moveaxis(volume.voxels.reshape(*grid.shape, -1), 3, 0)):
        if voxels.dtype.kind == "f" and np.isnan(voxels.min()):  # Some tools write NaN for the background.
            voxels[np.isnan(voxels)] = 0
        if not voxels.any():
            continue
        if offset is None:
            raise misplaced(path, "is not on the voxels of its scan", scan, grid)
        marked = _whole_numbers(path, cropped(grid.turn(voxels), offset))
        for value, box in _boxes(marked.mask).items():
            segments.append(Segment(value, names.pop((layer, value), ""), partial(draw, marked, value, box)))
    return segments + [Segment(value, name, None) for (_, value), name in names.items()]


def _whole_numbers(path: Path, region: Region) -> Region:
    """Return the region in the smallest type that holds its values, which is boolean for 0 and 1."""
    values = region.mask
    low, high = values.min(), values.max()
    fractional = values.dtype.kind == "f" and any((plane != np.rint(plane)).any() for plane in values)
    if fractional or low < 0 or float(high) > _HIGHEST_LABEL:
        raise InputError(
            f"The mask {path} has values from {low:g} to {high:g}, not all of them whole "
            f"numbers from 0 to {_HIGHEST_LABEL}. Check that it is a mask, and threshold any probabilities."
        )
    values = values.astype(np.min_scalar_type(int(high)), copy=False)
    return Region(region.corner, values.view(bool) if high == 1 else values)


def _boxes(values: np.ndarray) -> dict[int, tuple[slice, ...]]:
    """Return the bounding box of each value above 0 in a cropped array."""
    highest = int(values.max())
    if values.dtype == bool or not any(((plane > 0) & (plane < highest)).any() for plane in values):
        return {highest: tuple(slice(0, side) for side in values.shape)}

    from scipy.ndimage import find_objects

    return {value: box for value, box in enumerate(find_objects(values), 1) if box}
