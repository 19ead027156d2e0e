"""A model: all that classifying needs, and its file. See docs/formats.md."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from descriptors import InputError
from descriptors.arrays import State
from gpsim import hdf5
from gpsim.decision import vote
from gpsim.formula import Formula, bind
from gpsim.layout import MODEL_FILE, run_folder
from gpsim.settings import Settings
from gpsim.threads import in_threads, spans
from gpsim.views import View

if TYPE_CHECKING:
    from descriptors.distances import Vectors

QUERIES = 64  # Classified at a time.

# Gives a slice of the queries' unscaled distances to the references: (descriptor, query, reference).
Block = Callable[[slice], Any]


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    settings: Settings
    views: list[View]
    scales: np.ndarray  # Each descriptor's mean distance over training pairs.
    formulas: dict[Any, Formula]  # By class, in the order of each class's earliest reference.
    fitness: dict[Any, tuple[float, float | None]]  # FFP4 in training and in validation.
    reference_classes: np.ndarray  # Positions in `formulas`.
    reference_ids: list[str] = field(default_factory=list)
    # For each width that a matrix without ids may have, the columns that are the references.
    columns: dict[int, np.ndarray] = field(default_factory=dict)
    vectors: "dict[str, Vectors]" = field(default_factory=dict)  # The references', by descriptor.
    states: dict[str, State] = field(default_factory=dict)  # Of the fitted descriptors.

    @property
    def names(self) -> list[str]:
        return [view.name for view in self.views]

    def __repr__(self) -> str:
        counts = f"{len(self.formulas)} classes, {len(self.reference_ids)} references"
        return f"<gpsim model: {counts}, {', '.join(self.names)}>"

    def decide(self, block: Block, n_queries: int, workers: int | None = 1) -> tuple[np.ndarray, np.ndarray]:
        """Each query's class, and that class's share of the votes."""
        from gpsim.kernel.program import compile_trees
        from gpsim.kernel.ranking import nearest

        trees, constants = bind(list(self.formulas.values()), self.names)
        program = compile_trees(trees, len(self.views) + len(constants))

        def work(span: slice) -> tuple[np.ndarray, np.ndarray]:
            neighbours = nearest(program, leaves(block(span), self.scales, constants), self.settings.k)
            return vote(self.reference_classes[neighbours], len(self.formulas))

        winners, scores, tasks = np.empty(n_queries, int), np.empty(n_queries), spans(n_queries, QUERIES)
        for span, result in zip(tasks, in_threads(work, tasks, workers), strict=True):
            winners[span], scores[span] = result
        return np.array(list(self.formulas))[winners], scores

    def predict(self, X: ArrayLike | Mapping[str, ArrayLike], workers: int | None = 1) -> np.ndarray:
        """Classes for what the estimator takes, or for a dict of each descriptor's vectors or distances."""
        from gpsim.arrays import block_of

        return self.decide(*block_of(self, X), workers)[0]

    def save(self, path: str | Path, force: bool = False) -> None:
        header = {
            "settings": self.settings.model_dump(),
            "views": [asdict(view) for view in self.views],
            "classes": [
                {"label": label, "formula": str(formula), "fitness": self.fitness[label]}
                for label, formula in self.formulas.items()
            ],
        }
        with hdf5.create(Path(path), "model", force) as file:
            file["header"], file["scales"] = json.dumps(header, default=str), self.scales
            references = file.create_group("references")
            hdf5.write_texts(references, "ids", self.reference_ids)
            references["classes"] = self.reference_classes
            references.create_group("columns").update({str(width): c for width, c in self.columns.items()})
            for name, vectors in self.vectors.items():
                hdf5.write_vectors(references.require_group("vectors"), name, vectors)
            hdf5.write_states(file, self.states)


def leaves(distances: Any, scales: np.ndarray, constants: Sequence[float] = ()) -> np.ndarray:
    """What formulas see: each descriptor's distances over its scale, then a layer for each constant."""
    result = np.empty((len(scales) + len(constants), *distances[0].shape), np.float32)
    with np.errstate(over="ignore"):
        for layer, values, scale in zip(result, distances, scales, strict=False):
            np.divide(values, scale, out=layer, dtype=np.float32)
    result[len(scales) :] = np.reshape(constants, (-1, 1, 1))
    return result


def load_model(path: str | Path, vectors: bool = True) -> Model:
    """Read a model file or a run folder. Without `vectors`, it can be read but takes only distances."""
    path = run_folder(Path(path)) / MODEL_FILE if Path(path).is_dir() else Path(path)
    with hdf5.open_own(path, "model") as file, hdf5.reading(path):
        header, references = json.loads(file["header"][()]), file["references"]
        model = Model(
            Settings(**header["settings"]),
            [View(**view) for view in header["views"]],
            file["scales"][()],
            {entry["label"]: Formula.parse(entry["formula"]) for entry in header["classes"]},
            {entry["label"]: tuple(entry["fitness"]) for entry in header["classes"]},
            references["classes"][()],
            hdf5.read_texts(references["ids"]),
            {int(width): columns[()] for width, columns in references["columns"].items()},
            {
                name: hdf5.read_vectors(node)
                for name, node in references.get("vectors", {}).items()
                if vectors
            },
            hdf5.read_states(file) if vectors else {},
        )
    counts = {
        len(model.reference_ids),
        len(model.reference_classes),
        *(v.shape[0] for v in model.vectors.values()),
    }
    if len(counts) > 1 or len(model.scales) != len(model.views) or model.settings.k > min(counts):
        raise InputError(f"{path} is damaged: its parts differ in size. Copy or train it again.")
    return model
