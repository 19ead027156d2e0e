"""Homogeneous texture: a bank of Gabor filters (Manjunath and Ma, 1996).

The filters are applied by FFT. Each passes only a band of the spectrum's rows, so only those are
transformed back. The band is also moved to the top, which changes the phase of the response but not
its modulus.
"""

from functools import cache, lru_cache

import numpy as np
from scipy import fft

from descriptors.contract import Descriptor
from descriptors.image.planes import luma
from descriptors.jit import jit, zeros

FREQUENCIES = (0.4, 0.2, 0.1, 0.05)  # Cycles per pixel.
_ANGLES = tuple(np.radians(range(0, 180, 30)))
_BAND = 3  # Times the frequency: over five deviations either side, leaving out about 1e-4 of the response.
_CACHED_AREA = 384 * 384  # The working size with its widest margins.


def extract(image: np.ndarray) -> np.ndarray:
    """The mean modulus of each filter's response, by frequency and angle, then the deviations."""
    plane = luma(image)
    centred = (plane - plane.mean()).astype(np.float32)
    moments = [pair for frequency in FREQUENCIES for pair in _moments(centred, frequency)]
    return np.array(moments, np.float32).T.ravel()


def _moments(plane: np.ndarray, frequency: float) -> list[tuple[float, float]]:
    height, width = plane.shape
    margin = max(max(_kernel(frequency, angle).shape) for angle in _ANGLES) // 2
    # Few, fast transform sizes, so that images of similar size share their filters.
    rows, columns = (16 * fft.next_fast_len(-(-(side + 2 * margin) // 16)) for side in plane.shape)
    padding = (margin, rows - height - margin), (margin, columns - width - margin)
    spectrum = fft.fft2(np.pad(plane, padding, mode="symmetric"), norm="forward")
    filters = _filters if rows * columns <= _CACHED_AREA else _filters.__wrapped__

    work = np.empty_like(spectrum)
    moments = []
    for band, gains in filters(frequency, rows, columns):
        _apply(spectrum, band, gains, work)
        _invert(work[: len(band)], axis=1)
        _invert(work[:, margin : margin + width], axis=0)
        moments.append(_modulus_moments(work[margin : margin + height], margin, width))
    return moments


def _invert(part: np.ndarray, axis: int) -> None:
    """An inverse FFT in place."""
    result = fft.ifft(part, axis=axis, norm="forward", overwrite_x=True)
    if not np.may_share_memory(result, part):  # SciPy does work in place, but does not promise to.
        part[...] = result


@cache
def _kernel(frequency: float, angle: float) -> np.ndarray:
    """A Gabor kernel, cut at four deviations, whose gain doubles with each lower octave."""
    along, across = 0.5622 / frequency, 0.7418 / frequency
    cos, sin = np.cos(angle), np.sin(angle)
    x_reach = np.ceil(4 * max(abs(along * cos), abs(across * sin)))
    y_reach = np.ceil(4 * max(abs(across * cos), abs(along * sin)))
    x, y = np.arange(-x_reach, x_reach + 1), np.arange(-y_reach, y_reach + 1)[:, None]
    u, v = x * cos + y * sin, y * cos - x * sin
    wave = np.exp(-((u / along) ** 2 + (v / across) ** 2) / 2 + 2j * np.pi * frequency * u)
    return FREQUENCIES[0] / frequency * wave / (2 * np.pi * along * across)


@lru_cache(maxsize=128)  # At most 2 MB each.
def _filters(frequency: float, rows: int, columns: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each angle, the rows of the spectrum that its filter passes, and its gains on them."""
    count = min(rows, int(_BAND * frequency * rows))
    filters = []
    for angle in _ANGLES:
        kernel = _kernel(frequency, angle)
        centred = np.zeros((rows, columns), np.complex64)
        centred[np.ix_(*(np.arange(side) - side // 2 for side in kernel.shape))] = kernel
        band = (round(frequency * np.sin(angle) * rows) - count // 2 + np.arange(count)) % rows
        filters.append((band, fft.fft2(centred).real[band]))  # Real, as the kernel is Hermitian.
    return filters


@jit
def _apply(spectrum: np.ndarray, band: np.ndarray, gains: np.ndarray, out: np.ndarray) -> None:
    for y in range(len(band)):
        row = spectrum[band[y]]
        for x in range(len(row)):
            out[y, x] = complex(row[x].real * gains[y, x], row[x].imag * gains[y, x])
    for y in range(len(band), len(out)):
        out[y] = 0


@jit
def _modulus_moments(response: np.ndarray, left: int, width: int) -> tuple[float, float]:
    # By column, which vectorises without fastmath.
    sums, squares = zeros(width, np.float64), zeros(width, np.float64)
    for y in range(len(response)):
        row = response[y, left:]
        for x in range(width):
            modulus = np.float64(np.sqrt(row[x].real * row[x].real + row[x].imag * row[x].imag))
            sums[x] += modulus
            squares[x] += modulus * modulus
    count, total, square = len(response) * width, 0.0, 0.0
    for x in range(width):
        total, square = total + sums[x], square + squares[x]
    mean = total / count
    return mean, np.sqrt(max(square / count - mean * mean, 0.0))


DESCRIPTOR = Descriptor("htd", extract, 2 * len(FREQUENCIES) * len(_ANGLES))
