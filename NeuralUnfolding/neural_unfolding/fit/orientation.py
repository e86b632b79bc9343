"""Which way up, and from which side, the sheet is shown."""

import numpy as np

from neural_unfolding.fit.sheet import Sheet

LEFT, BACK, HEAD = np.eye(3)
SAGITTAL_COSINE = 0.85  # only a sheet that faces sideways this much gives up right-on-the-left
TREND_UNITS = 5.0
LETTERS = ("RL", "AP", "IS")


def trend(sheet: Sheet, uv: np.ndarray, reach: float) -> np.ndarray:
    """(2, 3): how the patient's point moves, on the whole, down and across the image.

    Places `reach` to each side count too, so that one straight curve has an answer.
    """
    sides = reach * np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])
    around = (uv[:: max(1, len(uv) // 300), None] + sides).reshape(-1, 2)
    points = sheet.points(around)
    return np.linalg.lstsq(around - around.mean(0), points - points.mean(0), rcond=None)[0]


def upright_turn(moves: np.ndarray) -> np.ndarray:
    """The orthogonal matrix that takes flat places to a radiologist's view, given their `trend`.

    That is from the front with the head up, from the feet with the front up, or from the left.
    """
    facing = np.abs(np.cross(*moves))
    if facing[0] > SAGITTAL_COSINE * np.linalg.norm(facing):
        view = [-HEAD, BACK]
    else:
        view = [BACK if facing[2] > facing[1] else -HEAD, LEFT]
    left, _, right = np.linalg.svd(moves @ np.transpose(view))
    return left @ right


def edge_letters(moves: np.ndarray) -> dict[str, str]:
    """The patient's direction at each edge of the image. An oblique one takes two letters."""

    def name(direction: np.ndarray) -> str:
        sizes = np.abs(direction)
        axes = [axis for axis in np.argsort(-sizes)[:2] if sizes[axis] >= 0.5 * sizes.max()]
        return "".join(LETTERS[axis][int(direction[axis] > 0)] for axis in axes)

    down, right = moves
    return {"top": name(-down), "bottom": name(down), "left": name(-right), "right": name(right)}
