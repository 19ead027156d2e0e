"""DICOM-SEG files, as highdicom writes them, and RTSTRUCT files."""

from pathlib import Path

import highdicom
import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import uid
from pydicom.sr.codedict import codes

from descriptors.volume.case import Case, Mask
from descriptors.volume.regions import sizes
from descriptors.volume.scan import load_scan
from tests.volumes.dicom_files import save, save_folder, slices, structure_set
from tests.volumes.scans import SPACING, abdomen, ball, data, itk, refused, whole, write

SHAPE = 14, 29, 35  # A frame of single bits then ends within a byte.
IMAGE = abdomen()["image"][:, :29, :35]
LIVER = ball((7, 15, 17), 12, SHAPE)
TUMOURS = ball((4, 12, 20), 3, SHAPE) | ball((10, 17, 14), 2.5, SHAPE)


def seg(series, segments, kind="BINARY", **options):
    descriptions = [
        highdicom.seg.SegmentDescription(number, name, codes.SCT.Tissue, codes.SCT.Tissue, "MANUAL")
        for number, name in enumerate(segments, 1)
    ]
    pixels = np.stack(list(segments.values()), axis=-1)
    identity = "1.2.5", 9, uid.generate_uid(), 1, "maker", "model", "1", "1"
    return save(
        "seg.dcm", highdicom.seg.Segmentation(series, pixels, kind, descriptions, *identity, **options)
    )


def choosing(path, choice):
    return (Mask(Path(path), str(choice)),)


@pytest.mark.parametrize(
    ("kind", "syntax"),
    [
        ("BINARY", uid.ExplicitVRLittleEndian),
        ("BINARY", uid.ImplicitVRLittleEndian),
        ("FRACTIONAL", uid.RLELossless),
        ("LABELMAP", uid.JPEGLSLossless),
    ],
)
def test_a_seg_with_two_segments_and_gaps_is_read(kind, syntax):
    series = slices(IMAGE)
    segments = {"Liver": LIVER & ~TUMOURS if kind == "LABELMAP" else LIVER, "Mass": TUMOURS}
    if kind == "FRACTIONAL":
        segments = {name: np.where(mask, 0.6, 0.4 * LIVER) for name, mask in segments.items()}
    path = seg(series, segments, kind, transfer_syntax_uid=syntax)
    folder = save_folder("ct", series)
    turned = write("ct.nii", sitk.DICOMOrient(itk(IMAGE), "SRA"))
    for case in (
        Case("anna", folder, choosing(path, "mass"), choosing(path, "1+2")),
        Case("anna", turned, path, path),
    ):
        scan = load_scan(case)
        assert np.array_equal(whole(scan, "liver"), LIVER)
        assert np.array_equal(whole(scan, "lesions") > 0, TUMOURS)
        assert np.count_nonzero(sizes(scan.regions["lesions"].mask)) == 2
    refused(Case("anna", folder, path), "the values 1 (Liver), 2 (Mass)", "seg.dcm:Mass")
    refused(Case("anna", path, turned), "is a segmentation")


def test_a_seg_may_lie_among_its_slices_under_any_name_and_with_rounded_positions():
    series = slices(IMAGE, step=0.625, digits=1)
    folder = save_folder("ct", series)
    path = seg(series, {"Mass": TUMOURS}).rename("ct/outline")
    assert np.array_equal(whole(load_scan(Case("anna", folder, path)), "lesions") > 0, TUMOURS)


@pytest.mark.parametrize(
    ("spacing", "origin", "words"),
    [
        ((1, 1, 0.75), (5, -20, 10), "2 mm apart, unlike its scan"),
        ((2, 1.3, 0.75), (5, -20, 10), "not on the voxels"),
        (SPACING, (6, -20, 10), "not on the voxels"),
        (SPACING, (25, -20, 10), "outside its scan"),
    ],
)
def test_a_seg_of_another_scan_is_refused(spacing, origin, words):
    path = seg(slices(IMAGE), {"Mass": TUMOURS})
    refused(Case("anna", write("ct.nii", itk(IMAGE, spacing, origin)), path), words)


def test_a_seg_must_name_its_scans_series_or_frame_of_reference():
    path = seg(slices(IMAGE), {"Mass": TUMOURS})
    stranger = save_folder("other", slices(IMAGE, 2, FrameOfReferenceUID="1.2.3.4"))
    refused(Case("anna", stranger, path), "drawn on another scan")
    later_phase = save_folder("later", slices(IMAGE, 3))
    assert np.array_equal(whole(load_scan(Case("anna", later_phase, path)), "lesions") > 0, TUMOURS)


@pytest.mark.parametrize("image_type", ["DERIVED", "ORIGINAL"])
def test_the_series_that_a_seg_was_drawn_on_is_read(image_type):
    first, second = slices(IMAGE), slices(IMAGE + 30, 2, ImageType=[image_type, "PRIMARY"])
    folder = save_folder("ct", first + second)
    liver = seg(first, {"Liver": LIVER}).rename("liver.dcm")
    path = seg(second, {"Mass": TUMOURS})
    assert np.array_equal(load_scan(Case("anna", folder, path)).image, IMAGE + 30)
    assert np.array_equal(load_scan(Case("anna", folder, path, series="1")).image, IMAGE)
    refused(Case("anna", folder, path, liver), "2 DICOM series")
    refused(Case("anna", folder, Path("absent.nii")), "absent.nii cannot be opened")


def rectangle(z, top, left, bottom, right):
    return [(z, top, left), (z, top, right), (z, bottom, right), (z, bottom, left)]


def test_contours_are_filled_with_their_holes():
    ring = [rectangle(z, 4.5, 5.5, 15.5, 20.5) for z in (3, 4)] + [rectangle(4, 7.5, 8.5, 10.5, 12.5)]
    through_centres = [[(8, 20, 20), (8, 20, 24), (8, 24, 20)]]
    structures = {"BODY": [rectangle(0, -50, -50, 90, 90)], "GTV": ring, "CTV": through_centres}
    path = save("rt.dcm", structure_set(structures | {"Isocentre": [[(1, 1, 1)]]}))
    expected = np.zeros(SHAPE, bool)
    expected[3:5, 5:16, 6:21] = True
    expected[4, 8:11, 9:13] = False
    expected[8, 20:25, 20:25] = np.add.outer(range(5), range(5)) <= 4
    for image in save_folder("ct", slices(IMAGE)), write("ct.nii", sitk.DICOMOrient(itk(IMAGE), "SRA")):
        scan = load_scan(Case("anna", image, choosing(path, "GTV+3")))
        assert np.array_equal(whole(scan, "lesions") > 0, expected)
    refused(Case("anna", image, path), "the values 1 (BODY), 2 (GTV), 3 (CTV).")
    refused(Case("anna", image, choosing(path, "BODY")), "outside its scan")


OUTER, BESIDE, HOLE, ISLAND = (2, 2, 20, 20), (4, 8, 22, 30), (6, 10, 16, 18), (9, 12, 12, 15)


@pytest.mark.parametrize(
    ("kind", "boxes", "combine"),
    [
        ("CLOSED_PLANAR", [OUTER, BESIDE], lambda a, b: a | b),
        ("CLOSED_PLANAR", [OUTER, OUTER], lambda a, _: a),
        ("CLOSED_PLANAR", [HOLE, OUTER, HOLE, OUTER], lambda hole, a, *_: a & ~hole),
        ("CLOSED_PLANAR", [OUTER, BESIDE, HOLE], lambda a, b, hole: (a | b) & ~hole),
        ("CLOSED_PLANAR", [ISLAND, OUTER, HOLE], lambda island, a, hole: a & ~hole | island),
        ("CLOSEDPLANAR_XOR", [OUTER, BESIDE], lambda a, b: a ^ b),
    ],
)
def test_only_a_nested_contour_is_a_hole_unless_its_type_says_xor(kind, boxes, combine):
    structures = structure_set({"GTV": [rectangle(3, *np.subtract(box, 0.5)) for box in boxes]})
    for contour in structures.ROIContourSequence[0].ContourSequence:
        contour.ContourGeometricType = kind
    planes = np.zeros((len(boxes), *SHAPE[1:]), bool)
    for plane, (top, left, bottom, right) in zip(planes, boxes, strict=True):
        plane[top:bottom, left:right] = True
    scan = load_scan(Case("anna", write("ct.nii", IMAGE), save("rt.dcm", structures)))
    assert np.array_equal(whole(scan, "lesions")[3] > 0, combine(*planes))


@pytest.mark.parametrize(
    ("levels", "reference", "words"),
    [
        ([3, 4], "1.2.3.4", "drawn on another scan"),
        ([3.5, 4.5], "1.2.8", "do not lie in its scan's slices"),
        ([2, 4, 6], "1.2.8", "no two neighbouring slices"),
        ([13, 14], "1.2.8", "outside its scan"),
    ],
)
def test_contours_of_another_scan_are_refused(levels, reference, words):
    path = save("rt.dcm", structure_set({"GTV": [rectangle(z, 4, 5, 9, 9) for z in levels]}, reference))
    refused(Case("anna", save_folder("ct", slices(IMAGE)), path), words)


@pytest.mark.parametrize("kind", ["SEG", "RTSTRUCT", "RTSTRUCT with end marks"])
def test_a_cut_segmentation_is_refused(kind):
    structures = structure_set({"GTV": [rectangle(z, 4, 5, 9, 9) for z in range(9)]})
    structures["ROIContourSequence"].is_undefined_length = "marks" in kind
    path = seg(slices(IMAGE), {"Mass": TUMOURS}) if kind == "SEG" else save("rt.dcm", structures)
    content, image = path.read_bytes(), write("ct.nii", IMAGE)
    for lost in range(20, 700, 17):
        path.write_bytes(content[:-lost])
        refused(Case("anna", image, path), "cut short")


def test_a_series_of_labels_is_a_mask():
    labels = save_folder("labels", slices(TUMOURS, intercepts=(0,), Modality="OT"))
    assert np.array_equal(
        whole(load_scan(Case("anna", write("ct.nii", IMAGE), labels)), "lesions") > 0, TUMOURS
    )


@pytest.mark.parametrize(
    ("path", "twin", "value"),
    [
        ("liver.dcm", "liver_seg.nrrd", 1),
        *(
            ("partial_overlaps.dcm", f"partial_overlaps-{n}.nrrd", v)
            for v, n in enumerate((1, 2, 3, 1, 1), 1)
        ),
        ("23x38x3/seg/label.seg", "23x38x3/nrrd/label.nrrd", 1),
        ("sparse-labelmap-noppv.dcm", "sparse_labelmap_noppv_seg.nrrd", 1),
        ("sparse-labelmap-ppv5.dcm", "sparse_labelmap_ppv5_seg.nrrd", 1),
    ],
)
def test_real_segs_equal_their_twins(path, twin, value):
    folder = data("masks") / "dcmqi"
    labels = sitk.ReadImage(folder / twin)
    scan = load_scan(Case("a", write("ct.nrrd", labels * 0), choosing(folder / path, value)))
    assert np.array_equal(whole(scan, "lesions") > 0, sitk.GetArrayFromImage(labels) == value)


def test_a_real_map_of_all_organs_gives_its_liver_only_when_chosen():
    folder = data("masks") / "totalsegmentator"
    image, path = folder / "example_ct.nii.gz", folder / "example_seg_fast_force_split.nii.gz"
    refused(Case("a", image, liver=path), "5 (liver)")
    scan = load_scan(Case("a", image, liver=choosing(path, "liver")))
    assert whole(scan, "liver").sum() * scan.spacing.prod() / 1000 == pytest.approx(1126, abs=0.5)


@pytest.mark.parametrize("name", ["totalseg_3mm", "totalseg_slab"])
def test_a_real_liver_is_no_lesion(name):
    folder = data("liver") / name
    refused(Case("a", folder / "ct.nii.gz", folder / "liver.nii.gz"), "looks like an organ")
