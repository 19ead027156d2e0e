"""CT slices, multi-frame files and structure sets as data sets, which a test can alter before saving."""

from copy import deepcopy
from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

from tests.volumes.scans import SPACING

ORIGIN = 10, -20, 5  # x, y, z, as DICOM has it.
STUDY, FRAME_OF_REFERENCE = "1.2.9", "1.2.8"


def item(**attributes):
    data = Dataset()
    data.update(attributes)
    return data


def instance(kind, **attributes):
    patient = dict.fromkeys(("PatientID", "PatientName", "PatientBirthDate", "PatientSex"), "")
    study = dict.fromkeys(("StudyID", "StudyDate", "StudyTime", "AccessionNumber"), "")
    data = item(SOPClassUID=kind, SOPInstanceUID=uid.generate_uid(), StudyInstanceUID=STUDY)
    data.update(patient | study | attributes)
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return data


def slices(image, number=1, step=SPACING[0], digits=6, intercepts=(-1024,), **attributes):
    """Return an axial series, from the feet up. Its slices take the intercepts in turn."""
    series = []
    for z, plane in enumerate(image):
        intercept = intercepts[z % len(intercepts)]
        data = instance(
            uid.CTImageStorage,
            Modality="CT",
            ImageType=["ORIGINAL", "PRIMARY", "AXIAL"],
            SeriesInstanceUID=f"1.2.7.{number}",
            SeriesNumber=number,
            FrameOfReferenceUID=FRAME_OF_REFERENCE,
            ImagePositionPatient=[*ORIGIN[:2], round(ORIGIN[2] + z * step, digits)],
            ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
            PixelSpacing=list(SPACING[1:]),
            SliceThickness=step,
            RescaleSlope=1,
            RescaleIntercept=intercept,
        )
        data.set_pixel_data((plane - intercept).astype(np.int16), "MONOCHROME2", 16)
        data.update(attributes)
        series.append(data)
    return series


def multiframe(series):
    """Return the slices as one enhanced CT file, with its frames in their order."""
    data = deepcopy(series[0])
    data.SOPClassUID = uid.EnhancedCTImageStorage
    groups = {
        "PlanePositionSequence": ["ImagePositionPatient"],
        "PixelMeasuresSequence": ["PixelSpacing", "SliceThickness", "SpacingBetweenSlices"],
        "PixelValueTransformationSequence": ["RescaleSlope", "RescaleIntercept"],
        "FrameContentSequence": ["TemporalPositionIndex"],
        "PlaneOrientationSequence": ["ImageOrientationPatient"],
    }
    frames = [Dataset() for _ in series]
    for group, keywords in groups.items():
        for frame, one in zip(frames, series, strict=True):
            frame.update({group: [item(**{key: one.get(key) for key in keywords if key in one})]})
        for keyword in keywords:
            data.pop(keyword, None)
    data.SharedFunctionalGroupsSequence = [item(PlaneOrientationSequence=frames[0].PlaneOrientationSequence)]
    for frame in frames:
        del frame.PlaneOrientationSequence
    data.PerFrameFunctionalGroupsSequence = frames
    data.NumberOfFrames = len(series)
    data.PixelData = b"".join(one.PixelData for one in series)
    return data


def structure_set(structures, frame_of_reference=FRAME_OF_REFERENCE):
    """Return an RTSTRUCT. Each name has a list of contours, each of them rows of voxel indices (z, y, x)."""

    def contour(voxels):
        points = np.round(np.multiply(voxels, SPACING)[:, ::-1] + ORIGIN, 2)
        kind = "POINT" if len(points) == 1 else "CLOSED_PLANAR"
        return item(ContourGeometricType=kind, ContourData=points.ravel().tolist())

    return instance(
        uid.RTStructureSetStorage,
        Modality="RTSTRUCT",
        SeriesInstanceUID="1.2.6",
        StructureSetROISequence=[
            item(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=frame_of_reference)
            for number, name in enumerate(structures, 1)
        ],
        ROIContourSequence=[
            item(ReferencedROINumber=number, ContourSequence=list(map(contour, contours)))
            for number, contours in enumerate(structures.values(), 1)
        ],
    )


def save(path, data):
    data.save_as(path, enforce_file_format=True)
    return Path(path)


def save_folder(folder, series):
    """Save the files under names that are not in their order."""
    Path(folder).mkdir()
    for number, data in zip(np.random.default_rng(0).permutation(len(series)), series, strict=True):
        save(Path(folder, f"IM{number}"), data)
    return Path(folder)
