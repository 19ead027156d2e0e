"""Descriptors and sets of descriptors, by name."""

from collections.abc import Iterable

from descriptors import InputError
from descriptors.contract import Descriptor
from descriptors.image import (
    acc,
    bic,
    ccv,
    cld,
    ehd,
    eoac,
    fourier,
    gch,
    hog,
    htd,
    hu,
    jac,
    las,
    lbp,
    qcch,
    sasi,
    tamura,
    unser,
    zernike,
)

DESCRIPTORS: dict[str, Descriptor] = {
    module.DESCRIPTOR.name: module.DESCRIPTOR
    for module in (
        *(gch, bic, ccv, acc, jac, las, qcch, htd, eoac),
        *(sasi, unser, lbp, hog, ehd, cld, tamura, hu, zernike, fourier),
    )
}

_PAPER = ("gch", "bic", "ccv", "acc", "jac", "las", "qcch", "htd", "eoac")
SETS: dict[str, tuple[str, ...]] = {"paper": _PAPER, "default": _PAPER}


def resolve(names: Iterable[str]) -> list[Descriptor]:
    """The named descriptors and the members of the named sets, each once, in order of first mention."""
    chosen: list[str] = []
    for text in names:
        name = text.strip().lower()
        if name not in SETS and name not in DESCRIPTORS:
            raise InputError(
                f"Unknown descriptor {text!r}. Choose from {', '.join(DESCRIPTORS)}, "
                f"or a set: {', '.join(SETS)}."
            )
        chosen += SETS.get(name, [name])
    return [DESCRIPTORS[name] for name in dict.fromkeys(chosen)]
