"""What NIfTI, NRRD and MetaImage headers say about voxels and their sizes."""

import gzip
from pathlib import Path

import nibabel
import numpy as np
import pytest

from descriptors.volume.case import Case
from descriptors.volume.scan import load_scan
from tests.volumes.scans import SPACING, abdomen, itk, refused, whole, write

IMAGE, LESION, *_ = abdomen().values()
BOX = 16, 9, 5, 27, 15, 7
AFFINE = np.array([[-0.75, 0, 0, -10], [0, -1, 0, 20], [0, 0, 2, 5], [0, 0, 0, 1]])


def nifti(voxels=IMAGE, affine=AFFINE, kind=nibabel.Nifti1Image, order="<", name="ct.nii", **fields):
    """Write a file with an sform and no qform, as nibabel does, and then set these fields of its header."""
    image = kind(voxels.T, affine, kind.header_class(endianness=order), dtype=voxels.dtype)
    content = image.to_bytes()
    header = kind.header_class(content[: kind.header_class.sizeof_hdr])
    for field, value in fields.items():
        header[field] = value
    Path(name).write_bytes(header.binaryblock + content[len(header.binaryblock) :])
    return Path(name)


def nrrd(*lines, sizes="36 30 14", voxels=IMAGE, name="ct.nrrd"):
    start = ["NRRD0004", "type: short", f"dimension: {len(sizes.split())}", f"sizes: {sizes}"]
    header = "\n".join([*start, "endian: little", "encoding: raw", *lines, "\n"])
    Path(name).write_bytes(header.encode() + voxels.astype("<i2").tobytes())
    return Path(name)


def assert_original(image):
    scan = load_scan(Case("anna", image, write("lesion.mha", LESION)))
    assert np.array_equal(scan.image, IMAGE)
    assert scan.spacing == pytest.approx(SPACING, rel=1e-5)
    assert np.array_equal(whole(scan), LESION)


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("order", "<>")
def test_both_versions_of_nifti_are_read_in_both_byte_orders(kind, order):
    stored = 2 * (IMAGE + 1024)
    assert_original(nifti(stored, kind=kind, order=order, scl_slope=0.5, scl_inter=-1024))
    assert_original(nifti(kind=kind, order=order, sform_code=0, qform_code=1))


def test_a_packed_nifti_is_not_mistaken_for_the_one_beside_it():
    large = np.tile(IMAGE, (5, 4, 4))
    Path("ct.nii.gz").write_bytes(gzip.compress(nifti(large).read_bytes(), 1))
    nifti(large + 100)
    assert large.nbytes > 2**21
    assert np.array_equal(load_scan(Case("anna", Path("ct.nii.gz"), box=BOX)).image, large)


@pytest.mark.parametrize("pixdim", [1, 0])
def test_an_sform_gives_the_spacing_where_pixdim_was_never_set(pixdim):
    assert_original(nifti(pixdim=[1, *[pixdim] * 7]))
    assert_original(nifti(affine=np.diag([1e-3, 1e-3, 1e-3, 1]) @ AFFINE, pixdim=[1] * 8, xyzt_units=1))


def test_an_sform_into_an_atlas_leaves_the_sizes_alone():
    assert_original(nifti(qform_code=1, sform_code=4, srow_x=[-0.9, 0.2, 0, 3]))


def test_axes_that_are_nearly_square_are_read():
    assert_original(nifti(srow_x=[-0.75, 5e-4, 0, -10]))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"pixdim": [1, 0.5, 0.5, 3, 1, 1, 1, 1]}, "0.5 × 0.5 × 3 by its pixdim, but of 0.75 × 1 × 2"),
        ({"pixdim": [1] * 8, "qform_code": 1}, "1 × 1 × 1 by its pixdim"),
        ({"pixdim": [1] * 8, "sform_code": 0}, "how large its voxels are"),
        ({"pixdim": [1, 1, 1, 0, 0, 0, 0, 0], "sform_code": 0, "qform_code": 1}, "how large its voxels are"),
        ({"srow_y": [0, -1, 0.5, 20]}, "tilted gantry"),
        ({"srow_y": [0, -1, 0.5, 20], "sform_code": 1, "qform_code": 1}, "tilted gantry"),
        ({"srow_z": [0, 0, np.inf, np.nan]}, "damaged"),
        ({"datatype": 128}, "one value per voxel"),
    ],
)
def test_a_nifti_of_doubtful_size_is_refused(fields, words):
    refused(Case("anna", nifti(**fields), box=BOX), "ct.nii", words)


def test_nan_is_refused_in_a_nifti_scan_and_is_background_in_a_mask():
    refused(Case("anna", nifti(np.where(LESION, np.nan, IMAGE)), box=BOX), "NaN")
    mask = nifti(np.where(LESION, 1, np.nan), name="lesion.nii")
    assert np.array_equal(whole(load_scan(Case("anna", nifti(), mask))), LESION)


def test_nrrd_and_metaimage_units_are_converted():
    place = "space: LPS", "space directions: (0.075,0,0) (0,0.1,0) (0,0,0.2)", "space origin: (1,-2,0.5)"
    assert_original(nrrd(*place, 'space units: "cm" "cm" "cm"'))
    refused(Case("anna", nrrd(*place, 'space units: "in" "in" "in"'), box=BOX), "the units in")
    plain = nrrd("spacings: 750 1000 2000", 'units: "µm" "microns" "um"')
    assert load_scan(Case("anna", plain, box=BOX)).spacing == pytest.approx(SPACING)
    meta = write("ct.mha", itk(IMAGE, np.divide(SPACING, 10), (0.5, -2, 1)))
    meta.write_bytes(meta.read_bytes().replace(b"ElementSpacing", b"DistanceUnits = cm\nElementSpacing"))
    assert_original(meta)


def test_a_header_without_a_spacing_is_refused():
    meta = write("ct.mha", IMAGE)
    meta.write_bytes(meta.read_bytes().replace(b"ElementSpacing = 0.75 1 2\n", b""))
    refused(Case("anna", meta, box=BOX), "how large its voxels are")
    for lines in (), ["spacings: 0.75 1 nan"]:
        refused(Case("anna", nrrd(*lines), box=BOX), "how large its voxels are")


def test_a_sheared_nrrd_is_refused():
    image = nrrd("space: LPS", "space directions: (0.75,0,0) (0,1,0) (0,0.5,2)")
    refused(Case("anna", image, box=BOX), "tilted gantry")


@pytest.mark.parametrize(
    ("sizes", "kinds", "directions"),
    [
        ("1 36 30 14", "list domain domain domain", "none {}"),
        ("36 30 14 1", "space space space list", "{} none"),
    ],
)
def test_an_nrrd_list_axis_of_one_is_dropped(sizes, kinds, directions):
    directions = directions.format("(0.75,0,0) (0,1,0) (0,0,2)")
    place = "space: LPS", f"space directions: {directions}", "space origin: (10,-20,5)"
    assert_original(nrrd(*place, f"kinds: {kinds}", sizes=sizes))


def test_a_large_scan_with_nothing_below_zero_is_no_ct():
    def case(voxels):
        return Case("anna", write("ct.nrrd", itk(voxels.astype(np.int16), (5, 5, 5))), box=BOX)

    refused(case(IMAGE + 1024), "not Hounsfield units")
    refused(case((3 * IMAGE).clip(0, 255)), "not Hounsfield units")
    assert load_scan(case(IMAGE.clip(0))).image.min() == 0


@pytest.mark.parametrize("padding", [-1100, -2048, -3024])
@pytest.mark.parametrize("spacing", [(5, 5, 5), (0.5, 6, 6), SPACING])
def test_a_lost_intercept_is_refused_though_some_voxels_stay_below_zero(padding, spacing):
    voxels = IMAGE.copy()
    voxels[:, :4], voxels[:, 4:6], voxels[:, -5:] = padding, -1000, 1000  # The last is dense bone.
    case = Case("anna", write("ct.nrrd", itk(voxels, spacing)), box=BOX)
    assert np.array_equal(load_scan(case).image, voxels)
    write("ct.nrrd", itk(voxels + 1024, spacing))
    refused(case, "not Hounsfield units")
