"""The pixels within the closed contours that one structure has in one slice."""

from collections.abc import Sequence

import numpy as np

from descriptors.volume.regions import Region

_ON_CENTRE = 0.02  # Of a pixel. Outlines through pixel centres are stored as rounded millimetres.
_SAME_AREA = 0.99  # A contour with more of another's area than this repeats it, and is no hole in it.


def filled_plane(polygons: Sequence[np.ndarray], shape: np.ndarray, is_xor: bool) -> np.ndarray:
    """Return the pixels whose centres are within or on the polygons, which are rows of pixel indices.

    A polygon within another is a hole in it. With `is_xor`, so is any overlap of two.
    """
    enclosed, on_outline = np.zeros((2, *shape), bool)
    regions, areas = [], []
    for polygon in sorted(polygons, key=_area, reverse=True):
        if places := _places(polygon, shape):
            on_outline[places.box] |= places.mask > 1
            regions.append(Region(places.corner, places.mask > 0))
            areas.append(_area(polygon))
    if is_xor:
        for region in regions:
            enclosed[region.box] ^= region.mask
    else:
        for solid in _without_holes(regions, areas):
            enclosed[solid.box] |= solid.mask
    return enclosed | on_outline


def _area(polygon: np.ndarray) -> float:
    rows, columns = polygon.T
    return float(abs(rows @ np.roll(columns, 1) - columns @ np.roll(rows, 1)) / 2)


def _places(polygon: np.ndarray, shape: np.ndarray) -> Region | None:
    """Return 0 for pixels outside the polygon, 1 inside, 2 on a vertex and 3 on an edge, if it has any."""
    from skimage.measure import grid_points_in_poly

    polygon = np.where(np.abs(polygon - np.rint(polygon)) < _ON_CENTRE, np.rint(polygon), polygon)
    low = np.ceil(polygon.min(axis=0)).astype(int).clip(0, shape)
    high = (np.floor(polygon.max(axis=0)).astype(int) + 1).clip(low, shape)
    if (low == high).any():
        return None
    places = grid_points_in_poly(tuple(high - low), polygon - low, binarize=False)
    return Region(low, places) if places.any() else None


def _without_holes(regions: Sequence[Region], areas: Sequence[float]) -> list[Region]:
    """Return the regions that are no holes, each without its own. They come from the largest down."""
    depths: list[int] = []  # An outline has 0, a hole in it 1, an island in that hole 2, and so on.
    solids: dict[int, Region] = {}
    for index, region in enumerate(regions):
        around = [
            outer
            for outer in range(index)
            if areas[index] < _SAME_AREA * areas[outer]
            and regions[outer].within(region.corner, region.end)[region.mask].all()
        ]
        depths.append(max((depths[outer] + 1 for outer in around), default=0))
        if depths[index] % 2 == 0:
            solids[index] = Region(region.corner, region.mask.copy())
            continue
        for outer in solids.keys() & around:
            solid = solids[outer]
            solid.mask[region.within(solid.corner, solid.end)] = False
    return list(solids.values())
