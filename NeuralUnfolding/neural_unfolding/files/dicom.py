"""A flat image as DICOM: one multi-frame secondary capture in the source's study.

It has no position, orientation, spacing or frame of reference, since a curved sheet has none.
"""

import copy
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from PIL import Image
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.tag import Tag
from pydicom.uid import (
    ExplicitVRLittleEndian,
    MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
    generate_uid,
)

from neural_anatomy.errors import InputError
from neural_anatomy.files import drawing
from neural_unfolding.files.dicom_source import IMPLEMENTATION
from neural_unfolding.files.picture import draw_bridges, notes_legend, with_frame
from neural_unfolding.files.preview import draw_marks, marks_legend
from neural_unfolding.jobs.unfolding import Unfolding

# Written even if empty, as the standard asks, and then those that are only passed on.
IDENTITY = [
    "PatientName",
    "PatientID",
    "PatientBirthDate",
    "PatientSex",
    "StudyInstanceUID",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "AccessionNumber",
    "ReferringPhysicianName",
]
PASSED_ON = [
    "IssuerOfPatientID",
    "StudyDescription",
    "PatientIdentityRemoved",
    "DeidentificationMethod",
]
SERIES_NUMBER = 9000
LEAST_PIXELS = 512
MAX_SIDE, MAX_BYTES, LEVELS = 2**16 - 1, 2**32 - 2, 65_000
HATCH_PIXELS = 8


def _annotations(frame: Unfolding, caption: str, zoom: int) -> tuple[np.ndarray, tuple[slice, ...]]:
    """A mask of the page's burnt-in pixels, and the image's place on the page."""
    rows, columns = (zoom * size for size in frame.image.raster.shape)
    picture = Image.new("RGB", (columns, rows), drawing.BACKGROUND)
    draw_marks(picture, frame)
    draw_bridges(picture, frame)
    notes = [caption, *(text for text, _colour in notes_legend(frame, "Hatched"))]
    legend = [[("NOT FOR MEASUREMENT", drawing.WHITE)], [(n, drawing.WHITE) for n in notes]]
    page, (left, top) = with_frame(picture, frame, [*legend, marks_legend(frame)])
    ink = np.any([np.array(channel) > 110 for channel in page.split()], axis=0)
    return ink, (slice(top, top + rows), slice(left, left + columns))


def _pixels(
    frames: Sequence[tuple[str, Unfolding]], limits: tuple[float, float]
) -> tuple[np.ndarray, float, float]:
    """Stored values, slope and intercept. 0 is padding, and ink is the window's white."""
    images = [frame.image for _, frame in frames]
    low = np.floor(min(limits[0], *(float(image.values.min()) for image in images)))
    high = max(limits[1], *(float(image.values.max()) for image in images))
    slope = 1.0 if 500 <= high - low <= LEVELS else float(f"{(high - low) / LEVELS:.3g}")
    intercept = float(f"{low - slope:.9g}")

    def stored(values: np.ndarray | float) -> np.ndarray:
        return np.rint((np.asarray(values, float) - intercept) / slope).clip(1, 2**16 - 1)

    zoom = -(-LEAST_PIXELS // max(images[0].raster.shape))  # whole, so that values stay exact
    hatch = np.add.outer(*(np.arange(zoom * n) for n in images[0].raster.shape)) % HATCH_PIXELS == 0
    pages = []
    for (caption, frame), image in zip(frames, images, strict=True):
        ink, place = _annotations(frame, caption, zoom)
        values = (stored(image.values) * image.inside).repeat(zoom, 0).repeat(zoom, 1)
        values[(values == 0) & hatch] = stored(sum(limits) / 2)
        page = np.zeros(ink.shape, "<u2")
        page[place] = values
        page[ink] = stored(limits[1])
        pages.append(page)
    height = max(map(len, pages))  # legends differ in length
    if max(height, len(pages[0].T)) > MAX_SIDE or len(pages) * pages[0].nbytes > MAX_BYTES:
        raise InputError("The image is too large for DICOM: choose a larger pixel.")
    return np.array([np.pad(p, ((0, height - len(p)), (0, 0))) for p in pages]), slope, intercept


def write_dicom(
    frames: Sequence[tuple[str, Unfolding]],
    limits: tuple[float, float],
    source: Sequence[Dataset],
    path: str | Path,
    number: int = 1,
) -> None:
    """Write layers or slabs of one sheet as a new series.

    Args:
        frames: Each frame's caption, and the sheet with that layer or slab as its image.
        limits: The values shown as black and as white.
        source: Headers of the scan's series, which give the patient and the study.
            `check_source` must have passed them.
        path: The file to write.
        number: The sheet's number, from 1.
    """
    sheet, first = frames[0][1], source[0]
    pixels, slope, intercept = _pixels(frames, limits)
    now = datetime.now()
    letters = str.maketrans("SI", "HF")
    values: dict[Any, Any] = {
        "SpecificCharacterSet": "ISO_IR 192",
        "SOPClassUID": MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
        "SOPInstanceUID": generate_uid(None),
        "SeriesInstanceUID": generate_uid(None),
        "SeriesNumber": SERIES_NUMBER + number,
        "SeriesDescription": f"Unfolded sheet {number}, not for measurement",
        "InstanceNumber": 1,
        "ContentDate": f"{now:%Y%m%d}",
        "ContentTime": f"{now:%H%M%S}",
        "Modality": "OT",
        "Laterality": "",
        "Manufacturer": "NeuralAnatomy",
        "ConversionType": "WSD",
        "ImageType": ["DERIVED", "SECONDARY"],
        "DerivationDescription": "Curved reformation along a fitted sheet",
        "PatientOrientation": [
            sheet.review.letters[e].translate(letters) for e in ("right", "bottom")
        ],
        "BurnedInAnnotation": "NO",  # the attribute asks about text that identifies the patient
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "PresentationLUTShape": "IDENTITY",
        "NumberOfFrames": len(pixels),
        "Rows": pixels.shape[1],
        "Columns": pixels.shape[2],
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 0,
        "RescaleSlope": f"{slope:g}",
        "RescaleIntercept": f"{intercept:.9g}",
        "RescaleType": "HU" if {h.get("Modality") for h in source} == {"CT"} else "US",
        "WindowCenter": f"{sum(limits) / 2:.6g}",
        "WindowWidth": f"{limits[1] - limits[0]:.6g}",
        "VOILUTFunction": "LINEAR_EXACT" if limits[1] - limits[0] < 100 else "LINEAR",
    }
    if len(frames) > 1:
        values["FrameIncrementPointer"] = Tag("FrameLabelVector")
        values["FrameLabelVector"] = [
            caption.removeprefix("Layer at ")[:16] for caption, _ in frames
        ]
    dataset = Dataset()
    dataset.update(values)
    for keyword in IDENTITY + [keyword for keyword in PASSED_ON if first.get(keyword)]:
        value = first.get(keyword) or ""
        setattr(dataset, keyword, str(value) if keyword.endswith("Name") else value)
    if codes := first.get("DeidentificationMethodCodeSequence"):
        dataset.DeidentificationMethodCodeSequence = copy.deepcopy(codes)
    dataset.add_new("PixelPaddingValue", "US", 0)
    dataset.add_new("PixelData", "OW", pixels.tobytes())
    meta: dict[Any, Any] = {
        "FileMetaInformationGroupLength": 0,  # set on writing
        "FileMetaInformationVersion": b"\0\1",
        "MediaStorageSOPClassUID": dataset.SOPClassUID,
        "MediaStorageSOPInstanceUID": dataset.SOPInstanceUID,
        "TransferSyntaxUID": ExplicitVRLittleEndian,
        "ImplementationClassUID": IMPLEMENTATION,
    }
    dataset.preamble, dataset.file_meta = bytes(128), FileMetaDataset()
    dataset.file_meta.update(meta)
    pydicom.dcmwrite(path, dataset)
