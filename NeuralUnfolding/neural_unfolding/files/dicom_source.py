"""The DICOM study that an export is filed in, and the proof that it is the unfolded scan's."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset
from scipy import ndimage

from neural_anatomy.core.lookup import is_inside, sample
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.files.dicom import dicom_files, parsing
from neural_anatomy.files.formats import refuse_unread_format
from neural_anatomy.files.scan import Scan
from neural_anatomy.files.series import Slice, decode, series_files, series_of, slices_of

IMPLEMENTATION = "2.25.187341270954836150226893184766405318217"  # marks our own exports
COMPARED_SLICES = 5
LEAST_PIXELS = 256
# Detail between these scales outlasts resampling, and differs between any two people.
FINEST_MM, COARSER = 1.0, 3.0
LEAST_CORRELATION = 0.85
AIR_HU = -1000  # programs differ in how they pad below it


def read_source(path: str | Path) -> list[Dataset]:
    """The headers of the series of one DICOM image, or of the images of one study in a folder."""
    path, headers = Path(path), []
    with parsing(path):
        for file in series_files(path):
            ours = file.header.file_meta.get("ImplementationClassUID") == IMPLEMENTATION
            if file.header.get("StudyInstanceUID") and "Rows" in file.header and not ours:
                headers.append(file.header)
        studies = {(str(h.StudyInstanceUID), str(h.get("PatientID"))) for h in headers}
    if not headers:
        if path.is_file() and not dicom_files(path):
            refuse_unread_format(path)
        raise InputError(f"{path} holds no DICOM image of a scan.")
    if len(studies) > 1:
        raise InputError(f"{path} holds several studies: name one file of the scan's series.")
    return headers


def check_source(source: Sequence[Dataset], scan: Volume) -> None:
    """Refuse a source unless one of its series shows the same anatomy as the scan, in its place.

    The scan may have been cropped, resampled or rescaled since it was converted.

    Args:
        source: Headers from `read_source`. Their files are read again for the pixels.
        scan: The unfolded volume. One that was read from these very headers passes.
    """
    if isinstance(scan, Scan) and any(header is source[0] for header in scan.dicom):
        return
    series: dict[tuple[str, ...], list[Slice]] = defaultdict(list)
    with parsing("The DICOM source"):
        for header in source:
            path = getattr(header, "filename", None)
            for file in dicom_files(Path(path)) if isinstance(path, str | Path) else ():
                series[series_of(header)] += (one for one in slices_of(file) if _meets(one, scan))
        if not any(series.values()):
            raise InputError(
                "The DICOM source does not cover the scan: check that it is this scan's series."
            )
        if not any(_likeness(own, scan) >= LEAST_CORRELATION for own in series.values() if own):
            raise InputError(
                "The pixels of the DICOM source differ from the scan's, so it may be another "
                "patient's: give the series that the scan was made from."
            )


def _pixel_centres(one: Slice, step: int = 1) -> np.ndarray:
    """(rows, columns, 3) LPS points."""
    rows, columns = (np.arange(0, size, step) for size in one.shape)
    return one.corner + columns[:, None] * one.axes[0] + rows[:, None, None] * one.axes[1]


def _meets(one: Slice, scan: Volume) -> bool:
    return bool(is_inside(scan, _pixel_centres(one, max(one.shape) // 64 + 1)).any())


def _likeness(slices: Sequence[Slice], scan: Volume) -> float:
    """The correlation of fine detail between a few slices and the scan at the same points."""
    normal = slices[0].normal
    ordered = sorted(slices, key=lambda one: float(one.corner @ normal))
    picked = np.unique((np.arange(COMPARED_SLICES) + 0.5) * len(ordered) // COMPARED_SLICES)
    pairs = np.hstack([_details(ordered[int(index)], scan) for index in picked])
    if pairs.shape[1] < LEAST_PIXELS or not pairs.std(1).all():
        return 0.0
    return float(np.corrcoef(pairs)[0, 1])


def _details(one: Slice, scan: Volume) -> np.ndarray:
    """(2, n): the band-passed values of the slice and of the scan, where both have some."""
    values, inside = sample(scan, _pixel_centres(one), "linear")
    sigma_mm = max(FINEST_MM, float(scan.spacing.max()) / 2, one.thickness / 2)
    sigma = sigma_mm / np.linalg.norm(one.axes, axis=1)[::-1]
    both = np.maximum([decode([one])[0], values], AIR_HU, dtype=np.float32)
    weighted = np.array([*both * inside, inside], np.float32)

    def smoothed(scale: float) -> np.ndarray:
        blurred = ndimage.gaussian_filter(weighted, (0, *(scale * sigma)))[:, inside]
        return blurred[:2] / blurred[2]

    return smoothed(1) - smoothed(COARSER)
