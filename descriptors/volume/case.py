"""A CT case as plain data: where its files are, and which lesion is meant."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from descriptors import InputError

ROLES = "image", "lesion", "liver", "vessels"

_DETACHED = re.compile(rb"^(?:ElementDataFile *=|data ?file:) *(.*?)\s*$", re.MULTILINE | re.IGNORECASE)
HEADER_BYTES = 1 << 20


@dataclass(frozen=True)
class Case:
    id: str
    image: Path  # A file, or the folder of a DICOM series. So is each mask.
    lesion: Path | None = None
    liver: Path | None = None
    vessels: Path | None = None
    box: tuple[int, ...] | None = None  # x0, y0, z0, x1, y1, z1: inclusive voxels of the image as stored.
    lesion_label: int | None = None  # The chosen lesion's value in the lesion mask.

    @property
    def paths(self) -> dict[str, Path]:
        """By role, those that are given."""
        return {role: path for role in ROLES if (path := getattr(self, role))}

    @property
    def parts(self) -> set[str]:
        """What there is to describe. `lesion` is the chosen one, and `lesions` all those in the mask."""
        given = self.lesion or self.box, self.lesion, self.liver, self.vessels
        return {part for part, it in zip(("lesion", "lesions", "liver", "vessels"), given, strict=True) if it}

    def files(self) -> list[Path]:
        """Every file that reading the case opens."""
        return [file for path in self.paths.values() for file in files_of(path)]

    def moved(self, move: Callable[[Path], Path]) -> Self:
        paths: dict[str, Any] = {role: move(path) for role, path in self.paths.items()}
        return replace(self, **paths)

    def to_json(self) -> str:
        return json.dumps(asdict(self.moved(Path.absolute)), default=str)

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        return cls(**fields | {"box": fields["box"] and tuple(fields["box"])}).moved(Path)


def files_of(path: Path) -> list[Path]:
    """The files in a DICOM folder, a header and its data file, or the one file."""
    if path.is_dir():
        return sorted(file for file in path.iterdir() if file.is_file() and not file.name.startswith("."))
    if path.suffix.lower() not in (".mhd", ".nhdr"):
        return [path]
    with suppress(OSError), path.open("rb") as file:  # Reading the volume says what is wrong with it.
        found = _DETACHED.search(file.read(HEADER_BYTES))
        name = found[1].decode(errors="replace") if found else "LOCAL"
        if name.startswith("LIST") or re.search(r"%\d*d", name):
            raise InputError(f"{path} spreads its voxels over several files. Save it as one .mha or .nrrd.")
        if name.upper() != "LOCAL":
            return [path, path.parent / name]
    return [path]
