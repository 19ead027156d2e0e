"""Data frames and arrays become tables and imports in memory, which are then read as their files are."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from descriptors import InputError
from descriptors.metrics import metric_name
from gpsim.api.images import image_file, is_frame, is_picture
from gpsim.core.arguments import PathLike, wrong
from gpsim.core.errors import some
from gpsim.data.memory import ArrayImport, table_file
from gpsim.data.reading.imports import Import, ImportKind
from gpsim.data.reading.items import row_numbers
from gpsim.data.reading.roles import Roles, check_roles, find_header

if TYPE_CHECKING:
    from pandas import DataFrame

Columns = Mapping[str, str | int | Sequence[str] | None]  # For each role its headers or level, or None.
Imports = str | Sequence[str] | Mapping[str, Any] | None  # As on the command line, or data by name.


def roles_of(columns: object) -> Roles:
    """Return the roles that the argument `columns` names."""
    if columns is None:
        return {}
    if not isinstance(columns, Mapping):
        raise wrong("columns", columns, "a dict from role to header, as in {'label': 'grade'}")
    for role, value in columns.items():
        headers = value if isinstance(value, list | tuple) else [value]
        are_headers = all(isinstance(header, str) or type(header) is int for header in headers)
        if value is not None and not are_headers:
            raise wrong(f"columns[{role!r}]", value, "a header, a level of folders, a list of those, or None")
    return check_roles(columns)


def frame_file(name: str, frame: "DataFrame", roles: Roles, keep_numbers: bool = False) -> Path:
    """Return a data frame as a CSV file in memory.

    An index that has a name is a column, and one of text is the ids. An index of bare numbers is what
    sorting and filtering leave behind, so it is dropped, unless `keep_numbers` is set.
    """
    if frame.columns.nlevels > 1:
        raise InputError(f"{name} has several levels of column names. Flatten them into one.")
    if frame.empty:
        raise InputError(f"{name} is empty. Give a data frame with a row for each item.")
    frame = frame.rename(columns=str)
    if any(frame.index.names):
        is_repeated = set(frame.index.names) <= set(frame.columns)
        frame = frame.reset_index(drop=is_repeated, allow_duplicates=True)
    elif frame.index.inferred_type == "string" and find_header("id", list(frame.columns)) is None:
        frame = frame.reset_index(names="id")
    elif not keep_numbers:
        frame = frame.reset_index(drop=True)
    frame, images = _take_images(name, frame, roles)
    return table_file(name, frame.to_csv(index=not _is_counted(frame), lineterminator="\n"), images)


def bare_index(data: Any) -> list[int] | None:
    """Return the index of a frame or a Series, if it is of numbers that have no name."""
    index = getattr(data, "index", None)
    if index is None or getattr(index, "inferred_type", None) != "integer" or index.name:
        return None
    return index.tolist()


def _is_counted(frame: "DataFrame") -> bool:
    """Tell whether a frame's index is just 0, 1, 2, …"""
    return frame.index.tolist() == list(range(len(frame)))


def _take_images(name: str, frame: "DataFrame", roles: Roles) -> tuple["DataFrame", dict[int, Path]]:
    """Return the frame with paths in place of its column of images, and those images by row."""
    pictured = [header for header, cells in frame.items() if cells.dtype == object and _has_picture(cells)]
    if not pictured:
        return frame, {}
    if roles.get("path") == []:
        return frame.drop(columns=pictured), {}
    wanted = roles["path"][0] if "path" in roles else "path"
    headers = list(frame.columns)
    position = find_header(wanted, headers)
    path_header = wanted if position is None else headers[position]
    if len(pictured) > 1 and path_header not in pictured:
        raise InputError(
            f"{name} has images or arrays in the columns {some(pictured)}. "
            f"Name the one to describe, as in columns={{'path': {pictured[0]!r}}}."
        )
    if "path" in roles and path_header not in pictured:  # The user wants the files of another column.
        return frame.drop(columns=pictured), {}
    header = path_header if path_header in pictured else pictured[0]
    cells = frame[header].tolist()
    images = {
        row: image_file(f"{name}[{header!r}][{row}]", cell)
        for row, cell in enumerate(cells)
        if is_picture(cell)
    }
    # An image has no path, so its row's number stands there. A column of paths beside it gives the ids.
    paths = [number if row in images else cells[row] for row, number in enumerate(row_numbers(len(cells)))]
    frame = frame.drop(columns=pictured)
    if path_header not in frame.columns:
        frame = frame.assign(**{path_header: paths})
    elif len(images) < len(cells):
        row = min(set(range(len(cells))) - set(images))
        raise InputError(f"{name}[{header!r}][{row}] is no image. Give one in every row, or drop the row.")
    return frame, images


def _has_picture(cells: Any) -> bool:
    return any(map(is_picture, cells))


def imports_of(
    options: Mapping[str, Imports], roles: Roles, items: object = None, table: Path | None = None
) -> list[Import]:
    """Return what the arguments `features`, `distances` and `similarities` give.

    `items` is what the items were given as, and `table` its file, which may hold the features too.
    """
    imports = []
    for kind in get_args(ImportKind):
        given = options[kind]
        if isinstance(given, Mapping):
            for name, value in given.items():
                imports.append(_named_import(kind, str(name), value, roles, items, table))
        elif given is not None:
            texts = given if isinstance(given, list | tuple) else [given]
            if not all(isinstance(text, PathLike) for text in texts):
                raise wrong(kind, given, "a dict from a name to a data frame, an array or a path")
            imports += [Import.parse(kind, str(text), roles) for text in texts]
    return imports


def _named_import(
    kind: ImportKind, name: str, value: Any, roles: Roles, items: Any, table: Path | None
) -> Import:
    argument = f"{kind}[{name!r}]"
    metric = None
    match value:
        case (data, str(text)) if kind == "features" and isinstance(value, tuple):
            value, metric = data, metric_name(text)
    if isinstance(value, PathLike):
        return Import.parse(kind, f"{name}={value}:{metric}" if metric else f"{name}={value}", roles)
    if value is items and table:
        return Import(kind, name, table, metric=metric, roles=roles)
    if is_frame(value):
        file = frame_file(argument, value, roles, keep_numbers=not _is_aligned(argument, value, items))
        return Import(kind, name, file, metric=metric, roles=roles)
    return array_import(kind, name, argument, value, metric)


def _is_aligned(argument: str, frame: "DataFrame", items: Any) -> bool:
    """Tell whether a frame has the index of the items' frame, and refuse that index in another order."""
    if not is_frame(items):
        return False
    if frame.index.equals(items.index):
        return True
    has_ids = any(frame.index.names) or find_header("id", list(map(str, frame.columns))) is not None
    if not has_ids and frame.index.inferred_type == "integer" and set(frame.index) == set(items.index):
        raise InputError(
            f"{argument} has the index of the items in another order, so its rows could go by index or by "
            "position. Give frame.loc[items.index] for the former, or frame.to_numpy()."
        )
    return False


def array_import(kind: ImportKind, name: str, argument: str, value: Any, metric: str | None = None) -> Import:
    """Return an array of numbers as an import, which messages call by the argument's name."""
    try:
        values = np.asarray(value)
    except ValueError:  # Its rows differ in length.
        values = np.empty(0)
    if values.dtype.kind not in "biuf" or values.ndim not in (1, 2) or not values.size:
        raise wrong(argument, value, "a data frame, a path, or a 2-D array of numbers with a row per item")
    values = values.reshape(len(values), -1)
    return ArrayImport(kind, name, Path(argument), metric=metric, values=values)
