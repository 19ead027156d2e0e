"""A Parquet file as delimited text, so that its columns are understood as any other table's are."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from descriptors import InputError
from gpsim.core import hdf5
from gpsim.core.files import require_file

CELLS = 2**18  # In one batch of rows.


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def parquet_blocks(path: Path) -> Iterator[str]:
    """Yield the header and the rows as lines of cells between tabs."""
    import pyarrow as pa
    from pyarrow import csv, parquet

    require_file(path)
    with hdf5.reading(path), parquet.ParquetFile(path) as file:
        indexes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        start = 0
        for batch in file.iter_batches(max(CELLS // len(file.schema_arrow), 1)):
            columns = _index_columns(indexes, batch, start)
            for name, column in zip(batch.schema.names, batch.columns, strict=True):
                if name not in indexes:
                    columns += _flattened(path, name, column)
            table = pa.table([column for _, column in columns], names=[name for name, _ in columns])
            text = io.BytesIO()
            csv.write_csv(table, text, csv.WriteOptions(include_header=start == 0, delimiter="\t"))
            yield text.getvalue().decode()
            start += len(batch)


def _index_columns(indexes: list, batch: Any, start: int) -> list[tuple[str, Any]]:
    """Return a pandas index as the first columns, where pandas puts it in a CSV file."""
    import pyarrow as pa

    columns = []
    for index in indexes:
        if isinstance(index, str):
            columns.append(("" if index.startswith("__index_level_") else index, batch[index]))
        elif index["name"] or (index["start"], index["step"]) != (0, 1):
            # Of evenly spaced numbers, pandas saves only the range.
            numbers = range(index["start"], index["stop"], index["step"])[start : start + len(batch)]
            columns.append((index["name"] or "", pa.array(numbers)))
    return columns


def _flattened(path: Path, name: str, column: Any) -> list[tuple[str, Any]]:
    """Return a column as it is, or one column for each position in a column of vectors."""
    import pyarrow as pa
    import pyarrow.compute as pc

    kind = column.type
    if not pa.types.is_nested(kind):
        return [] if pa.types.is_binary(kind) or pa.types.is_large_binary(kind) else [(name, column)]
    values = getattr(kind, "value_type", pa.null())
    if not (pa.types.is_floating(values) or pa.types.is_integer(values)):
        return []  # Records and lists of words fit no cell.
    lengths = pc.list_value_length(column).unique().to_pylist()
    if len(lengths) > 1 or None in lengths:
        raise InputError(f"{path}: the lists in {name!r} differ in length. Pad them, or remove the column.")
    return [(f"{name}_{i}", pc.list_element(column, i)) for i in range(lengths[0])]
