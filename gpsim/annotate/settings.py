"""The one settings object of annotation, behind YAML files, `--set` and the estimators."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from gpsim.annotate.registry import METHODS
from gpsim.core.config import Lower, build, read_assignments, read_yaml, separated

FOLDS = 10

if TYPE_CHECKING:  # A type checker cannot read the choices from the registry.
    MethodName = str
else:
    MethodName = Literal[*METHODS]


class AnnotationSettings(BaseModel):
    """Holds every choice that changes an annotator. docs/annotation.md describes them."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    method: Annotated[MethodName, Lower] = "auto"
    feature_set: int | None = Field(None, ge=1, le=2)
    descriptors: Annotated[tuple[str, ...] | None, BeforeValidator(separated)] = Field(None, min_length=1)
    k: int = Field(10, ge=1)
    max_features: int = Field(20, ge=1)
    cost: float = Field(1.0, gt=0, le=1e6)
    scale: float = Field(1.0, ge=1e-6, le=1e6)
    gamma: float | None = Field(None, gt=0, le=1e6)
    population: int = Field(100, ge=2, le=100_000)
    generations: int = Field(20, ge=1, le=100_000)
    parsimony: float = Field(0.001, ge=0, le=1)
    split: str = "split"
    split_seed: int = Field(0, ge=0)
    seed: int = Field(0, ge=0)


def make_settings(changes: Mapping[str, Any]) -> AnnotationSettings:
    """Return the defaults with these changes, or refuse the first that is wrong."""
    return build(AnnotationSettings, changes, "setting")


def read_settings(config: Path | None, assignments: Iterable[str]) -> AnnotationSettings:
    """Return the settings of a YAML file and of `KEY=VALUE` assignments, which win over the file."""
    return make_settings((read_yaml(config) if config else {}) | read_assignments(assignments))
