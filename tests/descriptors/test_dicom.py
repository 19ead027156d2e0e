"""Made-up DICOM files against their formulas, and the samples that pydicom installs against each other."""

from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from descriptors import InputError
from descriptors.loading import has_more_pages, is_image, load_image
from tests.descriptors.test_loading import GREY, RGB, assert_refused, rgb

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SAMPLES = Path(pydicom.__file__).parent / "data/test_files"  # By path: pydicom's getters may download.
DEEP = np.round(GREY / 255 * 4095).astype(np.uint16)


def group(**elements):
    dataset = Dataset()
    dataset.update(elements)
    return dataset


def write_dicom(path, pixels, photometric="MONOCHROME2", bits=None, syntax=None, **elements):
    dataset = group(SOPClassUID=uid.SecondaryCaptureImageStorage)
    dataset.set_pixel_data(pixels, photometric, bits or 8 * pixels.itemsize)
    dataset.SOPInstanceUID = "1.2.3"
    dataset.update(elements)
    if syntax:
        dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(path, enforce_file_format=True)
    return path


@pytest.fixture
def shown(tmp_path):
    return lambda *args, **elements: load_image(write_dicom(tmp_path / "IM1", *args, **elements)).astype(int)


def test_without_a_window_8_bits_stay_and_more_are_stretched(shown):
    assert_array_equal(shown(GREY // 2), rgb(GREY // 2))
    assert_array_equal(shown(GREY * np.int16(3) - 500), rgb(GREY))
    assert_array_equal(shown(RGB, "RGB"), RGB)
    assert_array_equal(shown(np.round(RGB / 255 * 4095).astype(np.uint16), "RGB", 12), RGB)
    assert not shown(np.full((4, 4), 7, np.uint16)).any()


def test_padding_does_not_count_in_the_range(shown):
    padded = np.pad(GREY.astype(np.int16), 1, constant_values=-2000)
    assert_array_equal(shown(padded, PixelPaddingValue=-2000), rgb(np.pad(GREY, 1)))


def test_monochrome1_equals_its_twin(shown):
    assert_array_equal(shown(4095 - DEEP, "MONOCHROME1", 12), shown(DEEP, bits=12))
    assert_array_equal(shown(~GREY, "MONOCHROME1", PresentationLUTShape="INVERSE"), rgb(GREY))
    assert_allclose(
        shown(4095 - DEEP, "MONOCHROME1", 12, WindowCenter=3096, WindowWidth=800),
        shown(DEEP, bits=12, WindowCenter=1000, WindowWidth=800),
        atol=1,
    )


@pytest.mark.parametrize("enhanced", [False, True])
@pytest.mark.parametrize(
    ("function", "formula"),
    [
        ("LINEAR", lambda x: (x - 39.5) / 399 + 0.5),
        ("LINEAR_EXACT", lambda x: (x - 40) / 400 + 0.5),
        ("SIGMOID", lambda x: 1 / (1 + np.exp(-4 * (x - 40) / 400))),
    ],
)
def test_rescale_and_the_first_window(shown, function, formula, enhanced):
    rescale = {"RescaleSlope": 0.5, "RescaleIntercept": -1024}
    window = {"WindowCenter": [40, -600], "WindowWidth": [400, 1500], "VOILUTFunction": function}
    nested = {
        "SharedFunctionalGroupsSequence": [group(PixelValueTransformationSequence=[group(**rescale)])],
        "PerFrameFunctionalGroupsSequence": [group(FrameVOILUTSequence=[group(**window)])],
    }
    expected = 255 * formula(DEEP * 0.5 - 1024).clip(0, 1)
    assert_allclose(shown(DEEP, **(nested if enhanced else rescale | window)), rgb(expected), atol=0.501)


def test_a_table_in_place_of_a_window(shown):
    table = (4095 * np.linspace(0, 1, 4096) ** 0.5).astype("<u2")
    lookup = group(LUTDescriptor=[4096, 0, 12], LUTData=table.tobytes())
    assert_allclose(shown(DEEP, VOILUTSequence=[lookup]), rgb(table[DEEP] / 4095 * 255), atol=0.501)


def lookup(entries, first, bits, packing="<u2"):
    content = entries.tolist() if packing == "numbers" else entries.astype(packing).tobytes()
    table = group()
    table.add_new("LUTDescriptor", "US", [len(entries) % 2**16, first % 2**16, bits])
    table.add_new("LUTData", "US" if packing == "numbers" else "OW", content)
    return [table]


def palette_of(entries, first=0, bits=16, packing="<u2"):
    elements = {}
    for name, levels in zip(("Red", "Green", "Blue"), entries.T, strict=True):
        elements[f"{name}PaletteColorLookupTableDescriptor"] = [len(entries), first, bits]
        elements[f"{name}PaletteColorLookupTableData"] = levels.astype(packing).tobytes()
    return elements


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian])
@pytest.mark.parametrize(
    ("count", "bits", "packing"),
    [(4096, 8, "<u2"), (4096, 8, "u1"), (4096, 8, "numbers"), (3000, 9, "<u2"), (65536, 16, "<u2")],
)
def test_long_tables_of_every_depth(shown, count, bits, packing, syntax):
    entries = np.random.default_rng(0).integers(2**bits, size=count)
    expected = entries[(DEEP.astype(int) - 100).clip(0, count - 1)] / (2**bits - 1) * 255
    loaded = shown(DEEP, syntax=syntax, VOILUTSequence=lookup(entries, 100, bits, packing))
    assert_allclose(loaded, rgb(expected), atol=0.501)


@pytest.mark.parametrize("enhanced", [False, True])
def test_a_table_that_starts_below_zero(shown, enhanced):
    entries = np.arange(4096)[::-1]
    rescale, table = {"RescaleSlope": 1, "RescaleIntercept": -1024}, lookup(entries, -1024, 12)
    shared = group(
        PixelValueTransformationSequence=[group(**rescale)], FrameVOILUTSequence=[group(VOILUTSequence=table)]
    )
    elements = (
        {"SharedFunctionalGroupsSequence": [shared]} if enhanced else rescale | {"VOILUTSequence": table}
    )
    assert_array_equal(shown(DEEP, **elements), rgb(~GREY))


@pytest.mark.parametrize(("bits", "packing"), [(8, "u1"), (12, "<u2"), (16, "numbers")])
def test_a_modality_table(shown, bits, packing):
    entries = np.round(np.linspace(2**bits - 1, 0, 4096)).astype(int)
    table = lookup(entries, -2048, bits, packing)
    assert_array_equal(shown(DEEP.astype(np.int16) - 2048, ModalityLUTSequence=table), rgb(~GREY))


def test_a_presentation_table_or_shape(shown):
    entries = np.random.default_rng(0).integers(256, size=256)
    assert_array_equal(shown(GREY, PresentationLUTSequence=lookup(entries * 257, 0, 16)), rgb(entries[GREY]))
    assert_array_equal(shown(GREY, PresentationLUTShape="INVERSE"), rgb(~GREY))


def test_a_window_of_width_one_is_a_threshold(shown):
    assert_array_equal(
        shown(GREY, WindowCenter=int(GREY[5, 5]), WindowWidth=1), rgb(255 * (GREY[5, 5] <= GREY))
    )


@pytest.mark.parametrize(
    "elements",
    [
        {"RescaleSlope": None, "RescaleIntercept": None},
        {"RescaleSlope": 2, "RescaleIntercept": None},
        {"WindowCenter": None, "WindowWidth": None, "VOILUTFunction": None},
        {"WindowCenter": ["", ""], "WindowWidth": ["", ""]},
        {"ModalityLUTSequence": [], "VOILUTSequence": [group()], "PresentationLUTShape": None},
        {"PixelPaddingValue": None, "NumberOfFrames": None, "PlanarConfiguration": None},
    ],
)
def test_empty_fields_count_as_absent(tmp_path, elements):
    path = write_dicom(tmp_path / "IM1", GREY, syntax=uid.ImplicitVRLittleEndian, **elements)
    assert_array_equal(load_image(path), rgb(GREY))


def test_an_intercept_counts_without_a_slope(shown):
    elements = {"RescaleIntercept": -1000, "RescaleSlope": None, "WindowCenter": -872, "WindowWidth": 256}
    assert_array_equal(shown(GREY, **elements), rgb(GREY))


@pytest.mark.parametrize(("value", "limit"), [(-3000, -2000), (-2000, -3000), (3000, 2000)])
@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_a_range_of_padding_is_black_and_takes_no_contrast(shown, value, limit, photometric):
    padded = np.pad(GREY.astype(np.int16), 1, constant_values=(value, (value + limit) // 2))
    padded[0, 0] = limit
    loaded = shown(padded, photometric, PixelPaddingValue=value, PixelPaddingRangeLimit=limit)
    assert_array_equal(loaded, rgb(np.pad(GREY if photometric == "MONOCHROME2" else ~GREY, 1)))


def test_padding_that_was_written_without_its_sign(tmp_path):
    path = write_dicom(tmp_path / "IM1", np.pad(GREY.astype(np.int16), 1, constant_values=-2000))
    dataset = pydicom.dcmread(path)
    dataset.add_new("PixelPaddingValue", "US", 2**16 - 2000)
    dataset.save_as(path)
    assert_array_equal(load_image(path), rgb(np.pad(GREY, 1)))


def test_padding_of_floats(tmp_path):
    dataset = pydicom.dcmread(write_dicom(tmp_path / "IM1", GREY, BitsAllocated=32))
    del dataset.PixelData, dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation
    dataset.FloatPixelData = np.pad(GREY / 7, 1, constant_values=-1e9).astype("<f4").tobytes()
    dataset.update({"Rows": dataset.Rows + 2, "Columns": dataset.Columns + 2, "FloatPixelPaddingValue": -1e9})
    dataset.save_as(tmp_path / "IM1")
    assert_array_equal(load_image(tmp_path / "IM1"), rgb(np.pad(GREY, 1)))


@pytest.mark.parametrize("bits", [6, 10, 12, 16])
def test_dark_colours_keep_their_declared_depth(shown, bits):
    stored = np.round(RGB / 255 / 20 * (2**bits - 1)).astype(np.uint8 if bits < 8 else np.uint16)
    assert_allclose(shown(stored, "RGB", bits), stored / (2**bits - 1) * 255, atol=0.501)


def test_deep_ybr(shown):
    stored = np.asarray(Image.fromarray(RGB).convert("YCbCr")) / 255 * 4095
    assert_allclose(shown(stored.round().astype(np.uint16), "YBR_FULL", 12), RGB, atol=3)


def test_bits_at_the_top_of_their_words(shown):
    window = {"BitsStored": 12, "HighBit": 15, "WindowCenter": 2048, "WindowWidth": 4096}
    assert_array_equal(shown(DEEP << 4, **window), rgb(GREY))
    assert_array_equal(shown(DEEP, **window), rgb(GREY))  # The high bit is only misstated.


@pytest.mark.parametrize(("factor", "bits", "packing"), [(1, 8, "u1"), (1, 8, "<u2"), (257, 16, "<u2")])
def test_a_long_palette_and_a_dark_picture(shown, factor, bits, packing):
    entries = np.random.default_rng(0).integers(12, size=(4096, 3))
    entries[0] = 255  # No pixel has this colour.
    elements = palette_of(entries * factor, 10, bits, packing)
    stored = DEEP.clip(1) + 10
    assert_array_equal(shown(stored, "PALETTE COLOR", **elements), entries[stored - 10])


def test_a_segmented_palette(shown):
    elements = {}
    for name, end in ("Red", 65535), ("Green", 0), ("Blue", 65535):
        elements[f"{name}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        segments = np.array([0, 1, 0, 1, 255, end], "<u2")  # One entry of 0, then a line up to the end.
        elements[f"Segmented{name}PaletteColorLookupTableData"] = segments.tobytes()
    assert_array_equal(shown(GREY, "PALETTE COLOR", **elements), np.dstack([GREY, 0 * GREY, GREY]))


def test_a_supplemental_palette_colours_the_high_values(shown):
    stored, expected = GREY.astype(np.uint16), rgb(GREY)
    stored[3, :2], expected[3, :2] = (5000, 5001), [(255, 0, 0), (0, 0, 255)]
    elements = palette_of(expected[3, :2].astype(int) * 257, 5000)
    assert_array_equal(shown(stored, PixelPresentation="COLOR", **elements), expected)


def test_palette_colour(shown):
    palette = np.random.default_rng(0).integers(256, size=(256, 3))
    assert_array_equal(shown(GREY, "PALETTE COLOR", **palette_of(palette * 257)), palette[GREY])


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (uid.JPEGLosslessSV1, lambda a: imagecodecs.jpeg8_encode(a, lossless=True, bitspersample=12)),
        (uid.JPEGExtended12Bit, lambda a: imagecodecs.jpeg8_encode(a, 100, bitspersample=12)),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (uid.JPEG2000Lossless, lambda a: imagecodecs.jpeg2k_encode(a, codecformat="j2k")),
    ],
)
def test_compressed_12_bit_grey(shown, syntax, encode):
    assert_allclose(
        shown(DEEP, bits=12, syntax=syntax, PixelData=encapsulate([encode(DEEP)])), rgb(GREY), atol=1
    )
    with pytest.raises(InputError, match="damaged"):  # More pixels than the header owns up to.
        shown(DEEP[:8], bits=12, syntax=syntax, PixelData=encapsulate([encode(DEEP)]))


def test_frames(tmp_path):
    path = write_dicom(tmp_path / "1.2.840.5", np.stack([GREY, ~GREY]))
    assert is_image(path)
    assert has_more_pages(path)
    assert_array_equal(load_image(path), rgb(GREY))


def test_a_file_without_the_signature(tmp_path):
    dataset = Dataset(pydicom.dcmread(write_dicom(tmp_path / "old", GREY)))
    dataset.preamble, dataset.file_meta = None, pydicom.dataset.FileMetaDataset()
    pydicom.dcmwrite(tmp_path / "old", dataset, implicit_vr=True)
    assert is_image(tmp_path / "old")
    assert_array_equal(load_image(tmp_path / "old"), rgb(GREY))


def test_refusals(tmp_path):
    assert_refused(SAMPLES / "MR_truncated.dcm", "cut short")
    assert_refused(SAMPLES / "rtplan.dcm", "no picture")
    video = write_dicom(tmp_path / "video", GREY, syntax=uid.MPEG2MPML, PixelData=encapsulate([b"00"]))
    assert_refused(video, "MPEG2.*not supported")
    assert_refused(
        write_dicom(tmp_path / "hsv", RGB, "RGB", PhotometricInterpretation="HSV"), "HSV.*not supported"
    )


@pytest.mark.parametrize(
    ("name", "twins", "mean_error"),
    [
        ("MR_small", "MR_small_*", 0),  # RLE, JPEG-LS, JPEG 2000, big-endian and implicit.
        ("SC_rgb_rle", "SC_rgb_rle_*", 0),  # 16 and 32 bits, and two frames.
        ("SC_rgb_rle", "SC_rgb_jpeg_gdcm.*", 0),  # Lossless JPEG.
        ("SC_rgb_rle", "SC_rgb_dcmtk_*", 5),  # JPEG, with every subsampling of its colours.
        ("SC_rgb_rle", "SC_rgb_jls_*", 2),
        ("SC_rgb_rle", "SC_ybr_*", 5),
        ("rtdose", "rtdose_rle*", 0),
    ],
)
def test_pydicoms_samples_equal_their_twins(name, twins, mean_error):
    paths, expected = list(SAMPLES.glob(twins)), load_image(SAMPLES / f"{name}.dcm").astype(int)
    assert paths
    for path in paths:
        assert np.abs(load_image(path) - expected).mean() <= mean_error, path


def test_every_sound_sample_with_a_picture_loads():
    damaged = {"MR_truncated", "badVR", "JPEG2000-embedded-sequence-delimiter"}
    paths = [path for path in SAMPLES.glob("*.dcm") if "Rows" in pydicom.dcmread(path, force=True)]
    assert len(paths) > 50
    for path in paths:
        if path.stem not in damaged:
            assert load_image(path).std() > 0, path
