"""Homogeneous texture: a bank of Gabor filters (Manjunath and Ma, 1996)."""

from functools import cache, lru_cache

import numpy as np
from scipy import fft

from descriptors.contract import Descriptor
from descriptors.image.planes import luma
from descriptors.jit import jit

_N_SCALES, _N_ANGLES = 4, 6
_CACHED_AREA = 384 * 384  # The working size with its widest margins.
BAND = 1.5


def extract(image: np.ndarray) -> np.ndarray:
    """The mean modulus of each filter's response, by scale and angle, then the deviations."""
    plane = luma(image)
    centred = (plane - plane.mean()).astype(np.float32)
    moments = [moment for scale in range(_N_SCALES) for moment in _scale_moments(centred, scale)]
    return np.array(moments, np.float32).T.ravel()


def _scale_moments(plane: np.ndarray, scale: int) -> list[tuple[float, float]]:
    height, width = plane.shape
    margin = max(max(kernel.shape) for kernel in _kernels(scale)) // 2
    # Few, fast transform sizes, so that images of similar size share their filters.
    rows, columns = (16 * fft.next_fast_len(-(-(side + 2 * margin) // 16)) for side in plane.shape)
    padding = (margin, rows - height - margin), (margin, columns - width - margin)
    spectrum = fft.fft2(np.pad(plane, padding, mode="symmetric"))
    filters = _filters if rows * columns <= _CACHED_AREA else _filters.__wrapped__

    moments = []
    for band, gains in filters(scale, rows, columns):
        across = fft.ifft(_filtered(spectrum, band, gains), axis=1, overwrite_x=True)
        response = fft.ifft(across[:, margin : margin + width], rows, axis=0)
        moments.append(_modulus_moments(response[margin : margin + height]))
    return moments


@cache
def _kernels(scale: int) -> list[np.ndarray]:
    frequency = 0.4 / 2**scale
    along, across = 0.5622 / frequency, 0.7418 / frequency
    kernels = []
    for angle in np.arange(_N_ANGLES) * np.pi / _N_ANGLES:
        cos, sin = np.cos(angle), np.sin(angle)
        x_reach = np.ceil(4 * max(abs(along * cos), abs(across * sin)))
        y_reach = np.ceil(4 * max(abs(across * cos), abs(along * sin)))
        x, y = np.arange(-x_reach, x_reach + 1), np.arange(-y_reach, y_reach + 1)[:, None]
        u, v = x * cos + y * sin, y * cos - x * sin
        wave = np.exp(-((u / along) ** 2 + (v / across) ** 2) / 2 + 2j * np.pi * frequency * u)
        kernels.append(2**scale / (2 * np.pi * along * across) * wave)
    return kernels


@lru_cache(maxsize=96)
def _filters(scale: int, rows: int, columns: int) -> list[tuple[np.ndarray, np.ndarray]]:
    filters = []
    for n, kernel in enumerate(_kernels(scale)):
        placed = np.zeros((rows, columns), np.complex64)
        placed[: kernel.shape[0], : kernel.shape[1]] = kernel
        gains = fft.fft2(np.roll(placed, [-(side // 2) for side in kernel.shape], axis=(0, 1))).real
        f = 0.4 / 2**scale
        count = min(rows, int(2 * BAND * f * rows))
        band = (round(f * np.sin(n * np.pi / 6) * rows) - count // 2 + np.arange(count)) % rows
        filters.append((band, gains[band]))
    return filters


@jit
def _filtered(spectrum, band, gains):
    out = np.empty(gains.shape, np.complex64)
    for y in range(len(band)):
        row = spectrum[band[y]]
        for x in range(gains.shape[1]):
            out[y, x] = complex(row[x].real * gains[y, x], row[x].imag * gains[y, x])
    return out


@jit
def _modulus_moments(response: np.ndarray) -> tuple[float, float]:
    height, width = response.shape
    sums, squares = np.zeros(width), np.zeros(width)  # By column, which vectorises without fastmath.
    for y in range(height):
        for x in range(width):
            z = response[y, x]
            modulus = np.float64(np.sqrt(z.real * z.real + z.imag * z.imag))
            sums[x] += modulus
            squares[x] += modulus * modulus
    mean = sums.sum() / response.size
    return mean, np.sqrt(max(squares.sum() / response.size - mean * mean, 0.0))


DESCRIPTOR = Descriptor("htd", extract, 2 * _N_SCALES * _N_ANGLES)
