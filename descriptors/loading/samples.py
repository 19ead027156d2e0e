"""Samples of more than 8 bits, brought down to 8."""

from collections.abc import Iterable

import numpy as np
from PIL import Image

from descriptors.loading.picture import shrink, strip_rows


def from_samples(samples: np.ndarray, mode: str, orientation: int = 1, inverted: bool = False) -> np.ndarray:
    """The working image for an array with the channels of this Pillow mode. `inverted` makes 0 white."""
    strips, colours = split(np.atleast_3d(samples)), len(mode.rstrip("Aa"))
    black, white = _sample_range(strip[..., :colours] for strip in strips)
    lows, highs = ([level] * colours for level in ((white, black) if inverted else (black, white)))
    if len(mode) > colours:
        lows.append(0)
        highs.append(_opaque([strip[..., colours] for strip in strips], white))
    low, span = np.array(lows), np.subtract(highs, lows)
    images = (to_image((strip - low) / span, mode) for strip in strips)
    return shrink(images, (samples.shape[1], samples.shape[0]), orientation)


def split(samples: np.ndarray) -> list[np.ndarray]:
    return [samples[rows] for rows in strip_rows(samples.shape[1], samples.shape[0])]


def to_image(shares: np.ndarray, mode: str) -> Image.Image:
    """From 0 for black to 1 for white. NaN is black."""
    levels = np.nan_to_num(255 * shares.clip(0, 1)).round().astype(np.uint8)
    return Image.frombytes(mode, (levels.shape[1], levels.shape[0]), levels.tobytes())


def extent(strips: Iterable[np.ndarray]) -> tuple[float, float]:
    """The least and the greatest finite value, kept apart so that their difference can divide."""
    low, high = np.inf, -np.inf
    for samples in strips:
        if (finite := samples[np.isfinite(samples)]).size:
            low, high = min(low, float(finite.min())), max(high, float(finite.max()))
    if low > high:
        return 0, 1
    return low, high if high > low else low + max(1, abs(low))


def _sample_range(strips: Iterable[np.ndarray]) -> tuple[float, float]:
    """The values that stand for black and white. Files seldom say how many of their bits they use."""
    ends, whole, widened = list[float](), True, True
    for samples in strips:
        if (finite := samples[np.isfinite(samples)].astype(np.float64)).size:
            ends += [finite.min(), finite.max()]
            whole = whole and bool((finite == finite.round()).all())
            widened = widened and not (finite % 257).any()  # 8 bits become 16 by a factor of 257.
    low, high = min(ends, default=0), max(ends, default=0)
    if low >= 0 and high <= 1:
        return 0, 1
    if low >= 0 and high < 2**16 and whole:
        bits = 16 if widened else next(bits for bits in (8, 10, 12, 14, 16) if high < 2**bits)
        return 0, 2**bits - 1
    return extent([np.array(ends)])


def _opaque(alphas: list[np.ndarray], white: float) -> float:
    """Beside 12-bit colours, opaque is written as 4,095 by some programs and as 65,535 or 255 by others."""
    _, own = _sample_range(alphas)
    return own if any((strip == own).any() for strip in alphas) else max(own, white)
