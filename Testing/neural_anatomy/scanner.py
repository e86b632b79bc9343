"""Writes volumes as DICOM, in the forms that hospitals send."""

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from scipy import ndimage

from neural_anatomy.core.volume import Volume

STUDY, INTERCEPT = "1.2.826.0.1.3680043.8.498.1", -1024


def filled(dataset=None, **values):
    dataset = Dataset() if dataset is None else dataset
    for keyword, value in values.items():
        setattr(dataset, keyword, value)
    return dataset


def decimals(values):
    return [f"{value:.6f}" for value in np.ravel(values)]


def geometry(volume, k):
    """Each functional group's attributes for one slice."""
    axes = (volume.ijk_to_lps[:3, :2] / volume.spacing[:2]).T
    return {
        "PlanePosition": {"ImagePositionPatient": decimals(volume.to_lps(np.array([0, 0, k])))},
        "PlaneOrientation": {"ImageOrientationPatient": decimals(axes)},
        "PixelMeasures": {
            "PixelSpacing": decimals(volume.spacing[1::-1]),
            "SliceThickness": f"{volume.spacing[2]:.3f}",
        },
        "PixelValueTransformation": {"RescaleSlope": 1, "RescaleIntercept": INTERCEPT},
    }


def image(voxels, kind, number, **values):
    dataset = filled(
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=kind,
        SOPInstanceUID=uid.generate_uid(),
        StudyInstanceUID=STUDY,
        SeriesInstanceUID=f"{STUDY}.{number}",
        SeriesNumber=number,
        PatientName="Müller^Zoë",
        PatientID="P-1",
        Modality="CT",
        ImageType=["ORIGINAL", "PRIMARY", "AXIAL"],
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        Rows=voxels.shape[-2],
        Columns=voxels.shape[-1],
        BitsAllocated=16,
        BitsStored=16,
        HighBit=15,
        PixelRepresentation=0,
    )
    dataset.add_new("PixelData", "OW", (voxels - INTERCEPT).astype("<u2").tobytes())
    dataset.preamble = bytes(128)
    dataset.file_meta = filled(
        FileMetaDataset(),
        FileMetaInformationGroupLength=0,
        MediaStorageSOPClassUID=kind,
        MediaStorageSOPInstanceUID=dataset.SOPInstanceUID,
        TransferSyntaxUID=uid.ExplicitVRLittleEndian,
    )
    return filled(dataset, **values)


def compress(dataset, compressor, scratch):
    stored = np.frombuffer(dataset.PixelData, "<u2").reshape(dataset.Rows, dataset.Columns)
    writer = sitk.ImageFileWriter()
    writer.SetImageIO("GDCMImageIO")
    writer.Execute(sitk.GetImageFromArray(stored), str(scratch), True, -1)
    if compressor != "JPEG2000":  # which is ITK's default
        writer.SetCompressor(compressor)
        writer.Execute(sitk.GetImageFromArray(stored))
    packed = pydicom.dcmread(scratch)
    dataset["PixelData"] = packed["PixelData"]
    dataset.file_meta.TransferSyntaxUID = packed.file_meta.TransferSyntaxUID


def write_series(volume, folder, number=3, kept=None, compressor=None, **values):
    """The files of the `kept` slices, in their order. The names are in another."""
    folder.mkdir(parents=True, exist_ok=True)
    kept = range(len(volume.voxels)) if kept is None else kept
    paths = [folder / f"IM{number}-{n}" for n in np.random.default_rng(0).permutation(len(kept))]
    for k, path in zip(kept, paths, strict=True):
        own = {key: v for group in geometry(volume, k).values() for key, v in group.items()}
        dataset = image(volume.voxels[k], uid.CTImageStorage, number, **own | values)
        if compressor:
            compress(dataset, compressor, path)
        pydicom.dcmwrite(path, dataset)
    return paths


def write_frames(volume, path):
    """An enhanced CT, with its frames from last to first."""

    def groups(k, names):
        found = geometry(volume, k)
        return filled(**{f"{name}Sequence": [filled(**found[name])] for name in names})

    count = len(volume.voxels)
    dataset = image(volume.voxels[::-1], uid.EnhancedCTImageStorage, 7, NumberOfFrames=count)
    dataset.SharedFunctionalGroupsSequence = [groups(0, list(geometry(volume, 0))[1:])]
    dataset.PerFrameFunctionalGroupsSequence = [
        groups(k, ["PlanePosition"]) for k in reversed(range(count))
    ]
    pydicom.dcmwrite(path, dataset)


def rescanned(volume, steps_mm, tilt_degrees=0.0):
    """The same patient, with the gantry tilted. The table still moves straight along z."""
    ends = [(0, size - 1) for size in volume.voxels.shape[::-1]]
    corners = volume.to_lps(np.stack(np.meshgrid(*ends), -1).reshape(-1, 3))
    tilt, matrix = np.radians(tilt_degrees), np.diag([*steps_mm, 1.0])
    matrix[1:3, 1] = steps_mm[1] * np.cos(tilt), -steps_mm[1] * np.sin(tilt)
    ijk = corners @ np.linalg.inv(matrix[:3, :3]).T
    matrix[:3, 3] = matrix[:3, :3] @ ijk.min(0)
    flip = [2, 1, 0, 3]
    to_old = (np.linalg.inv(volume.ijk_to_lps) @ matrix)[np.ix_(flip, flip)]
    shape = tuple(np.ceil(np.ptp(ijk, axis=0)).astype(int)[::-1])
    voxels = ndimage.affine_transform(volume.voxels, to_old, 0, shape, order=1, cval=-1000)
    return Volume(voxels, matrix)


def as_ct(mask):
    shares = ndimage.gaussian_filter(mask.voxels.astype(np.float32), 0.7)
    return mask.with_voxels((2400 * shares - 1000).astype(np.int16))
