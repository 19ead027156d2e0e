"""`gpsim annotate predict`: filled-in reports for new cases."""

from collections.abc import Sequence
from pathlib import Path

from gpsim.annotate.answers import CAUTION, format_answers
from gpsim.annotate.model import Model
from gpsim.annotate.report import Cases, slices, write_reports
from gpsim.errors import some
from gpsim.files import writing
from gpsim.layout import PAGES_MARKERS
from gpsim.progress import log
from gpsim.reading.imports import Import
from gpsim.using.inputs import read_inputs


def predict(
    model: Model,
    inputs: Sequence[Path],
    files: Sequence[Import] = (),
    workers: int | None = None,
    reports: Path | None = None,
    thumbnails: bool = True,
) -> str:
    """The answers as CSV. A page for each case replaces those in the folder `reports`, if one is named."""
    read = read_inputs(model, inputs, files, workers)
    families, learned = model.families(read.values), model.learned
    annotations, cautions = learned.annotate(families), learned.cautions(families)
    if doubtful := [name for name, caution in zip(read.ids, cautions, strict=True) if caution]:
        log.warning(f"See the column {CAUTION} for {some(doubtful, 3)}.")
    if reports:
        large, _ = slices(read.ids, read.cases if thumbnails else (), workers)
        cases = Cases(read.ids, large, None, cautions)
        pictures = model.pictures if thumbnails else [""] * len(model.pictures)
        references = Cases(model.reference_ids, pictures, learned.answers)
        with writing(reports, True, PAGES_MARKERS) as draft:
            write_reports(draft, model.describe(), cases, annotations, references)
    return format_answers(read.ids, learned.questions, annotations.answers, annotations.confidence, cautions)
