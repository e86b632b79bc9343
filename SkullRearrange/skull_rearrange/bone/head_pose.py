"""The head's size and pose in the scan, and what they say about the header. Needs no torch."""

import numpy as np
from scipy import linalg
from scipy.spatial.transform import Rotation

from neural_anatomy.core.volume import Volume
from skull_rearrange.bone.head_frame import MEAN_VAULT_MM

LARGEST_TURN_DEGREES = 120  # no neck bends so far
ADVICE = "Correct the header. If you know that it is right, use Trust header (--trust-header)."
STRETCHES = (0.87, 1.14)  # across the slices, against the other axes. Real heads: 0.93 to 1.07.


def head_axes(lps_to_head: np.ndarray) -> np.ndarray:
    """The rotation (3, 3) from LPS to the head's frame, without its scaling."""
    return linalg.polar(lps_to_head[:3, :3])[0]


def head_figures(lps_to_head: np.ndarray) -> dict[str, float]:
    """The vault's size, as that of the mean skull fitted to it, and its pose against the scan.

    Pitch is positive with the chin up, roll with the crown towards the left, and yaw with the face
    turned to the left.
    """
    size_mm = MEAN_VAULT_MM / np.linalg.norm(lps_to_head[:3, :3], axis=1)
    angles = Rotation.from_matrix(head_axes(lps_to_head).T).as_euler("xyz", degrees=True)
    names = "width_mm", "length_mm", "height_mm", "pitch_degrees", "roll_degrees", "yaw_degrees"
    return dict(zip(names, np.r_[size_mm, angles * (-1, 1, 1)].round(1).tolist(), strict=True))


def slice_axis(scan: Volume) -> int:
    """0, 1 or 2 for i, j or k: the axis whose spacing differs from the other two, or else k."""
    square = (a for a in (2, 1, 0) if np.ptp(np.delete(np.log(scan.spacing), a)) < 0.01)
    return next(square, 2)


def header_faults(lps_to_head: np.ndarray, scan: Volume) -> list[str]:
    """One sentence for each reason to doubt the scan's orientation or spacing.

    A mirrored skull looks like a turned one, so a turn that no patient makes is the only sign.
    """
    faults = []
    _, backward, upward = np.degrees(np.arccos(np.diag(head_axes(lps_to_head)).clip(-1, 1)))
    if max(backward, upward) > LARGEST_TURN_DEGREES:
        turn = "upside down" if upward > LARGEST_TURN_DEGREES else "back to front"
        faults.append(f"The head is {turn} against its header, so left and right may be swapped.")

    spacing, axis = scan.spacing, slice_axis(scan)
    sizes = spacing / np.linalg.norm(lps_to_head[:3, :3] @ scan.ijk_to_lps[:3, :3], axis=0)
    stretch = sizes[axis] / np.sqrt(np.delete(sizes, axis).prod())
    if not STRETCHES[0] < stretch < STRETCHES[1]:
        faults.append(
            f"The head is too {'long' if stretch > 1 else 'short'} across the slices for its other "
            f"sizes, so the slice spacing of {spacing[axis]:.2f} mm is probably wrong."
        )
    return faults
