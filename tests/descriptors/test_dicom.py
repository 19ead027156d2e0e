"""Made-up DICOM files against their formulas, and the samples that pydicom installs against each other."""

from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from numpy.testing import assert_allclose, assert_array_equal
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


def test_palette_colour(shown):
    palette, elements = np.random.default_rng(0).integers(256, size=(256, 3)), {}
    for name, levels in zip(("Red", "Green", "Blue"), palette.T, strict=True):
        elements[f"{name}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        elements[f"{name}PaletteColorLookupTableData"] = (levels * 257).astype("<u2").tobytes()
    assert_array_equal(shown(GREY, "PALETTE COLOR", **elements), palette[GREY])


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
