"""A case's liver, vessels and lesions, from the segments of its mask files."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from descriptors import InputError
from descriptors.volume import plausibility
from descriptors.volume.case import Case, Mask
from descriptors.volume.grids import Grid
from descriptors.volume.reading import read_segments
from descriptors.volume.regions import Region, cropped, painted, pieces, sizes, union
from descriptors.volume.segments import Segment, choose, lacking, listed

_APART = 10  # Millimetres. Pieces with a wider gap between them are not of one lesion.


@dataclass(frozen=True)
class MaskReader:
    """Reads the masks of one case, and refuses those that cannot be what their role says."""

    case: Case
    image: np.ndarray  # Turned, and in Hounsfield units.
    stored_grid: Grid
    uids: frozenset[str]

    @property
    def grid(self) -> Grid:
        return self.stored_grid.turned()

    def regions(self, box: Region | None) -> dict[str, Region]:
        """Return the region of each part that has a mask. The box points at the chosen lesion."""
        regions = {role: self._whole(role) for role in ("liver", "vessels") if self.case.masks(role)}
        if self.case.lesion:
            regions |= self._lesions(regions, box)
        for role, part in ("lesion", "lesions"), ("vessels", "vessels"):
            if "liver" in regions and part in regions:
                self._check_order(regions["liver"], role, regions[part])
        return regions

    def _read(self, mask: Mask) -> tuple[list[Segment], list[Segment]]:
        """Return the segments that a file holds, and those that are chosen."""
        segments = read_segments(mask.path, self.stored_grid, self.uids)
        return segments, choose(mask, segments)

    def _whole(self, role: str) -> Region:
        """Return the liver or the vessels, which are all their segments together."""
        masks, regions, kinds, contents = self.case.masks(role), [], set(), []
        for mask in masks:
            held, chosen = self._read(mask)
            if not chosen:
                raise lacking(mask, mask.choice, held)
            if not mask.choice and (doubt := plausibility.doubt_whole(role, chosen, self.grid)):
                raise _refusal(mask, role, doubt, held)
            is_shared = any(mask.path == other.path for other in self.case.masks("lesion"))
            if role == "vessels" and is_shared and not mask.choice and len(chosen) > 1:
                raise _refusal(mask, role, "it holds the lesions too", held)
            regions += [segment.region for segment in chosen]
            # A value may be mistaken for another, but whoever writes a name means it.
            kinds |= {
                "" if segment.name.casefold() in mask.choice.casefold() else plausibility.kind(segment)
                for segment in chosen
            }
            contents.append(f"{mask.path.name} holds {listed(held)}.")
        region = union(regions)
        if role == "liver" and (doubt := plausibility.doubt_liver(region, kinds, self.image, self.grid)):
            raise InputError(
                f"The mask {_cell(masks)} cannot be the liver: {doubt}. {' '.join(contents)} "
                "Give the liver's mask, value or name, and a scan in Hounsfield units."
            )
        return region

    def _check_order(self, liver: Region, role: str, other: Region) -> None:
        if plausibility.is_swapped(liver, other, self.grid):
            volumes = [f"{plausibility.millilitres(one, self.grid):,.1f} mL" for one in (liver, other)]
            raise InputError(
                f"The liver {_cell(self.case.masks('liver'))} ({volumes[0]}) lies within the {role} mask "
                f"{_cell(self.case.masks(role))} ({volumes[1]}). Check that the columns are not swapped, "
                "and that the liver's mask is the whole organ."
            )

    def _lesions(self, organs: dict[str, Region], box: Region | None) -> dict[str, Region]:
        """Return all `lesions`, numbered, and the chosen `lesion`, or neither if the case has none."""
        masks, label, liver = self.case.masks("lesion"), self.case.lesion_label, organs.get("liver")
        segments, are_joined = [], len(masks) > 1
        for mask in masks:
            held, chosen = self._read(mask)
            if self._is_free_of_lesions(mask, held, chosen, organs):
                continue
            if not chosen:
                raise lacking(mask, mask.choice, held)
            if label and len(masks) == 1:
                _labelled(masks, chosen, label)  # A label that is missing is the first thing to say.
            meant = chosen if mask.choice else self._without_organs(mask, held, chosen, liver)
            are_joined |= bool(mask.choice) or meant != chosen
            segments += meant

        if not segments:
            if box:
                raise _none_in_box(masks)
            return {}
        if len(segments) > 1 and not are_joined:
            lesions = self._numbered(masks[0], segments)
        else:
            joined = union([segment.region for segment in segments])
            if label and not are_joined:  # The label asks for the whole of a binary mask as one lesion.
                return {"lesions": Region(joined.corner, joined.mask.view(np.uint8)), "lesion": joined}
            lesions = Region(joined.corner, pieces(joined.mask))
        labelled = _labelled(masks, segments, label) if label else None
        return {"lesions": lesions, "lesion": self._chosen(lesions, labelled, box)}

    def _is_free_of_lesions(
        self, mask: Mask, held: list[Segment], chosen: list[Segment], organs: dict[str, Region]
    ) -> bool:
        """Tell whether a file marks only the case's liver and vessels, as a healthy case's map does."""
        label = self.case.lesion_label
        if mask.choice:
            is_absent = not chosen
        elif label:
            is_absent = all(segment.value != label for segment in chosen)
        else:
            is_liver_too = self.case.masks("liver") == (mask,)
            return is_liver_too and len(chosen) == 1 and plausibility.may_be_liver(chosen[0], self.grid)
        # Any other segment may be the lesion, under a value that was mistyped.
        return is_absent and all(
            any(plausibility.is_same(segment.region, organ) for organ in organs.values())
            for segment in held
            if segment.draw
        )

    def _chosen(self, lesions: Region, labelled: Region | None, box: Region | None) -> Region:
        """Return the lesion that has the label, else the one most within the box, else the largest."""
        counts = sizes(lesions.mask)
        if labelled:
            numbers = lesions.within(labelled.corner, labelled.end)[labelled.mask]
            counts = np.bincount(numbers, minlength=len(counts))
        is_settled = labelled and np.count_nonzero(counts) == 1
        if box and not is_settled:
            boxed = sizes(lesions.within(box.corner, box.end))
            counts = boxed * (counts[: len(boxed)] > 0)
        if not counts.any():
            raise _none_in_box(self.case.masks("lesion"))
        return cropped(lesions.mask == counts.argmax(), lesions.corner)

    def _without_organs(
        self, mask: Mask, held: list[Segment], segments: list[Segment], liver: Region | None
    ) -> list[Segment]:
        """Return the lesions among all of a file's segments, where the case tells which they are."""
        labelled = [segment for segment in segments if segment.value == self.case.lesion_label]
        is_liver_too = self.case.masks("liver") == (mask,)
        if is_liver_too and len(segments) <= 2:
            return [self._tumours(mask, segments)]
        if labelled == segments:
            return segments
        organs = plausibility.organs(segments, self.grid, liver)
        if not organs and is_liver_too:
            organs = {segments[0]: "it is the liver's mask too"}
        if not organs:
            return segments
        others = [segment for segment in segments if segment not in organs]
        if labelled and labelled == others:  # Any further segment might be a lesion, or might not.
            return labelled
        raise _refusal(mask, "lesion", next(iter(organs.values())), held, others)

    def _tumours(self, mask: Mask, segments: list[Segment]) -> Segment:
        """Return the tumours of a map that is both the liver and the lesions. In LiTS those are 1 and 2."""
        if len(segments) == 1:
            raise InputError(
                f"{mask} is given as both the liver and the lesions, but holds only {listed(segments)}. "
                "That may be either, so leave one of the two cells empty."
            )
        organ, tumours = sorted(segments, key=lambda one: (plausibility.kind(one) != "liver", one.value))
        if plausibility.kind(tumours) not in ("lesion", ""):
            doubt = f"segment {tumours} is no lesion by its name"
        elif self.case.lesion_label == organ.value:
            doubt = f"its lesion_label {organ} would be the liver"
        elif plausibility.is_reversed(organ, tumours, self.grid):
            doubt = f"segment {organ} lies within {tumours}, and not the other way round"
        elif not (doubt := plausibility.doubt_tree(tumours, self.grid)):
            return tumours
        raise _refusal(mask, "lesion", doubt, segments)

    def _numbered(self, mask: Mask, segments: list[Segment]) -> Region:
        """Number the lesions of a file in which each has a value of its own, or each kind of lesion has."""
        regions = [lesion for segment in segments for lesion in _separate(segment.region, self.grid)]
        lesions = painted(regions, range(1, len(regions) + 1))
        if lesions.size < sum(region.size for region in regions):
            raise _refusal(mask, "lesion", "its segments overlap, as two readers' outlines do", segments)
        return lesions


def _separate(region: Region, grid: Grid) -> list[Region]:
    """Return the region as one lesion, or each of its pieces as one if any lies far from all others."""
    from scipy.ndimage import find_objects
    from scipy.sparse.csgraph import connected_components

    numbers = pieces(region.mask)
    boxes = find_objects(numbers)
    if len(boxes) == 1:
        return [region]
    parts = [
        Region(region.corner + [side.start for side in box], numbers[box] == number)
        for number, box in enumerate(boxes, 1)
    ]
    corners, ends = np.array([part.corner for part in parts]), np.array([part.end for part in parts])
    are_near = [
        np.linalg.norm(np.maximum(corners - part.end, part.corner - ends).clip(0) * grid.spacing, axis=1)
        <= _APART
        for part in parts
    ]
    return [region] if connected_components(np.array(are_near))[0] == 1 else parts


def _labelled(masks: Sequence[Mask], segments: Sequence[Segment], label: int) -> Region:
    labelled = [segment for segment in segments if segment.value == label]
    if len(labelled) != 1:
        cause = f"{len(labelled)} segments with the" if labelled else "no"
        raise InputError(
            f"The mask {_cell(masks)} has {cause} lesion_label {label}. "
            f"It holds {listed(segments)}. Correct the label, or leave both out if there is no lesion."
        )
    return labelled[0].region


def _none_in_box(masks: Sequence[Mask]) -> InputError:
    return InputError(f"The mask {_cell(masks)} has no lesion inside the box. Correct one, or give only one.")


def _cell(masks: Sequence[Mask]) -> str:
    return ";".join(map(str, masks))


def _refusal(
    mask: Mask, role: str, doubt: str, held: list[Segment], likely: Sequence[Segment] = ()
) -> InputError:
    """Say what the file holds, and how to choose from it. `likely` are the segments that raised no doubt."""
    what = "lesions" if role == "lesion" else f"the {role}"
    if example := _example(role, [segment for segment in held if segment.draw], likely):
        choice = example.name or example.value
        remedy = f"Write {mask.path.name}:{choice}, if {example} alone marks {what}."
    else:
        remedy = f"Then choose just the values that mark {what}, if any do, as in FILE:VALUE+VALUE."
    return InputError(
        f"The mask {mask} cannot be {what} alone: {doubt}. It holds {listed(held)}. "
        f"Check that the columns are not swapped. {remedy}"
    )


def _example(role: str, marked: list[Segment], likely: Sequence[Segment]) -> Segment | None:
    """Return the one segment that fits the role, if the file leaves no other reading."""
    kinds = [plausibility.kind(segment) for segment in marked]
    if len(marked) == 1:
        return None  # It is the one that was refused.
    if kinds.count(role) == 1:
        # A segment of unknown kind may be a part of the lesion, such as its core.
        return None if role == "lesion" and "" in kinds else marked[kinds.index(role)]
    return likely[0] if len(marked) == 2 and len(likely) == 1 and "other" not in kinds else None
