"""What the names of folders suggest that they are."""

import re
from collections import Counter
from collections.abc import Collection

from gpsim.data.reading.roles import PERSON, header_key

FEW = 10  # More numbered names than these are taken for patients, and not for grades or stages.

# The folders of one level, each as its name after that of the class or other folder that it lies in.
Level = Collection[tuple[str, str]]

# Folders that only hold things, and say nothing about them.
is_container = re.compile(r"(?i)(jpeg)?images?|imgs?|data(set)?|files|dicom|png|jpe?g|tiff?").fullmatch
is_batch = re.compile(r"(?i)(batch|part|chunk|shard|session|run|visit|scan|series|study)[ _-]?\d+").fullmatch
is_site = re.compile(r"(?i)(site|hospital|clinic|cent(er|re)|scanner|fold)[ _-]?(\d+|[a-z])").fullmatch
is_person = re.compile(rf"(?i)({PERSON}|sub|pat|pt)[ _-]?(id)?[ _-]?\d+([ _-]\d+)*").match
_is_numbered_person = re.compile(r"(?i)(p|case)[ _-]?\d+").fullmatch
_is_masks = re.compile(
    r"(?!with|no|un)(\w*masks?|seg|segmentations?|labels|annotations|groundtruth|gt)"
).fullmatch
_VISIT = re.compile(
    r"(?i)(?<=\d)[ _-]((visit|ses|session|scan|tp|timepoint|day|week)[ _-]?\d+|baseline|follow[ _-]?up\d*)$"
)


def is_masks(folder: str) -> bool:
    """Tell whether a folder is named as one of masks."""
    return bool(_is_masks(header_key(folder)))


def is_patient(folder: str) -> bool:
    """Tell whether a folder is named as a patient's, as `patient7` and `P07` are."""
    return bool(is_person(folder) or _is_numbered_person(patient_of(folder)))


def patient_of(folder: str) -> str:
    """Return a folder's name without the visit or the side that follows it, as in `patient7_visit1`."""
    person = is_person(folder)
    if person and folder[person.end() :].startswith((" ", "_", "-")):
        return person[0]
    return _VISIT.sub("", folder)


def recurs(level: Level) -> bool:
    """Tell whether at least half of a level's names are in several outer folders."""
    counts = Counter(name for _, name in level)
    return 0 < len(counts) <= 2 * sum(count > 1 for count in counts.values())


def are_categories(level: Level) -> bool:
    """Tell whether a level has the same few names in each outer folder, as classes and MR sequences do."""
    names = {name for _, name in level}
    if len(names) < 2 or not recurs(level) or any(map(is_patient, names)):
        return False
    if all(map(str.isdigit, names)):
        # Patients are often numbered anew in each class, but from 1, and they outnumber the classes.
        return len(names) <= FEW and ("0" in names or len(names) < len({outer for outer, _ in level}))
    return len(names) <= FEW or not all(re.search(r"\d", name) for name in names)
