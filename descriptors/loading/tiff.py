"""TIFF: which page is the picture, and the kinds of samples that Pillow cuts short or does not know."""

import logging
from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC, SAMPLEFORMAT, TiffFile, TiffPage

from descriptors.loading.picture import Picture, Unreadable
from descriptors.loading.raster import open_raster
from descriptors.loading.samples import from_samples

_MODES: dict[int, str] = {
    PHOTOMETRIC.MINISBLACK: "L",
    PHOTOMETRIC.MINISWHITE: "L",
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.SEPARATED: "CMYK",
}
_ALPHAS: dict[int, str] = {EXTRASAMPLE.UNASSALPHA: "A", EXTRASAMPLE.ASSOCALPHA: "a"}
_MAX_BYTES = 1 << 31  # Of a page's samples, which the limit on pixels does not bound.
_MAX_THUMBNAILS = 100

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # Its remarks on odd tags name no file.


def open_tiff(file: BinaryIO) -> Picture:
    tiff = TiffFile(file)
    pages = _pages(tiff)
    number, page = next(pages, (0, tiff.pages.first))
    mode = _MODES.get(page.photometric, "")
    if mode in ("L", "RGB") and page.extrasamples:
        mode += _ALPHAS.get(page.extrasamples[0], "")
    more_channels = page.imagedepth > 1 or (mode == "L" and page.samplesperpixel > 1)

    def read() -> np.ndarray:
        if mode and (page.bitspersample > 8 or page.sampleformat != SAMPLEFORMAT.UINT or more_channels):
            return _read_samples(page, mode)
        return open_raster(file, number).read()

    def has_more() -> bool:
        # ImageJ writes a large stack as one page, and counts the rest in its description.
        return more_channels or any(pages) or (tiff.imagej_metadata or {}).get("images", 1) > 1

    return Picture(page.imagewidth, page.imagelength, read, has_more)


def _pages(tiff: TiffFile) -> Iterator[tuple[int, TiffPage]]:
    """Thumbnails and the lower levels of a pyramid are not pages."""
    for number, page in enumerate(islice(tiff.pages, _MAX_THUMBNAILS)):
        if isinstance(page, TiffPage) and not page.is_reduced:
            yield number, page


def _read_samples(page: TiffPage, mode: str) -> np.ndarray:
    if page.nbytes > _MAX_BYTES:
        raise Unreadable(f"its samples take over {_MAX_BYTES >> 30} GiB", "Shrink it or leave it out.")
    if not all(page.databytecounts):  # tifffile would fill the gaps with black.
        raise ValueError("a part has no data")
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # Channels are on the first axis or the last.
    samples = np.moveaxis(planes[..., 0], 0, 2) if len(planes) > 1 else planes[0]
    orientation = int(page.tags.valueof("Orientation", 1))
    inverted = page.photometric == PHOTOMETRIC.MINISWHITE
    return from_samples(samples[..., : len(mode)], mode, orientation, inverted)
