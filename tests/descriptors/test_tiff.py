"""TIFF pages of many layouts, against the picture that they were made from."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from descriptors.loading import has_more_pages, load_image
from tests.descriptors.test_loading import GREY, RGB, assert_refused, rgb

ALPHA = GREY[::-1, :, None]
CMYK = np.dstack([~RGB, 0 * GREY])
UNSPECIFIED, PREMULTIPLIED, STRAIGHT = range(3)
NO_DATA, MAX_SAMPLE_VALUE, ORIENTATION = 42113, 281, 274


def on_white(colours):
    return 255 - (255 - colours) * (ALPHA / 255)


def premultiplied(colours):
    return np.dstack([np.round(np.atleast_3d(colours) * (ALPHA / 255)).astype(np.uint8), ALPHA])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "image.tif"


@pytest.fixture
def reload(path, capfd):
    def save_and_load(samples, **options):
        tifffile.imwrite(path, samples, **options)
        return load_image(path).astype(int)

    yield save_and_load
    assert not capfd.readouterr().err  # No library may make remarks of its own.


def overwrite(path, **tags):
    with tifffile.TiffFile(path, mode="r+") as file:
        for name, value in tags.items():
            file.pages.first.tags[name].overwrite(value)


LAYOUTS = {
    "grey, alpha": (np.dstack([GREY, ALPHA]), "minisblack", [STRAIGHT], on_white(rgb(GREY))),
    "inverted, alpha": (np.dstack([~GREY, ALPHA]), "miniswhite", [STRAIGHT], on_white(rgb(GREY))),
    "grey, premultiplied": (premultiplied(GREY), "minisblack", [PREMULTIPLIED], on_white(rgb(GREY))),
    "rgb": (RGB, "rgb", None, RGB),
    "rgb, premultiplied": (premultiplied(RGB), "rgb", [PREMULTIPLIED], on_white(RGB)),
    "rgb, band": (np.dstack([RGB, GREY]), "rgb", [UNSPECIFIED], RGB),
    "rgb, four bands": (np.dstack([RGB, *[GREY] * 4]), "rgb", [UNSPECIFIED] * 4, RGB),
    "rgb, band, alpha": (np.dstack([RGB, GREY, ALPHA]), "rgb", [UNSPECIFIED, STRAIGHT], on_white(RGB)),
    "cmyk": (CMYK, "separated", None, RGB),
    "cmyk, alpha": (np.dstack([CMYK, ALPHA]), "separated", [STRAIGHT], on_white(RGB)),
}


@pytest.mark.parametrize("planar", ["contig", "separate"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_sample_layouts(reload, layout, planar):
    samples, photometric, extras, expected = LAYOUTS[layout]
    samples = np.moveaxis(samples, 2, 0) if planar == "separate" else samples
    common = {"photometric": photometric, "extrasamples": extras, "planarconfig": planar}
    for options in {}, {"compression": "lzw", "tile": (16, 16)}, {"bigtiff": True, "byteorder": ">"}:
        for widened in samples, samples * np.uint16(257):
            assert_allclose(reload(widened, **common, **options), expected, atol=1.5)


@pytest.mark.parametrize("compression", ["jpeg2000", "webp", "jpegxl", "png", "zstd", "lzma", "lerc"])
def test_compressions(reload, compression):
    assert_array_equal(reload(RGB, compression=compression), RGB)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("mode", "photometric"), [("YCbCr", "ycbcr"), ("LAB", "cielab")])
def test_other_colour_spaces(reload, mode, photometric, orientation):
    image = Image.fromarray(RGB).convert(mode)
    upright = np.asarray(image)
    stored = [upright, upright[:, ::-1], upright[::-1, ::-1], upright[::-1]]
    stored += [samples.transpose(1, 0, 2) for samples in stored]
    options = {"photometric": photometric, "extratags": [(ORIENTATION, "H", 1, orientation)]}
    for samples in stored[orientation - 1], stored[orientation - 1] * np.uint16(257):
        assert_allclose(reload(samples, **options), image.convert("RGB"), atol=2)


@pytest.mark.parametrize("compression", ["tiff_ccitt", "group3", "group4"])
def test_faxes(path, compression):
    Image.fromarray(GREY > 99).save(path, compression=compression)
    assert_array_equal(load_image(path), rgb(255 * (GREY > 99)))


def test_palettes(reload):
    colours = np.random.default_rng(0).integers(256, size=(3, 2**16), dtype=np.uint16)
    for factor in 257, 1:  # Old programs wrote 8-bit entries.
        assert_array_equal(reload(GREY, colormap=colours[:, :256] * factor), colours.T[GREY])
    deep = GREY * np.uint16(200)
    assert_array_equal(reload(deep, colormap=colours * 257), colours.T[deep])


@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
def test_one_bit_in_a_big_endian_bigtiff(reload, photometric):
    bits = (GREY > 99) ^ (photometric == "miniswhite")
    assert_array_equal(
        reload(bits, photometric=photometric, bigtiff=True, byteorder=">"), rgb(255 * (GREY > 99))
    )


@pytest.mark.parametrize("bits", [10, 12, 14])
@pytest.mark.parametrize("image", [RGB, GREY], ids=["colour", "grey"])
def test_a_dark_picture_keeps_its_declared_depth(reload, image, bits):
    samples = np.round(image // 20 / 255 * (2**bits - 1)).astype(np.uint16)
    expected = np.broadcast_to(np.atleast_3d(image // 20), RGB.shape)
    assert_array_equal(reload(samples, extratags=[(MAX_SAMPLE_VALUE, "H", 1, 2**bits - 1)]), expected)
    assert_array_equal(reload(samples, ome=True, metadata={"SignificantBits": bits}), expected)


def test_samples_packed_in_12_bits(path):
    first, second = (np.round(GREY // 20 / 255 * 4095).astype(int)[:, start:42:2] for start in (0, 1))
    packed = np.dstack([first >> 4, (first << 4) | (second >> 8), second]).astype(np.uint8)
    tifffile.imwrite(path, packed.reshape(len(GREY), -1), metadata=None)
    overwrite(path, ImageWidth=42, BitsPerSample=12)
    assert_array_equal(load_image(path), rgb(GREY[:, :42] // 20))


@pytest.mark.parametrize("stated", [255, 3000])
def test_a_maximum_that_is_no_depth_changes_nothing(reload, stated):
    samples = GREY * np.uint16(11)
    assert_array_equal(reload(samples, extratags=[(MAX_SAMPLE_VALUE, "H", 1, stated)]), reload(samples))


@pytest.mark.parametrize(
    ("kind", "mark", "text"),
    [
        ("f4", -9999, "-9999"),
        ("f4", np.finfo("f4").min, "-3.40282e+38"),
        ("f4", np.finfo("f4").min, None),
        ("f4", -99.9, "-99.9"),
        ("f4", np.nan, "nan"),
        ("f8", np.finfo("f8").min, "-1.79769e+308"),
        ("i2", -32768, "-32768"),
        ("i4", 2**31 - 1, "2147483647"),
        ("u2", 65535, "65535"),
    ],
)
@pytest.mark.parametrize("image", [RGB, GREY], ids=["colour", "grey"])
def test_no_data_is_black_and_takes_no_contrast(reload, image, kind, mark, text):
    samples = (100 + 2.5 * image).astype(kind)
    options = {"photometric": "rgb" if image is RGB else "minisblack"}
    expected = reload(samples, **options)
    samples[3, 3], expected[3, 3] = mark, 0
    tags = [(NO_DATA, "s", 0, text)] if text else []
    assert_array_equal(reload(samples, extratags=tags, **options), expected)


def test_tiles_that_a_sparse_file_leaves_out_are_no_data(reload):
    tile = GREY[:16, :16] * np.int16(3) - 500
    options = {"shape": (16, 32), "dtype": "i2", "tile": (16, 16), "extratags": [(NO_DATA, "s", 0, "-9999")]}
    assert_array_equal(reload(iter([tile, None]), **options), rgb(np.pad(GREY[:16, :16], ((0, 0), (0, 16)))))


def test_a_mask_is_no_page(path):
    with tifffile.TiffWriter(path) as file:
        file.write(RGB)
        file.write(GREY > 0, photometric="mask", subfiletype=4)
    assert not has_more_pages(path)


@pytest.mark.parametrize(
    ("samples", "tags", "feature"),
    [
        (GREY, {"Compression": 34661}, "JBIG"),
        (GREY, {"Compression": 60123}, "60123"),
        (GREY, {"PhotometricInterpretation": 32803}, "CFA"),
        (RGB, {"PhotometricInterpretation": 5}, "inks"),
        (GREY * 1j, {}, "COMPLEX"),
    ],
)
def test_what_is_not_supported_is_named(path, samples, tags, feature):
    tifffile.imwrite(path, samples)
    overwrite(path, **tags)
    assert_refused(path, f"{feature}.* is not supported")


@pytest.mark.parametrize("compression", [None, "jpeg", "jpeg2000", "zstd"])
def test_a_file_that_is_cut_short_is_refused(path, compression):
    tifffile.imwrite(path, RGB, compression=compression, bigtiff=True, byteorder=">")
    path.write_bytes(path.read_bytes()[:-100])
    assert_refused(path, "damaged")
