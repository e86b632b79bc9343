"""Which way up, and from which side, the sheet is shown."""

import numpy as np

from neural_anatomy.core.polylines import unit_vectors
from neural_unfolding.fit.sheet import Sheet

LEFT, BACK, HEAD = np.eye(3)
SAGITTAL_COSINE = 0.85  # only a sheet that faces sideways this much gives up right-on-the-left
VIEW_COSINE = 0.55  # a sheet that faces a view less than this is not seen from there
DIRECTION_REACH_UNITS = 5.0  # this far beside the targets counts too, so a straight one has a plane
# The patient's directions down and across the image, in each standard view.
VIEWS = {"front": (-HEAD, LEFT), "feet": (BACK, LEFT), "left": (-HEAD, BACK)}
LETTERS = ("RL", "AP", "IS")


def image_directions(sheet: Sheet, uv: np.ndarray, unit: float = 1.0) -> np.ndarray:
    """The patient's mean directions down and across the image, by linear regression.

    Args:
        sheet: The fitted sheet.
        uv: (n, 2) of the targets, in the sheet's unit.
        unit: The fit's unit, in the sheet's.

    Returns:
        (2, 3) LPS vectors.
    """
    sides = DIRECTION_REACH_UNITS * unit * np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])
    around = (uv[:: max(1, len(uv) // 300), None] + sides).reshape(-1, 2)
    points = sheet.points(around)
    return np.linalg.lstsq(around - around.mean(0), points - points.mean(0), rcond=None)[0]


def upright_rotation(sheet: Sheet, uv: np.ndarray, axial_cosine: float = 0.0) -> np.ndarray:
    """The 2x2 rotation or reflection that takes uv to a radiologist's view.

    That is from the front with the head up, from the feet with the front up, or from the left.

    Args:
        sheet: In the fit's unit.
        uv: (n, 2) of the targets.
        axial_cosine: A sheet that faces the feet less than this is never seen from them.
    """
    directions = image_directions(sheet, uv)
    facing = np.abs(np.cross(*directions))
    view = "feet" if facing[2] > max(facing[1], axial_cosine * np.linalg.norm(facing)) else "front"
    if facing[0] > SAGITTAL_COSINE * np.linalg.norm(facing):
        view = "left"
    left, _, right = np.linalg.svd(directions @ np.transpose(VIEWS[view]))
    return left @ right


def edge_letters(directions: np.ndarray) -> dict[str, str]:
    """The patient's direction at each edge of the image, from (2, 3) `image_directions`.

    Returns:
        For "top", "bottom", "left" and "right", a letter such as "S", or two if it is oblique.
    """

    def name(direction: np.ndarray) -> str:
        sizes = np.abs(direction)
        axes = [axis for axis in np.argsort(-sizes)[:2] if sizes[axis] >= 0.5 * sizes.max()]
        return "".join(LETTERS[axis][int(direction[axis] > 0)] for axis in axes)

    down, right = directions
    return {"top": name(-down), "bottom": name(down), "left": name(-right), "right": name(right)}


def unmet_view(directions: np.ndarray, view: str) -> str | None:
    """A warning if a sheet with these (2, 3) `image_directions` does not face one of VIEWS."""
    facing = np.abs(unit_vectors(np.cross(*directions)))
    cosines = {name: facing @ np.abs(np.cross(*axes)) for name, axes in VIEWS.items()}
    if view not in VIEWS or cosines[view] > VIEW_COSINE:
        return None
    return (
        f"The sheet cannot be seen from the {view}, since it faces the "
        f"{max(cosines, key=cosines.__getitem__)}: go by the letters at its edges."
    )
