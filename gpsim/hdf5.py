"""What store and model files share: a versioned header, safe opening, text and vectors."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import h5py
import numpy as np

from descriptors import InputError
from descriptors.arrays import State, ragged
from gpsim import __version__
from gpsim.files import require_file, writing

if TYPE_CHECKING:
    from descriptors.distances import Vectors

FORMAT_VERSION = 1


def is_hdf5(path: Path) -> bool:
    """By name too, so that a truncated file is reported as a damaged one."""
    return path.is_file() and (path.suffix.lower() in (".h5", ".hdf5") or h5py.is_hdf5(path))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report whatever a damaged file makes the readers raise."""
    try:
        yield
    except (InputError, PermissionError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"{path} is truncated, damaged or of another type ({' '.join(str(error).split())[:200]}). "
            "Check the path, or copy or make the file again."
        ) from None


def open_file(path: Path) -> h5py.File:
    """Open any HDF5 file that stands alone. No lock is taken: many cluster file systems have none."""
    require_file(path)
    with reading(path):
        file = h5py.File(path, "r", locking=False)

        def borrowed(name: str, link: object) -> str | None:
            if not isinstance(link, h5py.HardLink):
                return name
            node = file[name]
            return name if isinstance(node, h5py.Dataset) and (node.is_virtual or node.external) else None

        if name := file.visititems_links(borrowed):
            file.close()
            raise InputError(f"{path} links {name!r} to data elsewhere. Use a file that holds its own data.")
    return file


def open_own(path: Path, *kinds: str) -> h5py.File:
    """Open one of gpsim's own files, which must be of one of the `kinds`: store, model or annotator."""
    file = open_file(path)
    with reading(path):
        kind, version = str(file.attrs.get("kind")), int(file.attrs.get("format_version", 0))
    if kind in kinds and version == FORMAT_VERSION:
        return file
    file.close()
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, newer than this gpsim's {FORMAT_VERSION}. Upgrade gpsim."
        )
    raise InputError(
        f"{path} is not a gpsim {' or '.join(kinds)}. 'gpsim index' makes a store, 'gpsim train' a model, "
        "and 'gpsim annotate train' an annotator, for 'gpsim annotate predict'."
    )


@contextmanager
def create(path: Path, kind: str, force: bool) -> Iterator[h5py.File]:
    # Through a Python file, a full disk is a plain OSError and HDF5 takes no lock.
    with writing(path, force) as draft, draft.open("w+b") as stream, h5py.File(stream, "w") as file:
        file.attrs.update(kind=kind, format_version=FORMAT_VERSION, gpsim_version=__version__)
        yield file


def write_texts(group: h5py.Group, name: str, texts: Iterable[object]) -> None:
    group.create_dataset(
        name, data=np.array([str(text) for text in texts], object), dtype=h5py.string_dtype()
    )


def read_texts(dataset: h5py.Dataset) -> list[str]:
    return dataset.asstr()[()].tolist()


def write_vectors(group: h5py.Group, name: str, vectors: "Vectors") -> None:
    if vectors.dtype == object:
        starts = np.cumsum([0, *map(len, vectors)])
        group.create_group(name).update(rows=np.concatenate(list(vectors)), starts=starts)
    elif isinstance(vectors, np.ndarray):
        group[name] = vectors
    else:
        sparse = group.create_group(name)
        sparse.attrs["shape"] = vectors.shape
        sparse.update(data=vectors.data, indices=vectors.indices, indptr=vectors.indptr)


def read_vectors(node: h5py.Dataset | h5py.Group, rows: slice = slice(None)) -> "Vectors":
    if isinstance(node, h5py.Dataset):
        return node[rows]
    bounds = node["starts" if "rows" in node else "indptr"]
    first, last, _ = rows.indices(len(bounds) - 1)
    starts = bounds[first : last + 1]
    part, starts = slice(starts[0], starts[-1]), starts - starts[0]
    if "rows" in node:
        return ragged(np.split(node["rows"][part], starts[1:-1]))
    from scipy.sparse import csr_array

    vectors = csr_array(
        (node["data"][part], node["indices"][part], starts), (last - first, node.attrs["shape"][1])
    )
    vectors.check_format(full_check=True)  # The kernels trust these indices.
    return vectors


def size(node: h5py.Dataset | h5py.Group) -> int:
    """In bytes."""
    return node.nbytes if isinstance(node, h5py.Dataset) else sum(map(size, node.values()))


def write_states(file: h5py.Group, states: Mapping[str, State]) -> None:
    for name, state in states.items():
        group = file.require_group("states").create_group(name)
        for key, array in state.items():
            if array.dtype == object:
                write_texts(group, key, array)
            else:
                group[key] = array


def read_states(file: h5py.Group) -> dict[str, State]:
    return {
        name: {
            key: ragged(read_texts(node)) if node.dtype == object else node[()] for key, node in group.items()
        }
        for name, group in file.get("states", {}).items()
    }
