"""Moment invariants (Hu, 1962)."""

import numpy as np

from descriptors.contract import Descriptor
from descriptors.image.moments import moments, offsets
from descriptors.image.planes import luma

_EXPONENTS = 1 + np.add.outer(range(4), range(4)) / 2


def extract(image: np.ndarray) -> np.ndarray:
    """The invariants of Y/255."""
    plane = luma(image).astype(np.float32)
    return invariants(moments(plane, *offsets(plane), 3) / 255)


def invariants(central: np.ndarray) -> np.ndarray:
    """From central moments, the seven invariants φ as sign(φ) · log₁₀(1 + 10¹² |φ|)."""
    n = central / (central[0, 0] or 1) ** _EXPONENTS
    # As complex moments, which a rotation only turns: the invariants are products whose turns cancel.
    c20 = complex(n[2, 0] - n[0, 2], 2 * n[1, 1])
    c30 = complex(n[3, 0] - 3 * n[1, 2], 3 * n[2, 1] - n[0, 3])
    c21 = complex(n[3, 0] + n[1, 2], n[2, 1] + n[0, 3])
    second, third = c20 * c21.conjugate() ** 2, c30 * c21.conjugate() ** 3
    phi = [
        n[2, 0] + n[0, 2],
        abs(c20) ** 2,
        abs(c30) ** 2,
        abs(c21) ** 2,
        third.real,
        second.real,
        third.imag,
    ]
    return (np.sign(phi) * np.log10(1 + 1e12 * np.abs(phi))).astype(np.float32)


DESCRIPTOR = Descriptor("hu", extract, 7)
