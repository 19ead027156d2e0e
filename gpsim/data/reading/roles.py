"""What a table's columns are for: the roles that users name, and the usual headers of each."""

import re
from collections.abc import Iterable, Mapping, Sequence

from descriptors import InputError
from gpsim.core.errors import some, unknown
from gpsim.core.names import folded
from gpsim.data.reading.numerals import bit

# The headers, or levels of folders, that the user has named for each role. An empty list says there are none.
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
SERIAL_LENGTH = 5  # Whole numbers that all have this many digits, or more, are no counts.

PERSON = "patient|subject|subj|participant|person|donor|animal|mouse"
_NUMBER = "id|uid|identifier|no|nr|num|number|code|name|key|barcode"
_PERSON_HEADER = re.compile(
    rf"({PERSON})(s|{_NUMBER})?|\w*({PERSON})(id|key|barcode)|(p|pt|pat|sub)id"
    rf"|\w*mrn|medicalrecord({_NUMBER})"
)
# A `lesion` is a mask or a diagnosis, and a `lesion_number` may be a count, so those need the word id.
_RECORD_HEADER = re.compile(
    rf"(case|study|accession)({_NUMBER})?|(exam|lesion|nodule|series|scan|slide|specimen)u?id"
    r"|(study|series)instanceuid"
)
_SET = re.compile(r"(?i)(?<=\w)[ _-]?(set|data|images)$")  # As in train_set.
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# As in wsi_id, SampleID, RID and eid, but not centroid or mid.
_is_id_header = re.compile(r"(?i:.+[ _.-]u?ids?|[^m]id)|.*[a-z]I[Dd]").fullmatch
# These may also head a measurement, as in Euler_number and LIPID.
_is_serial_header = re.compile(r"(?i).+([ _.-]no|[ _.-]nr|number|key|barcode|id)\.?").fullmatch
_is_flag_header = re.compile(r"i[sn](test|train)(ing)?(set)?").fullmatch
is_fold = re.compile(r"(cv|k)?fold(id|\d+)?").fullmatch  # It takes a `header_key`.
_is_fraction = re.compile(r"-?\d*[.,]\d*[1-9]\d*(e[-+]?\d+)?").fullmatch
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


def check_roles(columns: Mapping[str, str | int | Sequence[str] | None] | None) -> Roles:
    """Return the roles of a mapping whose values are a header, a level, a list of them, or None."""
    roles = {}
    for role, value in (columns or {}).items():
        if role not in ROLES:
            raise unknown("role for a column named", role, ROLES)
        given = [value] if isinstance(value, str | int) else value or []
        headers = list(dict.fromkeys(filter(None, (str(header).strip() for header in given))))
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


def is_label_header(header: str) -> bool:
    """Tell whether a header is `label`, or one that stands in for it."""
    return header_key(header) in ("label", "class", *USUAL["label"])


def is_person(header: str) -> bool:
    """Tell whether a column says whom an item is from."""
    return bool(_PERSON_HEADER.fullmatch(header_key(header)))


def is_patient(header: str) -> bool:
    """Tell whether a column identifies a patient, or a study or a lesion of one."""
    return is_person(header) or bool(_RECORD_HEADER.fullmatch(header_key(header)))


def may_identify(header: str) -> bool:
    """Tell whether a header could be that of some kind of ids, which only the cells can confirm."""
    return bool(_is_id_header(header) or _is_serial_header(header))


def is_identifier(header: str, cells: Iterable[str]) -> bool:
    """Tell whether a column holds ids of something, whatever that is."""
    if not may_identify(header):
        return False
    values = set(cells) - {"", "NA"}
    if any(map(_is_fraction, values)):
        return False
    lengths = set(map(len, values))
    return bool(_is_id_header(header)) or (len(lengths) == 1 and min(lengths) >= SERIAL_LENGTH)


def is_inverse_difference(header: str, cells: Iterable[str]) -> bool:
    """Tell whether a column that seems to hold ids is the texture feature that pyradiomics calls `Id`."""
    if header_key(header).endswith("glcmid"):
        return True
    return header.endswith("Id") and not is_patient(header) and any(map(_has_decimals, cells))


def split_mark(name: str) -> str | None:
    """Return the part of a split that a cell or a folder names. It is '' for an empty cell."""
    return MARKS.get(_SET.sub("", name).lower())


def mark_within(name: str) -> str:
    """Return the part of a split that is one word of a name, as in `seg_train` and `is_test`, or ''."""
    marks = {MARKS[word] for word in map(str.lower, _WORD.findall(name)) if word in MARKS}
    return split_mark(name) or (marks.pop() if len(marks) == 1 else "")


def is_flag(header: str) -> bool:
    """Tell whether a header such as `is_test` asks if each row is in one part of a split."""
    return bool(_is_flag_header(header_key(header)))


def column_marks(header: str, cells: Iterable[str]) -> dict[str, str | None]:
    """Return the part of a split that each distinct cell stands for, or None where it stands for none."""
    marks = {cell: split_mark(cell) for cell in set(cells)}
    if None in marks.values() and (part := mark_within(header)):
        # Under a header that names one part, 1 and 0 say whether a row is in it.
        meanings = {1: part, 0: "test" if part == "train" else "train", None: None}
        marks |= {cell: meanings[bit(cell)] for cell, mark in marks.items() if mark is None}
    return marks


def holds_marks(header: str, cells: Iterable[str]) -> bool:
    """Tell whether a column with another header than `split` says which rows train and which test."""
    marks = set(column_marks(header if is_flag(header) else "", cells).values()) - {""}
    if header_key(header) in USUAL["split"] or is_flag(header):
        return bool(marks - {None})  # A mistyped mark among them is then refused.
    return None not in marks and "train" in marks and len(marks) > 1


def resembles_split(header: str, cells: Iterable[str]) -> bool:
    """Tell whether a column may be meant as a split, though gpsim cannot tell which rows it would test."""
    values = set(cells) - {""}
    is_headed_so = header_key(header) in USUAL["split"] or bool(is_fold(header_key(header)))
    return len(values) > 1 and (is_headed_so or (len(values) <= 5 and "train" in map(mark_within, values)))
