import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from skimage import data, io

from descriptors import InputError
from descriptors.loading import has_more_pages, load_image
from descriptors.loading.raster import FORMATS

RGB = data.astronaut()[::16, ::12]
GREY = RGB[..., 1].copy()
GREY[0, :2] = 0, 255


def rgb(plane):
    return np.dstack([plane] * 3)


def png(width, height, depth, colour_type, rows, before=(), after=()):
    """A PNG file of a kind that Pillow does not write, with further chunks before and after its pixels."""
    header = struct.pack(">2I5B", width, height, depth, colour_type, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return chunks(b"IHDR" + header, *before, b"IDAT" + pixels, *after, b"IEND")


def chunks(*parts):
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in parts
    )


@pytest.fixture
def reload(tmp_path):
    def save_and_load(image, suffix=".png", **options):
        path = tmp_path / f"image{suffix}"
        (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)
        loaded = load_image(path)
        assert loaded.dtype == np.uint8
        return loaded.astype(int)

    return save_and_load


@pytest.mark.parametrize("suffix", [suffix for suffixes in FORMATS.values() for suffix in suffixes])
def test_every_suffix_loads(reload, suffix):
    assert np.abs(reload(RGB, suffix, quality=95) - RGB).mean() < 8


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((1, 1), (1, 1)), ((90, 256), (90, 256)), ((600, 300), (256, 128)), ((3, 5000), (1, 256))],
)
def test_shrinks_but_never_enlarges(reload, shape, expected):
    assert_array_equal(reload(np.full(shape, 90, np.uint8)), np.full((*expected, 3), 90))


def test_strips_leave_no_seams(reload):
    image = Image.fromarray(data.retina())
    assert_array_equal(reload(image, ".bmp"), image.resize((256, 256), Image.Resampling.LANCZOS))


def test_fifty_megapixels(reload):
    assert_array_equal(reload(Image.new("L", (8192, 6144), 90), ".jpg"), np.full((192, 256, 3), 90))


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pgm"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_deep_grey_loads_like_its_twin(reload, bits, suffix):
    deep = np.round(GREY / 255 * (2**bits - 1)).astype(np.uint16)
    assert_array_equal(reload(deep, suffix), rgb(GREY))


def test_a_dark_16_bit_twin_stays_dark(reload):
    assert_array_equal(reload(GREY // 20 * np.uint16(257)), rgb(GREY // 20))


@pytest.mark.parametrize("bits", [12, 16])
def test_deep_colour_loads_like_its_twin(tmp_path, bits):
    deep, path = np.round(RGB / 255 * (2**bits - 1)).astype(np.uint16), tmp_path / "image"
    path.write_bytes(png(deep.shape[1], deep.shape[0], 16, 2, deep.astype(">u2")))
    assert_array_equal(load_image(path), RGB)
    for options in {"byteorder": "<"}, {"byteorder": ">"}, {"compression": "zlib"}:
        tifffile.imwrite(path, deep, **options)
        assert_array_equal(load_image(path), RGB)


@pytest.mark.parametrize(("bits", "opaque"), [(12, 4095), (12, 65535), (12, 255), (16, 65535)])
@pytest.mark.parametrize("image", [RGB, GREY[..., None]], ids=["colour", "grey"])
def test_deep_samples_with_alpha_load_like_their_twin(tmp_path, reload, image, bits, opaque):
    alpha, path = GREY[::-1, :, None], tmp_path / "deep"
    twin = reload(np.dstack([image, alpha]))
    deep = np.dstack([image / 255 * (2**bits - 1), alpha / 255 * opaque]).round().astype(np.uint16)
    path.write_bytes(png(deep.shape[1], deep.shape[0], 16, 6 if image is RGB else 4, deep.astype(">u2")))
    assert_array_equal(load_image(path), twin)
    tifffile.imwrite(path, deep, photometric="rgb" if image is RGB else "minisblack", extrasamples=[2])
    assert_array_equal(load_image(path), twin)


def test_deep_tiff_layouts(tmp_path):
    deep, path = np.round(RGB / 255 * 4095).astype(np.uint16), tmp_path / "image.tif"
    for samples, options in [
        (np.moveaxis(deep, 2, 0), {"planarconfig": "separate"}),
        (deep, {"compression": "lzw", "tile": (16, 16), "bigtiff": True}),
        (RGB / 255, {}),
        (np.rot90(deep), {"extratags": [(274, "H", 1, 6)]}),
    ]:
        tifffile.imwrite(path, samples, photometric="rgb", **options)
        assert_array_equal(load_image(path), RGB)


@pytest.mark.parametrize("suffix", [".tif", ".gif", ".png", ".webp"])
def test_further_pages_are_noticed(tmp_path, reload, suffix):
    first = reload(GREY, suffix, lossless=True)
    assert not has_more_pages(tmp_path / f"image{suffix}")
    pages = {"save_all": True, "append_images": [Image.fromarray(~GREY)], "lossless": True}
    assert_array_equal(reload(GREY, suffix, **pages), first)
    assert has_more_pages(tmp_path / f"image{suffix}")


def test_a_thumbnail_is_no_page_but_a_channel_is(tmp_path):
    path = tmp_path / "image.tif"
    with tifffile.TiffWriter(path) as file:
        file.write(RGB[::4, ::4], subfiletype=1)
        file.write(RGB)
    assert_array_equal(load_image(path), RGB)
    assert not has_more_pages(path)
    tifffile.imwrite(path, np.dstack([GREY] + [~GREY] * 4), photometric="minisblack", planarconfig="contig")
    assert_array_equal(load_image(path), rgb(GREY))
    assert has_more_pages(path)
    tifffile.imwrite(path, np.stack([GREY, ~GREY]), imagej=True, truncate=True)
    assert has_more_pages(path)


def test_the_samples_that_scikit_image_installs():
    paths = [p for p in Path(data.__file__).parent.iterdir() if p.suffix in (".png", ".jpg", ".tif", ".gif")]
    assert len(paths) > 15
    for path in paths:
        theirs = io.imread(path)
        if has_more_pages(path):
            theirs = theirs[0]
        theirs = np.atleast_3d(theirs / (255 if theirs.dtype == np.uint8 else 1))
        if theirs.shape[2] == 4:
            theirs = 1 - (1 - theirs[..., :3]) * theirs[..., 3:]
        assert np.abs(load_image(path).mean(axis=(0, 1)) - 255 * theirs.mean(axis=(0, 1))).max() < 1, path


@pytest.mark.parametrize(
    ("samples", "options"),
    [
        (GREY / np.float32(255), {}),
        (GREY / np.float32(250), {}),
        (GREY.astype(np.float32), {}),
        (GREY * np.int16(8) - 1024, {}),
        (GREY * np.int32(100_000), {}),
        (GREY * np.uint16(257), {"byteorder": ">"}),
        (~GREY * np.uint16(257), {"photometric": "miniswhite"}),
    ],
)
def test_other_tiff_samples(tmp_path, samples, options):
    tifffile.imwrite(tmp_path / "image.tif", samples, **options)
    assert_array_equal(load_image(tmp_path / "image.tif"), rgb(GREY))


def test_floats_that_are_not_finite(reload):
    samples = np.float32([[np.nan, -np.inf, np.inf, 0.2]])
    assert_array_equal(reload(samples, ".tif"), rgb([[0, 0, 255, 51]]))
    assert not reload(samples[:, :1], ".tif").any()


def test_cmyk_palette_and_one_bit(reload):
    assert_array_equal(reload(Image.fromarray(RGB).convert("CMYK"), ".tif"), RGB)
    assert_allclose(reload(Image.fromarray(RGB).convert("CMYK"), ".jpg", quality=100), RGB, atol=4)
    palette = Image.fromarray(RGB).quantize(16)
    assert_array_equal(reload(palette), np.reshape(palette.getpalette(), (-1, 3))[np.asarray(palette)])
    assert_array_equal(reload(GREY > 99), rgb(255 * (GREY > 99)))


def test_transparency_is_laid_on_white(reload):
    alpha = GREY[::-1, :, None]
    for image in RGB, GREY[..., None]:
        expected = np.broadcast_to(255 - (255 - image) * (alpha / 255), RGB.shape)
        assert_allclose(reload(np.dstack([image, alpha])), expected, atol=1)
    for image in GREY, GREY * np.uint16(257), Image.fromarray(GREY).convert("P"):
        assert_array_equal(reload(image, transparency=0), rgb(np.where(GREY == 0, 255, GREY)))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientations_load_upright(reload, orientation, suffix):
    stored = [GREY, GREY[:, ::-1], GREY[::-1, ::-1], GREY[::-1]]
    stored += [plane.T for plane in stored]
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert_allclose(reload(stored[orientation - 1], suffix, exif=exif, quality=100), rgb(GREY), atol=4)


def test_damaged_exif_is_ignored(reload):
    assert_array_equal(reload(RGB, exif=b"Exif\0\0nonsense"), RGB)


def assert_refused(path, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        load_image(path)
    assert path.name in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_missing_files_and_folders_are_refused(tmp_path):
    assert_refused(tmp_path / "fígado.png", "no such file")
    assert_refused(tmp_path, "no such file")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "known format"),
        (b"<html>", "known format"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "known format"),
        (png(12_000, 12_000, 8, 0, []), "Shrink"),
        (png(90_000, 90_000, 8, 0, []), "Shrink"),
        (png(1, 9_000_000, 8, 0, []), "Shrink"),
    ],
    ids=["empty", "text", "postscript", "large", "huge", "long"],
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_other_files_are_refused(tmp_path, content, cause):
    (tmp_path / "image.png").write_bytes(content)
    assert_refused(tmp_path / "image.png", cause)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".gif", ".ppm", ".tif", ".webp", ".jp2"])
def test_truncated_files_are_refused(tmp_path, suffix):
    path = tmp_path / f"image{suffix}"
    Image.fromarray(RGB).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    assert_refused(path, "damaged")


def test_threads_change_nothing(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "image.png")
    with ThreadPoolExecutor(4) as pool:
        for image in pool.map(load_image, [tmp_path / "image.png"] * 20):
            assert_array_equal(image, RGB)


@pytest.fixture
def load(tmp_path):
    def write_and_load(content):
        (tmp_path / "image").write_bytes(content)
        return load_image(tmp_path / "image").astype(int)

    return write_and_load


def at_depth(image, white):
    return np.round(image / 255 * white).astype(np.uint16)


def as_rgb(image):
    return image if image.ndim == 3 else rgb(image)


DARK = pytest.mark.parametrize("dark", [RGB // 20, GREY // 20], ids=["colour", "grey"])


@DARK
@pytest.mark.parametrize("white", [1000, 1023, 4095, 16383])
def test_a_dark_pnm_keeps_its_declared_maximum(load, dark, white):
    samples, size = at_depth(dark, white), b" %d %d %d\n" % (dark.shape[1], dark.shape[0], white)
    binary, text = (b"P6", b"P3") if dark.ndim == 3 else (b"P5", b"P2")
    assert_array_equal(load(binary + size + samples.astype(">u2").tobytes()), as_rgb(dark))
    assert_array_equal(load(text + size + b" ".join(b"%d" % value for value in samples.flat)), as_rgb(dark))


@pytest.mark.parametrize("content", [b"P1 2 1 1 0", b"P4 2 1 \x80", b"P2 2 1 15 0 15", b"P5 2 1 15 \0\x0f"])
def test_shallow_pnm(load, content):
    assert_array_equal(load(content), rgb([[0, 255]]))


def test_12_bit_colours_in_a_16_bit_ppm(load):
    header = b"P6 %d %d 65535\n" % (RGB.shape[1], RGB.shape[0])
    assert_array_equal(load(header + at_depth(RGB, 4095).astype(">u2").tobytes()), RGB)


@DARK
@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_a_dark_png_keeps_its_significant_bits(load, dark, bits):
    samples = at_depth(dark + 0.25, 2**bits - 1)
    shifted, scaled = samples << (16 - bits), np.round(samples / (2**bits - 1) * 65535)
    significant = b"sBIT" + bytes([bits] * np.atleast_3d(dark).shape[2])
    for stored in shifted, scaled, samples:  # The last is against the specification, but cameras write it.
        content = png(*dark.shape[1::-1], 16, 2 * (dark.ndim == 3), stored.astype(">u2"), [significant])
        assert_array_equal(load(content), as_rgb(dark))


@DARK
def test_dark_12_bit_jpeg_and_jpeg_2000(load, dark):
    samples = at_depth(dark, 4095)
    assert_allclose(load(imagecodecs.jpeg8_encode(samples, 100, bitspersample=12)), as_rgb(dark), atol=4)
    assert_array_equal(load(imagecodecs.jpeg8_encode(samples, lossless=True, bitspersample=12)), as_rgb(dark))
    for container in "jp2", "j2k":
        content = imagecodecs.jpeg2k_encode(samples, bitspersample=12, codecformat=container)
        assert_array_equal(load(content), as_rgb(dark))


def test_12_bit_colours_in_a_16_bit_jpeg_2000(load):
    assert_array_equal(load(imagecodecs.jpeg2k_encode(at_depth(RGB, 4095))), RGB)


def test_a_12_bit_jpeg_that_is_cut_short_is_refused(load):
    with pytest.raises(InputError, match="cut short"):
        load(imagecodecs.jpeg8_encode(at_depth(GREY, 4095), bitspersample=12)[:-50])


@pytest.mark.parametrize("place", ["before", "after"])
@pytest.mark.parametrize("start", [b"zTXtNote\0\0", b"iTXtNote\0\1\0\0\0", b"iCCPProfile\0\0"])
def test_large_png_metadata(load, start, place):
    exif = Image.Exif()
    exif[0x0112] = 3
    metadata = {place: [start + zlib.compress(b"a" * 3_000_000), b"eXIf" + exif.tobytes()[6:]]}
    stored = RGB[::-1, ::-1]
    assert_array_equal(load(png(*RGB.shape[1::-1], 8, 2, stored, **metadata)), RGB)
    assert_array_equal(load(png(*RGB.shape[1::-1], 16, 2, at_depth(stored, 65535), **metadata)), RGB)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_a_large_colour_profile(reload, suffix):
    assert_array_equal(reload(RGB, suffix, icc_profile=bytes(3_000_000)), reload(RGB, suffix))


def test_an_interlaced_16_bit_png_loads_in_silence(tmp_path):
    header = struct.pack(">2I5B", 2, 1, 16, 0, 0, 0, 1)
    pixels = zlib.compress(b"\0\x80\x80" + b"\0\xff\xff")  # The first pass and the sixth have a pixel each.
    (tmp_path / "image.png").write_bytes(chunks(b"IHDR" + header, b"IDAT" + pixels, b"IEND"))
    # In a process of its own, as pytest would catch what is logged.
    program = "import sys, descriptors.loading as l; print(l.load_image(sys.argv[1])[0, :, 0])"
    command = [sys.executable, "-c", program, tmp_path / "image.png"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert (result.stdout, result.stderr) == ("[128 255]\n", "")


def bmp_of_64_bits():
    header = struct.pack("<2sI4xI", b"BM", 62, 54) + struct.pack("<IiiHHI20x", 40, 1, 1, 1, 64, 0)
    return header + bytes(8)


@pytest.mark.parametrize(
    ("make", "feature"),
    [
        (lambda: imagecodecs.avif_encode(RGB), "AVIF"),
        (lambda: imagecodecs.jpegxl_encode(RGB), "JPEG XL"),
        (lambda: imagecodecs.jpegls_encode(GREY), "JPEG-LS"),
        (lambda: imagecodecs.jpeg8_encode(GREY).replace(b"\xff\xc0", b"\xff\xc5", 1), "hierarchical"),
        (lambda: imagecodecs.jpeg2k_encode(np.dstack([RGB, RGB]), planar=False), "6 channels"),
        (lambda: b"P7\nWIDTH 1\nHEIGHT 1\nDEPTH 1\nMAXVAL 255\nENDHDR\n\0", "PAM"),
        (bmp_of_64_bits, "64 bits"),
        (lambda: b"<svg/>", "known format"),
    ],
)
def test_what_is_not_supported_is_named_and_not_called_damaged(make, feature):
    with pytest.raises(InputError, match=f"{feature}.* is not supported") as refusal:
        load_image(Path("image.jpg"), make())
    assert "damaged" not in str(refusal.value)
