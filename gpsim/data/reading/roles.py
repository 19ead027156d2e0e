"""What a table's columns are for: the roles that users name, and the usual headers of each."""

import re
from collections.abc import Iterable, Mapping, Sequence

from descriptors import InputError
from gpsim.core.errors import some, unknown
from gpsim.core.names import folded

# The headers that the user has named for each role. An empty list says that no column has the role.
Roles = Mapping[str, Sequence[str]]

ROLES = "id", "path", "label", "group", "split", "text"
REPEATING = "label", "group", "split"  # Several label columns are one-hot.
UNLABELLED: Roles = {"label": (), "group": (), "split": ()}  # For items that are only to be classified.

# The headers that stand in where a table has none with the role's own name, as `header_key` spells them.
USUAL = {
    "id": ("imageid", "imgid"),
    "path": ("filename", "filepath", "file", "imagepath", "imagefile", "imagename", "image"),
    "label": ("labels", "classname", "category", "diagnosis", "dx", "target", "outcome"),
    "split": ("set", "subset", "partition"),
}
MARKS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
    "": "",
}

PERSON = "patient|subject|subj|participant|person|donor|animal"
_NUMBER = "id|uid|identifier|no|nr|num|number|code|name"
_PERSON_HEADER = re.compile(
    rf"({PERSON})({_NUMBER})?|\w*({PERSON})id|(p|pt|pat|sub)id|\w*mrn|medicalrecord({_NUMBER})"
)
# A `lesion` is a mask or a diagnosis, and a `lesion_number` may be a count, so those need the word id.
_RECORD_HEADER = re.compile(
    rf"(case|study|accession)({_NUMBER})?|(exam|lesion|nodule|series|scan|slide|specimen)u?id"
    r"|(study|series)instanceuid"
)
_SET = re.compile(r"(?i)(?<=\w)[ _-]?(set|data|images)$")  # As in train_set.
_has_decimals = re.compile(r"-?\d*[.,]\d{3,}(e[-+]?\d+)?").fullmatch


def parse_roles(options: Iterable[str] | None) -> Roles:
    """Return the roles that `--column ROLE=HEADER` options name."""
    columns: dict[str, list[str]] = {}
    for option in options or ():
        role, equals, header = option.partition("=")
        if not equals:
            raise InputError(f"--column {option} names no role. Write ROLE=HEADER, as in label={option}.")
        columns.setdefault(role.strip().lower(), []).append(header)
    return check_roles(columns)


def check_roles(columns: Mapping[str, str | Sequence[str] | None] | None) -> Roles:
    """Return the roles of a mapping whose values are a header, a list of headers, or None for no column."""
    roles = {}
    for role, value in (columns or {}).items():
        if role not in ROLES:
            raise unknown("role for a column named", role, ROLES)
        given = [value] if isinstance(value, str) else value or []
        headers = list(dict.fromkeys(header.strip() for header in given if header.strip()))
        if len(headers) > 1 and role not in REPEATING:
            raise InputError(f"The columns {some(headers)} are all named as the {role}. Name one.")
        roles[role] = headers
    return roles


def header_key(header: str) -> str:
    """Return one spelling for `Patient ID`, `patient_id` and `PatientID`."""
    return re.sub(r"[\W_]", "", folded(header)) or header


def find_header(wanted: str, headers: Sequence[str]) -> int | None:
    """Return the position of a header that the user named, preferring the very same spelling."""
    if wanted in headers:
        return headers.index(wanted)
    keys = [header_key(header) for header in headers]
    return keys.index(header_key(wanted)) if header_key(wanted) in keys else None


def is_person(header: str) -> bool:
    """Tell whether a column says whom an item is from."""
    return bool(_PERSON_HEADER.fullmatch(header_key(header)))


def is_patient(header: str) -> bool:
    """Tell whether a column identifies a patient, or a study or a lesion of one."""
    return is_person(header) or bool(_RECORD_HEADER.fullmatch(header_key(header)))


def is_inverse_difference(header: str, cells: Iterable[str]) -> bool:
    """Tell whether a column that seems to hold ids is the texture feature that pyradiomics calls `Id`."""
    if header_key(header).endswith("glcmid"):
        return True
    return header.endswith("Id") and not is_patient(header) and any(map(_has_decimals, cells))


def split_mark(name: str) -> str | None:
    """Return the part of a split that a cell or a folder names. It is '' for an empty cell."""
    return MARKS.get(_SET.sub("", name).lower())


def holds_marks(header: str, cells: Iterable[str]) -> bool:
    """Tell whether a column with another header than `split` says which rows train and which test."""
    marks = {split_mark(cell) for cell in set(cells)} - {""}
    if header_key(header) in USUAL["split"]:
        return bool(marks - {None})  # A mistyped mark among them is then refused.
    return None not in marks and "train" in marks and len(marks) > 1
