"""Whether segments can be what their column says: a liver, vessels or lesions.

Scans are cropped and phantoms are small, so nothing is refused for being too small. A function here that
finds a doubt returns its cause as the end of a sentence, and otherwise an empty text.
"""

import re
from collections.abc import Sequence

import numpy as np

from descriptors.volume.grids import Grid
from descriptors.volume.regions import Region, beside, cropped, filled, painted, pieces, sizes
from descriptors.volume.segments import Segment

# Millilitres.
_SMALL_ORGAN, _LARGE_ORGAN, _LARGEST_LESION = 100, 600, 5000
_LARGEST = {"liver": 8000, "vessels": 1000}

_ROUND = 0.8  # Of the ellipsoid with the same moments. A large tumour fills more, and a liver or a lung less.
_BRANCHED = 0.25  # A tree of vessels fills less of it.
_SHORTEST_TREE, _THICKEST_TREE = 50, 2.5  # Millimetres: its length, and its volume over its surface.
_LEAST_REMNANT = 0.2  # The share of a liver that its tumours leave, at least.
_SOFT_TISSUE = -200, 400  # Hounsfield units, with room for fatty and for enhanced livers.

# Shares of a segment's surface that other segments touch.
_ATTACHED, _EMBEDDED, _ENCLOSED = 0.1, 0.2, 0.5

# What a segment's name says, by the first of these that fits. So "liver tumour" is a lesion.
_KINDS = {
    "lesion": r"lesion|tumou?r|nodul|\bmass|metasta|\bmets?\b|cyst"
    r"|carcinoma|cancer|neoplasm|necro|hcc|[gcp]tv",
    "vessels": r"vessel|vein|\bvena\b|artery|arteries|aorta|\bivc\b",
    "liver": r"liver",
    "other": r"spleen|kidney|lung|heart|stomach|pancreas|bowel|colon|spin[ae]|vertebra|\bribs?\b|bone|muscle"
    r"|bladder|duodenum|gland|esophagus|\bskin|\bbody|external|couch",
}
_BELONGING = {"liver": ("liver", "lesion", "vessels", ""), "vessels": ("vessels", "")}


def kind(segment: Segment) -> str:
    """Return what the segment's name says that it is, or an empty text for a name like Segment_1."""
    words = re.sub(r"[\W\d_]+", " ", segment.name.casefold())
    return next((kind for kind, pattern in _KINDS.items() if re.search(pattern, words)), "")


def millilitres(region: Region, grid: Grid) -> float:
    return region.size * grid.voxel_millilitres


def enclosure(region: Region, other: Region, grid: Grid) -> float:
    """Return the share of a region's surface that lies against the other region, or within it."""
    neighbours = beside(region, other, grid.shape)
    return np.count_nonzero(neighbours) / max(len(neighbours), 1)


def _contacts(segments: Sequence[Segment], grid: Grid) -> list[tuple[Segment, Segment, float]]:
    """Return each segment but the largest, the one that it touches most, and its share that others touch."""
    if len(segments) < 2:
        return []
    ordered = sorted(segments, key=lambda segment: -segment.region.size)
    numbers = painted([segment.region for segment in ordered], range(1, len(ordered) + 1))
    contacts = []
    for segment in ordered[1:]:
        counts = np.bincount(beside(segment.region, numbers, grid.shape), minlength=2)
        contacts.append((segment, ordered[counts[1:].argmax()], counts[1:].sum() / max(counts.sum(), 1)))
    return contacts


def organs(segments: Sequence[Segment], grid: Grid, liver: Region | None) -> dict[Segment, str]:
    """Return those of a file's segments that cannot be lesions, each with the cause."""
    if len(segments) > 1:
        named = [segment for segment in segments if kind(segment) not in ("lesion", "")]
        if named:
            return {segment: f"segment {segment} is no lesion by its name" for segment in named}
    causes = {}
    for inner, outer, share in _contacts(segments, grid):
        if share > (_EMBEDDED if millilitres(outer.region, grid) > _SMALL_ORGAN else _ENCLOSED):
            causes[outer] = f"segment {outer} surrounds {inner}, as an organ does its lesions"
    for segment in segments:
        volume = millilitres(segment.region, grid)
        # A lone lesion may be named after its site, so the name counts only with the size.
        is_named_organ = volume > _SMALL_ORGAN and kind(segment) not in ("lesion", "")
        fits_in_liver = liver is not None and segment.region.size < liver.size
        if is_named_organ or (kind(segment) != "lesion" and not fits_in_liver and _is_organ(segment, grid)):
            causes.setdefault(segment, f"segment {segment} has {volume:,.0f} mL and looks like an organ")
        elif doubt := doubt_tree(segment, grid):
            causes.setdefault(segment, doubt)
    return causes


def _is_organ(segment: Segment, grid: Grid) -> bool:
    """Tell whether a segment has a large piece that is not a whole, round tumour."""
    from scipy.ndimage import label

    if millilitres(segment.region, grid) < _LARGE_ORGAN:
        return False
    strides = np.maximum(3 // grid.spacing, 1).astype(int)  # At this size, samples 3 mm apart will do.
    numbers = label(segment.region.mask[:: strides[0], :: strides[1], :: strides[2]])[0]
    voxels = np.argwhere(numbers == 1 + np.bincount(numbers.ravel(), minlength=2)[1:].argmax())
    volume = len(voxels) * strides.prod() * grid.voxel_millilitres
    if volume < _LARGE_ORGAN:
        return False
    areas = np.count_nonzero(segment.region.mask, axis=(1, 2))
    if len(areas) == grid.shape[0] and min(areas[0], areas[-1]) > areas.max() / 4:
        return True  # It goes on beyond both ends of the scan, so its shape tells nothing.
    return bool(volume > _LARGEST_LESION or _fullness(voxels) < _ROUND)


def _fullness(voxels: np.ndarray) -> float:
    """Return the share that rows of voxel indices fill of the ellipsoid with the same moments."""
    moments = np.cov(voxels.T, bias=True) + np.eye(3) / 12
    return float(len(voxels) / (4 / 3 * np.pi * np.sqrt(np.linalg.det(5 * moments))))


def doubt_tree(segment: Segment, grid: Grid) -> str:
    """Say that a segment has the shape of vessels, unless it is named as a lesion."""
    if kind(segment) != "lesion" and _is_tree(segment.region, grid):
        return f"segment {segment} is long, thin and branched, as vessels are"
    return ""


def _is_tree(region: Region, grid: Grid) -> bool:
    """Tell whether a region's largest piece is far too long, thin and sparse for a lesion."""

    def may_be(part: Region) -> bool:
        is_long = (grid.spacing * part.mask.shape).max() >= _SHORTEST_TREE
        return is_long and part.size < _BRANCHED * part.mask.size

    if not may_be(region):
        return False
    numbers = pieces(region.mask)
    piece = cropped(numbers == sizes(numbers).argmax(), region.corner)
    if not may_be(piece):
        return False
    for axis in range(3):  # A ring or the wall of a cavity is sparse too, until it is filled.
        for plane in piece.mask.swapaxes(0, axis):
            plane[:] = filled(plane)
    faces = [np.count_nonzero(np.diff(np.pad(piece.mask, 1), axis=axis)) for axis in range(3)]
    voxels = np.argwhere(piece.mask)
    thickness = len(voxels) / (faces / grid.spacing).sum()  # Tumours that have merged are sparse, but thick.
    return bool(thickness < _THICKEST_TREE and _fullness(voxels) < _BRANCHED)


def may_be_liver(segment: Segment, grid: Grid) -> bool:
    """Tell whether a map's only segment is a liver without tumours, and not a tumour without its liver."""
    if kind(segment):
        return kind(segment) == "liver"
    return segment.value == 1 and millilitres(segment.region, grid) > _SMALL_ORGAN


def is_same(region: Region, other: Region) -> bool:
    """Tell whether two regions outline one thing, as two readers would."""
    shared = np.count_nonzero(other.within(region.corner, region.end)[region.mask])
    return bool(shared >= 0.8 * max(region.size, other.size))


def doubt_whole(role: str, segments: Sequence[Segment], grid: Grid) -> str:
    """Say why all of a file's segments together cannot be the liver, or the vessels."""
    for segment in segments:
        if kind(segment) not in _BELONGING[role]:
            return f"segment {segment} is something else by its name"
    volume = sum(millilitres(segment.region, grid) for segment in segments if kind(segment) != "vessels")
    if volume > _LARGEST[role]:
        return f"it has {volume:,.0f} mL"
    if role == "liver":  # Its lobes and its lesions make one body.
        for segment, _, share in _contacts(segments, grid):
            if kind(segment) == "vessels" and share <= _ENCLOSED:
                return f"segment {segment} runs mostly outside the rest"
            if share < _ATTACHED:
                return f"segment {segment} lies apart from the rest"
    return ""


def doubt_liver(liver: Region, kinds: set[str], image: np.ndarray, grid: Grid) -> str:
    """Say why a region, made of segments of these kinds, cannot be a liver."""
    # The size tells Liver-GTV, the liver without its tumour, from a tumour.
    if kinds == {"other"} or (not kinds & {"liver", ""} and millilitres(liver, grid) < _LARGE_ORGAN):
        return "it is something else by its name"
    stride = max(len(liver.mask) // 16, 1)
    median = np.median(image[liver.box][::stride][liver.mask[::stride]])
    if _SOFT_TISSUE[0] <= median <= _SOFT_TISSUE[1]:
        return ""
    return f"the scan has a median of {median:.0f} HU there"


def is_reversed(organ: Segment, tumours: Segment, grid: Grid) -> bool:
    """Tell whether a map's liver and tumours have each other's values. A tumour may fill a whole lobe."""
    if not is_swapped(organ.region, tumours.region, grid):
        return False
    is_remnant = organ.region.size >= _LEAST_REMNANT * (organ.region.size + tumours.region.size)
    return not is_remnant or enclosure(organ.region, tumours.region, grid) > _ENCLOSED


def is_swapped(liver: Region, other: Region, grid: Grid) -> bool:
    """Tell whether the liver lies within its lesions or its vessels, and not the other way round."""
    if other.size < 0.9 * liver.size:
        return False
    other = Region(other.corner, other.mask > 0)
    if other.within(liver.corner, liver.end)[liver.mask].mean() >= 0.9:
        return True
    share = enclosure(liver, other, grid)
    return other.size > liver.size and share > max(_EMBEDDED, enclosure(other, liver, grid))
