"""The nine descriptors in plain NumPy, SciPy and scikit-image, straight from their definitions.

They share no code with the package. The tests compare values with them, the benchmark speed.
"""

from functools import cache

import numpy as np
from scipy import ndimage, signal
from skimage.color import rgb2hsv
from skimage.filters import gabor_kernel
from skimage.measure import label

DIRECTIONS = [(0, 1), (1, 1), (1, 0), (1, -1)]
DISTANCES = [1, 3, 5, 7]


def luma(image):
    return image.astype(np.int32) @ np.array([299, 587, 114], np.int32) // 1000


def value(image):
    return np.maximum(np.maximum(image[..., 0], image[..., 1]), image[..., 2]).astype(np.int16)


def colour(image):
    return image[..., 0] // 64 + 4 * (image[..., 1] // 64) + 16 * (image[..., 2] // 64)


def log_code(x):
    return np.where(x > 0, np.ceil(np.log2(np.maximum(x, 1))) + 1, 0)


def normalised(counts):
    return counts / max(counts.sum(), 1)


def inner(plane, frame, dy=0, dx=0):
    """The plane without its frame, seen at an offset."""
    height, width = (max(side - 2 * frame, 0) for side in plane.shape)
    return plane[frame + dy : frame + dy + height, frame + dx : frame + dx + width]


def ring(d):
    return [(dy, dx) for dy in range(-d, d + 1) for dx in range(-d, d + 1) if max(abs(dy), abs(dx)) == d]


def axes(d):
    return [(0, d), (0, -d), (d, 0), (-d, 0)]


def equal_pairs(labels, n_labels, offsets):
    """Ordered pairs by label and distance. Negative labels are left out."""
    labels = labels.astype(np.int16)
    padded = np.pad(labels, 7, constant_values=-1)
    valid = labels >= 0
    counts = []
    for d in DISTANCES:
        matches = np.zeros(labels.shape, np.uint8)
        for dy, dx in offsets(d):
            matches += inner(padded, 7, dy, dx) == labels
        counts.append(np.bincount(labels[valid], matches[valid], n_labels))
    return np.stack(counts, axis=1)


def gch(image):
    return normalised(np.bincount(colour(image).ravel(), minlength=64))


def bic(image):
    c = colour(image)
    interior = np.zeros(c.shape, bool)
    interior[1:-1, 1:-1] = np.all([inner(c, 1, dy, dx) == inner(c, 1) for dy, dx in axes(1)], axis=0)
    return log_code(255 * np.bincount(np.where(interior, c, 64 + c).ravel(), minlength=128) / c.size)


def ccv(image):
    c = colour(image)
    regions = label(c, connectivity=1, background=-1)
    coherent = (100 * np.bincount(regions.ravel()) >= c.size)[regions]
    return normalised(np.bincount((c + 64 * coherent).ravel(), minlength=128))


def acc(image):
    c = colour(image)
    return log_code(255 * equal_pairs(c, 64, axes).ravel() / (4 * c.size))


def jac_colour(image):
    # The small nudge keeps exact halves from falling either way by floating-point error.
    h, s, v = np.moveaxis(np.round(255 * rgb2hsv(image) + 1e-9).astype(int), -1, 0)
    return 8 * (h // 32) + 2 * (s // 64) + v // 128


def jac(image):
    v = value(image)
    right = np.abs(np.diff(v, axis=1, append=v[:, -1:]))
    down = np.abs(np.diff(v, axis=0, append=v[-1:]))
    gradient = 5 * np.maximum(right, down) // 256
    padded = np.pad(v.astype(np.float32), 2, constant_values=np.nan)
    window = [inner(padded, 2, dy, dx) for dy in range(-2, 3) for dx in range(-2, 3)]
    texturedness = sum(other > v + 20 for other in window) // 5
    rank = sum(other < v for other in window) // 5
    classes = 125 * jac_colour(image) + 25 * gradient + 5 * texturedness + rank
    pixels = np.bincount(classes.ravel(), minlength=8000)
    return (equal_pairs(classes, 8000, ring) / np.outer(np.maximum(pixels, 1), DISTANCES) / 8).ravel()


def las(image):
    v = value(image)
    code = 0
    for i, (dy, dx) in enumerate(DIRECTIONS):
        activity = np.abs(inner(v, 1, dy, dx) - inner(v, 1)) + np.abs(inner(v, 1, -dy, -dx) - inner(v, 1))
        code = code + 4**i * np.minimum(3, activity // 25)
    return normalised(np.bincount(code.ravel(), minlength=256))


def qcch(image):
    sums = ndimage.correlate(luma(image), np.ones((3, 3), int))
    change = sum(np.abs(inner(sums, 2, dy, dx) - inner(sums, 2, -dy, -dx)) for dy, dx in DIRECTIONS) / 36
    limits = [*range(1, 16), 15.5, *np.linspace(17.5, 35.5, 10), *np.linspace(40.5, 85.5, 10)]
    limits += [95.5, 105.5, 115.5]
    return normalised(np.bincount(np.searchsorted(limits, change.ravel()), minlength=40))


@cache
def gabor(m, n):
    f = 0.4 / 2**m
    return 2**m * gabor_kernel(f, np.radians(30 * n), sigma_x=0.5622 / f, sigma_y=0.7418 / f, n_stds=4)


def htd(image):
    y = luma(image)
    y = y - y.mean()
    means, deviations = [], []
    for m, n in np.ndindex(4, 6):
        kernel = gabor(m, n)
        padded = np.pad(y, [(side // 2, side // 2) for side in kernel.shape], mode="symmetric")
        modulus = np.abs(signal.fftconvolve(padded, kernel, mode="valid"))
        means.append(modulus.mean())
        deviations.append(modulus.std())
    return np.array(means + deviations)


def edge_bins(y):
    y = y.astype(float)
    gx, gy = ndimage.sobel(y, axis=1) / 4, ndimage.sobel(y, axis=0) / 4
    bins = np.round(np.degrees(np.arctan2(gy, gx)) / 5).astype(int) % 36
    return np.where(gx**2 + gy**2 > 25**2, bins, -1)


def eoac(image):
    return normalised(equal_pairs(edge_bins(luma(image)), 36, ring).ravel())


REFERENCES = {function.__name__: function for function in (gch, bic, ccv, acc, jac, las, qcch, htd, eoac)}
