"""Between the flat image and the patient, both ways, and measuring in the patient.

Flat coordinates are those of the flat NRRD files: mm to the right of the first pixel's centre,
mm below it, and depth from the sheet away from the viewer.
"""

from copy import copy
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.spatial import cKDTree

from neural_anatomy.core.polylines import resample, step_lengths, unit_vectors
from neural_anatomy.errors import InputError
from neural_unfolding.fit.sheet import Sheet, layer_offset
from neural_unfolding.reformat.flat_image import Raster
from neural_unfolding.reformat.spin import Strips
from neural_unfolding.targets.markups import Markup
from neural_unfolding.targets.target import Target

SEEDS = 60_000  # pixels from which Newton's method may start,
CANDIDATES = 4  # and how many of the nearest are tried for each point
NEWTON_STEPS = 12
MAX_STEPS_ALONG = 20_000


def normals_from(down: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Unit vectors (..., 3) away from the viewer, from the sheet's tangents (..., 3)."""
    return unit_vectors(np.cross(right, down))


class FlatMap:
    """The mapping between the patient and one flat image: a `sheet` in mm, seen on a `raster`."""

    def __init__(self, sheet: Sheet, raster: Raster) -> None:
        self.sheet, self.raster = sheet, raster
        self._spin: tuple[Strips, float] | None = None
        self._seeds = cache(self._make_seeds)  # spun copies share them

    def spun(self, strips: Strips, degrees: float) -> "FlatMap":
        """The mapping of this image after its `strips` have been turned. It is quick to make."""
        mapping = copy(self)
        mapping._spin = (strips, degrees) if degrees else None
        return mapping

    def to_patient(self, flat: np.ndarray) -> np.ndarray:
        """LPS points of flat coordinates, both (n, 3)."""
        flat = np.reshape(flat, (-1, 3))
        uv = self.raster.origin + flat[:, 1::-1]
        frames = self.sheet.frames(uv)
        offsets = np.reshape(layer_offset(flat[:, 2], self.sheet.thickness_at(uv)), (-1, 1))
        points = frames[:, 0] + offsets * normals_from(frames[:, 1], frames[:, 2])
        if self._spin:
            strips, degrees = self._spin
            held, spokes = strips.spokes(uv, frames[:, 0])
            points[held] = spokes.points(degrees, flat[held, 2]).T
        return points

    def on_image(self, flat: np.ndarray) -> np.ndarray:
        """Which of the (n, 3) flat coordinates lie within the image's edges, at any depth."""
        pixels, shape = flat[:, 1::-1] / self.raster.pixel, np.array(self.raster.shape)
        return np.all((pixels >= -0.5) & (pixels <= shape - 0.5), axis=1)

    def _make_seeds(self) -> tuple[cKDTree, np.ndarray]:
        stride = int(np.ceil(np.sqrt(np.prod(self.raster.shape) / SEEDS)))
        down, right = (axis[::stride] for axis in self.raster.axes)
        flat = np.stack(np.meshgrid(right - right[0], down - down[0], 0), -1).reshape(-1, 3)
        return cKDTree(self.sheet.grid(down, right).reshape(-1, 3), balanced_tree=False), flat

    def to_flat(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find the flat coordinates of (n, 3) LPS points, by Newton's method.

        Where the sheet passes a point more than once, the nearest pass is taken.

        Returns:
            (n, 3) flat coordinates, and a mask (n,) of the points that the image or a layer shows.
        """
        points = np.reshape(points, (-1, 3))
        tree, seeds = self._seeds()
        nearest = tree.query(points, min(CANDIDATES, len(seeds)))[1].reshape(len(points), -1)
        flat, goals = seeds[nearest.ravel()], np.repeat(points, nearest.shape[1], 0)
        epsilon, longest = self.raster.pixel / 100, self.sheet.cell
        for _ in range(NEWTON_STEPS):
            here = self.to_patient(flat)
            slopes = np.stack([self.to_patient(flat + epsilon * e) - here for e in np.eye(3)], 1)
            slopes /= epsilon
            metric = slopes @ slopes.swapaxes(1, 2) + 1e-4 * np.eye(3)
            step = np.linalg.solve(metric, slopes @ (goals - here)[..., None])[..., 0]
            flat = flat + step.clip([-longest, -longest, -np.inf], [longest, longest, np.inf])
            if np.abs(step).max() < epsilon / 10:
                break
        residuals = np.linalg.norm(self.to_patient(flat) - goals, axis=1)
        shown = (residuals < self.raster.pixel / 10) & self.on_image(flat)
        order = np.where(shown, np.abs(flat[:, 2]), np.inf).reshape(nearest.shape)
        best = order.argmin(1) + nearest.shape[1] * np.arange(len(points))
        return flat[best], shown[best]

    def _close_points(self, flat: np.ndarray) -> np.ndarray:
        flat = Target("path", flat).points
        spacing = max(self.raster.pixel, step_lengths(flat).sum() / MAX_STEPS_ALONG)
        legs = [resample(flat[at : at + 2], spacing)[1:] for at in range(len(flat) - 1)]
        return np.concatenate([flat[:1], *legs])

    def path_in_patient(self, flat: np.ndarray) -> np.ndarray:
        """The close LPS points (m, 3) under a flat polyline (n, 3), following the sheet's bends."""
        return self.to_patient(self._close_points(flat))

    def crosses_seam(self, flat: np.ndarray) -> bool:
        """Whether a flat polyline (n, 3) leaves a spun strip, and so jumps in the patient."""
        if not self._spin:
            return False
        strips, uv = self._spin[0], self.raster.origin + self._close_points(flat)[:, 1::-1]
        return bool(np.ptp(strips.labels[self.raster.nearest(uv)]))

    def measure(self, flat: Markup) -> dict[str, float]:
        """Measure in the patient a markup that is given in flat coordinates.

        Returns:
            "angle_degrees" for an angle. For a line or a curve, "length_mm" along the sheet and,
            unless it is closed, "distance_mm" straight between its ends. Nothing for points.
            A path across a seam of a spun image has no length.
        """
        points = self.to_patient(flat.points)
        if flat.kind == "Angle":
            if len(points) != 3:
                return {}
            one, other = points[[0, 2]] - points[1]
            sine = np.linalg.norm(np.cross(one, other))
            return {"angle_degrees": float(np.degrees(np.arctan2(sine, one @ other)))}
        if flat.kind == "Fiducial" or len(points) < 2:
            return {}
        path, along = flat.target().points, {}
        if not self.crosses_seam(path):
            along = {"length_mm": float(step_lengths(self.path_in_patient(path)).sum())}
        straight = {"distance_mm": float(np.linalg.norm(points[-1] - points[0]))}
        return along if flat.kind == "ClosedCurve" else along | straight


def markup_in_patient(mapping: FlatMap, flat: Markup) -> Markup:
    """A markup in LPS, from one in flat coordinates. A point off the image is an InputError."""
    if not (on_image := mapping.on_image(flat.points)).all():
        raise InputError(f"Point {on_image.argmin() + 1} of '{flat.name}' is off the flat image.")
    return replace(flat, points=mapping.to_patient(flat.points))


def markup_on_sheet(mapping: FlatMap, markup: Markup) -> tuple[Markup | None, int]:
    """An LPS markup in flat coordinates, and how many of its points no layer shows.

    What is left of a markup that loses points is a point list, so that it measures nothing. It is
    None if no point is left.
    """
    flat, shown = mapping.to_flat(markup.points)
    if shown.all():
        return replace(markup, points=flat), 0
    rest = Markup(markup.name, "Fiducial", flat[shown]) if shown.any() else None
    return rest, int(np.count_nonzero(~shown))
