"""Statistical analysis of structural information (Çarkacıoğlu and Yarman-Vural, 2003).

A window's autocorrelation needs only sums of V and of lagged products of V. These are accumulated along
the direction, so that any of them is a difference of two entries. All of them fit int32, so they are exact.
"""

import numpy as np

from descriptors.contract import Descriptor
from descriptors.image.planes import value
from descriptors.jit import empty, inner, jit, zeros

_FIRSTS = (0, 2, 5, 8)  # Where the entries of sides 3, 5 and 7 start and end: they have 2, 3 and 3 lags.
_N_WINDOWS = _FIRSTS[-1]
_REACH = 3  # Half the largest side, and the largest lag.
_MARGIN = 2 * _REACH + 2  # Room for a slanted window, the entry before it, and lags past its end.
_STRIP = 32  # Rows at a time, so that the totals stay in the cache.


def extract(image: np.ndarray) -> np.ndarray:
    """The mean autocorrelation by window side, lag and direction, then the deviations, all standardised."""
    v = value(image)
    padded = np.pad(v, _MARGIN, mode="edge")
    # Along the rows is down the columns of the transpose.
    views = (np.ascontiguousarray(padded.T), 0), (padded, 1), (padded, 0), (padded, -1)
    means, squares = np.stack([_sums(*view) for view in views], axis=-1) / v.size
    vector = np.concatenate([means, np.sqrt(np.maximum(squares - means**2, 0))]).ravel()
    return ((vector - vector.mean()) / (vector.std() or 1)).astype(np.float32)


@jit
def _sums(padded: np.ndarray, slant: int) -> np.ndarray:
    """Σρ and Σρ² over the image for each side and lag, in the direction (1, slant)."""
    stride = padded.shape[1]
    height, width, step = len(padded) - 2 * _MARGIN, stride - 2 * _MARGIN, stride + slant
    along = zeros((_REACH + 2, (_STRIP + 2 * _REACH + 2) * stride), np.int32)
    totals = zeros(along.shape, np.int32)
    sums = zeros((2, _N_WINDOWS, width), np.float64)  # By column, which vectorises without fastmath.
    window, scale = empty(width, np.int32), empty(width, np.float32)

    for top in range(0, height, _STRIP):
        rows = min(_STRIP, height - top)
        size = (rows + 2 * _REACH + 1) * stride
        _accumulate(padded.ravel()[(top + _MARGIN - _REACH - 1) * stride :], step, size, along)
        for half in range(1, _REACH + 1):
            side, first = 2 * half + 1, _FIRSTS[half - 1]
            _widen(along, half, size, totals)
            for y in range(rows):
                before = (y + _REACH + 1) * stride + _MARGIN - (half + 1) * step
                _window(totals, before, step, side, window, scale)
                for n in range(first, _FIRSTS[half]):
                    lag = n - first + 1
                    _correlate(totals, before, step, side, lag, window, scale, sums[0, n], sums[1, n])

    out = zeros((2, _N_WINDOWS), np.float64)
    for x in range(width):
        for n in range(_N_WINDOWS):
            out[0, n] += sums[0, n, x]
            out[1, n] += sums[1, n, x]
    return out


@inner
def _accumulate(v: np.ndarray, step: int, size: int, along: np.ndarray) -> None:
    """Running totals in steps: of V(q) V(q + lag · step) for each lag from 0, and lastly of V."""
    for lag in range(len(along)):
        for start in range(0, size, step):
            here, there = v[start:], v[start + min(lag, _REACH) * step :]
            out, previous = along[lag, start:], along[lag, max(start - step, 0) :]
            for i in range(min(step, size - start)):
                term = here[i] * there[i] if lag <= _REACH else here[i]
                out[i] = term + previous[i] if start else term


@inner
def _widen(along: np.ndarray, half: int, size: int, totals: np.ndarray) -> None:
    """Make `totals` the sums of `along` over 2 · half + 1 columns, from those over two fewer."""
    for k in range(len(along)):
        left, centre, right, out = along[k], along[k, half:], along[k, 2 * half :], totals[k, half:]
        for i in range(size - 2 * half):
            out[i] = left[i] + right[i] + (centre[i] if half == 1 else out[i])


@inner
def _window(
    totals: np.ndarray, before: int, step: int, side: int, window: np.ndarray, scale: np.ndarray
) -> None:
    """For a row of windows: ΣV, and 1 / (side³ Σz²), where z is V less the window's mean."""
    last = before + side * step
    v0, v1, q0, q1 = totals[-1, before:], totals[-1, last:], totals[0, before:], totals[0, last:]
    for x in range(len(window)):
        total = np.int32(v1[x] - v0[x])
        spread = np.int32(side * (side * side * (q1[x] - q0[x]) - total * total))
        window[x], scale[x] = total, np.float32(1) / np.float32(max(spread, np.int32(1)))


@inner
def _correlate(
    totals: np.ndarray,
    before: int,
    step: int,
    side: int,
    lag: int,
    window: np.ndarray,
    scale: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Add ρ and ρ² for a row of windows."""
    early, late = before + lag * step, before + (side - lag) * step
    v0, v1, p0, p1 = totals[-1, early:], totals[-1, late:], totals[lag, before:], totals[lag, late:]
    for x in range(len(window)):
        ends = window[x] + v1[x] - v0[x]  # ΣV over the first pixels of the pairs, and over the second.
        products = side * side * side * (p1[x] - p0[x])
        covariance = np.int32(products + window[x] * ((side - lag) * window[x] - side * ends))
        rho = np.float64(np.float32(covariance) * scale[x])
        sums[x] += rho
        squares[x] += rho * rho


DESCRIPTOR = Descriptor("sasi", extract, 2 * 4 * _N_WINDOWS, metric="tanimoto")
