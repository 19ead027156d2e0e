"""How the parts lie to one another: the lesion in the liver and beside vessels, and all lesions together."""

import numpy as np

from descriptors.jit import empty, jit
from descriptors.volume.family import family, ratio
from descriptors.volume.intensity import Values
from descriptors.volume.regions import Region, filled, pieces, sizes
from descriptors.volume.scan import Scan
from descriptors.volume.shape import spread

_PROBES = 2000  # Voxels of the lesion's surface, at most, from which distances are measured.
_NEAR = 5  # Millimetres.
_DISTANCES = "distance_min", "distance_median", "distance_max", "distance_centre", "near_share"


def location(scan: Scan, part: str) -> list[float]:
    lesion, liver = scan.regions["lesion"], _whole_liver(scan)
    centre = _centre(lesion)
    own, organ = Values(scan, "lesion"), Values(scan, "liver")
    return [
        *((centre - liver.corner + 0.5) / liver.mask.shape)[::-1],
        *((centre - _centre(liver)) * scan.spacing)[::-1],
        *_distances(lesion, liver, scan.spacing),
        np.count_nonzero(lesion.mask) / np.count_nonzero(liver.mask),
        own.mean - organ.mean,
        ratio(own.mean - organ.mean, np.sqrt(own.variance + organ.variance)),
    ]


_LOCATION = (
    *(f"{what}_{axis}" for what in ("place", "offset") for axis in "xyz"),
    *(f"surface_{name}" for name in _DISTANCES),
    *("liver_share", "liver_contrast", "liver_contrast_to_noise"),
)


def _whole_liver(scan: Scan) -> Region:
    """Masks often leave out lesions and vessels, whose walls are not the liver's surface."""
    parts = [scan.regions[part] for part in ("liver", "lesion", "lesions") if part in scan.regions]
    corner, end = np.min([part.corner for part in parts], 0), np.max([part.end for part in parts], 0)
    mask = parts[0].within(corner, end)
    for part in parts[1:]:
        mask |= part.within(corner, end) > 0
    for plane in mask:
        plane[:] = filled(plane)
    return Region(corner, mask)


def near_vessels(scan: Scan, part: str) -> list[float]:
    lesion, vessels = scan.regions["lesion"], scan.regions["vessels"]
    return [
        *_distances(lesion, vessels, scan.spacing),
        vessels.within(lesion.corner, lesion.end)[lesion.mask].mean(),
        Values(scan, "lesion").mean - Values(scan, "vessels").mean,
    ]


_NEAR_VESSELS = [f"vessel_{name}" for name in (*_DISTANCES, "overlap", "contrast")]


def _distances(lesion: Region, other: Region, spacing: np.ndarray) -> list[float]:
    """From the lesion's surface, and from its centre, to the other's surface, between voxel centres."""
    from scipy.spatial import KDTree

    own = lesion.corner + _surface(lesion.mask)
    probes = np.vstack([_centre(lesion), own[:: -(-len(own) // _PROBES)]])
    tree = KDTree((other.corner + _surface(other.mask)) * spacing, 64, balanced_tree=False)
    found = tree.query(probes * spacing)[0]
    return [*np.percentile(found[1:], [0, 50, 100]), found[0], (found[1:] <= _NEAR).mean()]


def _centre(region: Region) -> np.ndarray:
    return region.corner + spread(region.mask)[1]


def _surface(mask: np.ndarray) -> np.ndarray:
    """The indices of the voxels that have a face outside."""
    return np.argwhere(_exposed(np.pad(mask, 1)))


@jit
def _exposed(padded: np.ndarray) -> np.ndarray:
    out = empty((padded.shape[0] - 2, padded.shape[1] - 2, padded.shape[2] - 2), np.bool_)
    for z in range(out.shape[0]):
        for y in range(out.shape[1]):
            row, below, above = padded[z + 1, y + 1], padded[z, y + 1], padded[z + 2, y + 1]
            front, back = padded[z + 1, y], padded[z + 1, y + 2]
            for x in range(out.shape[2]):
                covered = row[x] & row[x + 2] & below[x + 1] & above[x + 1] & front[x + 1] & back[x + 1]
                out[z, y, x] = row[x + 1] and not covered
    return out


def all_lesions(scan: Scan, part: str) -> list[float]:
    lesions, values = scan.regions["lesions"], Values(scan, "lesions")
    return [
        *_census(lesions.mask, scan.spacing),
        np.count_nonzero(scan.regions["lesion"].mask) / values.counts.sum(),
        np.sqrt((spread(lesions.mask > 0)[2].diagonal().clip(0) * scan.spacing**2).sum()),
        values.mean,
        np.sqrt(values.variance),
    ]


def vessel_pieces(scan: Scan, part: str) -> list[float]:
    return _census(pieces(scan.regions[part].mask), scan.spacing)


def _census(numbers: np.ndarray, spacing: np.ndarray) -> list[float]:
    counts = sizes(numbers)
    volumes = counts[counts > 0] * spacing.prod()
    return [len(volumes), volumes.sum(), volumes.min(), volumes.mean(), volumes.max()]


_CENSUS = "count", "total_volume", "least_volume", "mean_volume", "largest_volume"
FAMILIES = [
    family("lesion", "location", location, _LOCATION, also="liver"),
    family("lesion", "vessels", near_vessels, _NEAR_VESSELS, also="vessels"),
    family("lesions", "burden", all_lesions, (*_CENSUS, "chosen_share", "scatter", "mean", "sd")),
    family("vessels", "pieces", vessel_pieces, _CENSUS),
]
