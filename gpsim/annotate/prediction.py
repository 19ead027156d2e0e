"""`gpsim annotate predict`: filled-in reports for new cases."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from descriptors import InputError
from gpsim.annotate.answers import CAUTION, TRAINED, format_answers
from gpsim.annotate.learning import Families
from gpsim.annotate.model import Model, patient_keys
from gpsim.annotate.pictures import cut_pictures
from gpsim.core.errors import some
from gpsim.core.files import writing
from gpsim.core.layout import PAGES_MARKERS
from gpsim.core.progress import log
from gpsim.data.reading.imports import Import
from gpsim.data.reading.roles import Roles
from gpsim.model.inputs import Inputs, read_inputs
from gpsim.report.annotation import Cases, write_reports
from gpsim.report.annotation_text import RELATED

FOREIGN = 0.5  # A case with more of its values far outside the training range is of another kind altogether.
FEWEST_FOREIGN = 3  # Fewer may be outliers, which get a caution.


def predict(
    model: Model,
    inputs: Sequence[Path],
    files: Sequence[Import] = (),
    workers: int | None = None,
    reports: Path | None = None,
    thumbnails: bool = True,
    roles: Roles | None = None,
) -> str:
    """The answers as CSV. A page for each case replaces those in the folder `reports`, if one is named."""
    # Groups are read, as they tell whether a case is of a training patient.
    read = read_inputs(model, inputs, files, workers, {**(roles or {}), "label": (), "split": ()})
    families, learned = model.families(read.values), model.learned
    _check_units(read.ids, learned.strays(families))
    annotations, cautions = learned.annotate(families), _cautions(model, read, families)
    if doubtful := [name for name, caution in zip(read.ids, cautions, strict=True) if caution]:
        log.warning(f"See the column {CAUTION} for {some(doubtful, 3)}.")
    if reports:
        large, _, window = cut_pictures(read.ids, read.cases if thumbnails else (), workers, model.window)
        cases = Cases(read.ids, large, None, cautions, window)
        pictures = model.pictures if thumbnails else [""] * len(model.pictures)
        references = Cases(model.reference_ids, pictures, learned.answers)
        with writing(reports, True, PAGES_MARKERS) as draft:
            write_reports(draft, model.describe(), cases, annotations, references)
    return format_answers(read.ids, learned.questions, annotations.answers, annotations.confidence, cautions)


def _check_units(ids: Sequence[str], strays: np.ndarray) -> None:
    foreign = [name for name, share in zip(ids, strays, strict=True) if share > FOREIGN]
    if len(foreign) >= FEWEST_FOREIGN and 2 * len(foreign) > len(ids):
        raise InputError(
            f"In {len(foreign)} of the {len(ids)} cases, such as {some(foreign, 3)}, most features lie far "
            "outside those of the training cases. Give them in the units and scaling of training."
        )


def _cautions(model: Model, read: Inputs, families: Families) -> list[str]:
    cautions = model.learned.cautions(families)
    for row, keys in enumerate(patient_keys(read.groups, read.cases)):
        if keys & model.patients and cautions[row] != TRAINED:
            cautions[row] = f"{RELATED} {cautions[row]}".strip()
    return cautions
