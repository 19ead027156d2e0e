"""Zernike moments (Teague, 1980; Khotanzad and Hong, 1990).

Each Zernike function is a polynomial in x and y, so its moment is a fixed mix of geometric moments.
"""

from functools import cache
from math import comb

import numpy as np

from descriptors.contract import Descriptor
from descriptors.image.moments import moments, offsets
from descriptors.image.planes import luma
from descriptors.image.resizing import SIDE, resized

_DEGREE = 8
_ORDERS = [(n, m) for n in range(_DEGREE + 1) for m in range(n % 2, n + 1, 2)]


def extract(image: np.ndarray) -> np.ndarray:
    """|Aₙₘ| by n and m, of the disc about the centroid with its intensities scaled to sum 1."""
    plane = resized(luma(image))
    y, x = (offset / (SIDE / 2) for offset in offsets(plane))
    # The slack keeps a pixel exactly on the rim from falling either way with the centroid's rounding.
    geometric = moments(plane * (x**2 <= 1 + 1e-12 - y[:, None] ** 2), y, x, _DEGREE)
    mixed = (_polynomials() * geometric).sum(axis=(1, 2))
    return (np.abs(mixed) / (geometric[0, 0] or 1)).astype(np.float32)


@cache
def _polynomials() -> np.ndarray:
    """For each order, the coefficients of y^p · x^q in (n + 1)/π · Rₙₘ(r) · exp(imθ)."""
    out = np.zeros((len(_ORDERS), _DEGREE + 1, _DEGREE + 1), complex)
    for i, (n, m) in enumerate(_ORDERS):
        for s in range((n - m) // 2 + 1):
            degree, b = n - 2 * s, (n - m) // 2 - s
            weight = (-1) ** s * comb(n - s, s) * comb(degree, b) * (n + 1) / np.pi
            # r^degree · exp(imθ) = (x + iy)^(b + m) · (x − iy)^b.
            p = np.arange(degree + 1)
            out[i, p, degree - p] = weight * np.poly([-1j] * (b + m) + [1j] * b)
    return out


DESCRIPTOR = Descriptor("zernike", extract, len(_ORDERS), metric="l2")
