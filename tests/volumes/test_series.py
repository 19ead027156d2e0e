"""DICOM scans. A folder of slices and a multi-frame file get the same geometry and the same checks."""

from pathlib import Path

import numpy as np
import pytest
from pydicom import uid

from descriptors.volume.case import Case
from descriptors.volume.scan import load_scan
from tests.volumes.dicom_files import multiframe, save, save_folder, slices
from tests.volumes.scans import SPACING, abdomen, itk, refused, whole, write

IMAGE, LESION, *_ = abdomen().values()
BOX = 16, 9, 2, 27, 15, 4


@pytest.fixture(params=["folder", "multi-frame"])
def case_of(request):
    def make(series, **fields):
        is_folder = request.param == "folder"
        image = save_folder("ct", series) if is_folder else save("ct.dcm", multiframe(series))
        return Case("anna", image, **({"box": BOX} | fields))

    return make


def assert_original(case):
    scan = load_scan(case)
    assert np.array_equal(scan.image, IMAGE)
    assert scan.spacing == pytest.approx(SPACING)
    assert scan.regions["lesion"].box == np.s_[2:5, 9:16, 16:28]


@pytest.mark.parametrize(
    "options",
    [
        {"intercepts": (-1024, 0, -1000)},
        {"SpacingBetweenSlices": -2},
        {"SliceThickness": 5},
        {"PhotometricInterpretation": "MONOCHROME1"},
        {"intercepts": (0,), "RescaleSlope": None, "RescaleIntercept": None},
    ],
    ids=str,
)
@pytest.mark.parametrize("order", [range(13, -1, -1), np.random.default_rng(1).permutation(14)])
def test_frames_are_ordered_by_position_and_rescaled_one_by_one(case_of, options, order):
    series = slices(IMAGE, **options)
    assert_original(case_of([series[z] for z in order]))


@pytest.mark.parametrize(("step", "digits"), [(0.625, 2), (0.625, 1), (0.45, 1), (1.25, 1)])
def test_rounded_positions_give_the_true_spacing(case_of, step, digits):
    mask = write("lesion.nrrd", itk(LESION, (step, *SPACING[1:])))
    scan = load_scan(case_of(slices(IMAGE, step=step, digits=digits), lesion=mask, box=None))
    assert scan.spacing[0] == pytest.approx(step, rel=0.004)
    assert np.array_equal(whole(scan), LESION)


def lose_one(series):
    del series[6]


def repeat_one(series):
    series.append(series[6])


def tilt(series):
    for z, data in enumerate(series):
        data.ImagePositionPatient[1] += 0.4 * z


def widen_the_gaps(series):
    for z, data in enumerate(series[7:]):
        data.ImagePositionPatient[2] += 0.18 * z


def zoom(series):
    for data in series[7:]:
        data.PixelSpacing = [1.2, 0.9]


def drop_the_spacing(series):
    for data in series:
        del data.PixelSpacing


def drop_a_position(series):
    del series[-1].ImagePositionPatient


def drop_an_intercept(series):
    del series[3].RescaleIntercept


def drop_all_intercepts(series):
    for data in series:
        del data.RescaleIntercept, data.RescaleSlope


def make_mr(series):
    for data in series:
        data.Modality = "MR"


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lose_one, "from 2 to 4 mm apart"),
        (repeat_one, "leaves 14 of 15"),
        (drop_an_intercept, "has no RescaleIntercept"),
        (drop_all_intercepts, "not Hounsfield units"),
        (tilt, "tilted gantry"),
        (widen_the_gaps, "from 2 to 2.18 mm apart"),
        (zoom, "0.75 × 1 mm to 36 × 30 pixels of 0.9 × 1.2 mm"),
        (drop_the_spacing, "how large its voxels are"),
        (drop_a_position, "has no position"),
        (make_mr, "the modality MR"),
    ],
)
def test_what_is_no_even_ct_stack_is_refused(case_of, spoil, words):
    series = slices(IMAGE)
    spoil(series)
    refused(case_of(series), words)


def test_a_repeated_slice_is_named_with_its_copy():
    series = slices(IMAGE)
    folder = save_folder("ct", series[1:])
    save("ct/first", series[0])
    save("ct/copy", series[0])
    refused(Case("anna", folder, box=BOX), "first", "copy", "one position")


def test_slices_that_each_have_a_series_uid_are_told_so():
    series = slices(IMAGE)
    for data in series:
        data.SeriesInstanceUID = uid.generate_uid()
    refused(Case("anna", save_folder("ct", series), box=BOX), "14 slices", "SeriesInstanceUID of its own")


def test_two_phases_of_one_series_are_refused_and_can_be_chosen(case_of):
    series = slices(IMAGE + 50, TemporalPositionIndex=1) + slices(IMAGE, TemporalPositionIndex=2)
    case = case_of(series)
    refused(case, "2 DICOM series", "1.1 (", "1.2 (", f"{case.image}:1.1")
    assert_original(Case("anna", case.image, box=BOX, series="1.2"))


def test_what_comes_with_an_acquisition_is_passed_over():
    coronal = {"ImageOrientationPatient": [1, 0, 0, 0, 0, -1]}
    localisers = slices(IMAGE[:1], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], **coronal)
    localisers += slices(IMAGE[:1], 2, **coronal)
    bolus = slices(IMAGE[:3], 3, step=0)
    reformat = slices(IMAGE[:4], 4, ImageType=["DERIVED", "SECONDARY"], **coronal)
    for y, data in enumerate(reformat):
        data.ImagePositionPatient = [0, y, 0]
    (dose_report,) = slices(IMAGE[:1], 5, SOPClassUID=uid.SecondaryCaptureImageStorage)
    del dose_report.ImagePositionPatient
    pet = slices(IMAGE, 6, Modality="PT")
    folder = save_folder("ct", slices(IMAGE) + localisers + bolus + reformat + pet + [dose_report])
    assert_original(Case("anna", folder, box=BOX))


def test_two_acquisitions_are_refused_by_name_and_can_be_chosen():
    series = slices(IMAGE + 50, 2, SeriesDescription="Arterial") + slices(
        IMAGE, 3, SeriesDescription="Portal"
    )
    folder = save_folder("ct", series)
    refused(Case("anna", folder, box=BOX), "2 (Arterial, 14 slices); 3 (Portal, 14 slices)", "ct:2")
    for name in "3", "portal", "1.2.7.3":
        assert_original(Case("anna", folder, box=BOX, series=name))
    refused(Case("anna", folder, box=BOX, series="4"), "0 are '4'", "Arterial")
    refused(Case("anna", write("ct.nii", IMAGE), box=BOX, series="3"), "is not DICOM")


def test_a_derived_axial_series_is_passed_over_unless_a_box_may_be_meant_for_it():
    folder = save_folder(
        "ct", slices(IMAGE) + slices(IMAGE[::2], 2, step=4, ImageType=["DERIVED", "PRIMARY"])
    )
    assert np.array_equal(load_scan(Case("anna", folder, write("lesion.nii", LESION))).image, IMAGE)
    refused(Case("anna", folder, box=BOX), "2 DICOM series")


def test_a_multi_frame_file_without_functional_groups_steps_from_its_first_frame():
    data = slices(IMAGE, SpacingBetweenSlices=-2, NumberOfFrames=len(IMAGE))[-1]
    data.PixelData = (IMAGE[::-1] + 1024).tobytes()
    assert_original(Case("anna", save("ct.dcm", data), box=BOX))
    del data.SpacingBetweenSlices
    refused(Case("anna", save("ct.dcm", data), box=BOX), "with its geometry")


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEGLSLossless, uid.DeflatedExplicitVRLittleEndian])
def test_compressed_frames_are_read(syntax):
    data = multiframe(slices(IMAGE)[::-1])
    if syntax.is_compressed:
        data.compress(syntax)
    data.file_meta.TransferSyntaxUID = syntax
    assert_original(Case("anna", save("ct.dcm", data), box=BOX))


def test_slices_without_a_preamble_are_read():
    Path("ct").mkdir()
    for z, data in enumerate(slices(IMAGE)):
        del data.file_meta
        data.save_as(f"ct/{z}", implicit_vr=True)
    assert_original(Case("anna", Path("ct"), box=BOX))


@pytest.mark.parametrize("share", [0.005, 0.05, 0.99])
def test_a_cut_multi_frame_file_is_refused(share):
    path = save("ct.dcm", multiframe(slices(IMAGE)))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    refused(Case("anna", path, box=BOX), "ct.dcm", "cut short")
