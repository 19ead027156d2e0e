"""The tables of results, which are CSV files in a folder and data frames in Python."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from gpsim.core import hdf5
from gpsim.data.reading.tables import format_csv, read_records

if TYPE_CHECKING:
    from pandas import DataFrame


class ResultTable(NamedTuple):
    """Rows under a header. The command line writes and reads these without loading pandas."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]

    @classmethod
    def read(cls, path: Path, columns: Mapping[str, Callable[[str], Any]]) -> Self:
        """Read these columns of a file that gpsim wrote. Text stays text, and an empty number is None."""
        with hdf5.reading(path):
            rows = [
                [
                    kind(record[name]) if record[name] or kind is str else None
                    for name, kind in columns.items()
                ]
                for record in read_records(path)
            ]
        return cls(list(columns), rows)

    def csv(self) -> str:
        return format_csv(self.header, self.rows)

    def records(self) -> list[dict[str, Any]]:
        return [dict(zip(self.header, row, strict=True)) for row in self.rows]

    def to_frame(self) -> "DataFrame":
        import pandas as pd

        return pd.DataFrame(list(self.rows), columns=list(self.header))
