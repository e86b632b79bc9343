"""Synthetic defects, as approximate signed distances (z, y, x) in mm, negative inside."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from skull_rearrange.bone.fields import constant, transform
from skull_rearrange.bone.head_frame import COARSE_MM, COARSE_SHAPE

FAR_MM = 30.0
MEAN_HALF_AXES_MM = np.array([64.0, 85.0, 64.0])
# Share, degrees round from the front, degrees up from level, and half-width in mm.
SITES = {
    "anywhere": (0.22, (0, 180), (-25, 90), (12, 55)),
    "hemicraniectomy": (0.27, (70, 105), (-2, 30), (40, 64)),
    "bifrontal": (0.16, (0, 10), (12, 45), (32, 58)),
    "fronto-orbital": (0.15, (10, 45), (-12, 18), (15, 36)),
    "midline": (0.1, (0, 180), (60, 90), (25, 55)),
    "occipital": (0.1, (135, 180), (-35, 20), (18, 45)),
}


class DefectMaker:
    """Draws random defects on the coarse grid, whose `points` (z, y, x, 3) are in millimetres."""

    def __init__(self, points: torch.Tensor, random: np.random.Generator) -> None:
        self.points, self.random, self.device = points, random, points.device
        # Surgeons leave the middle of the skull base alone.
        ellipsoid = (points / constant(MEAN_HALF_AXES_MM, self.device))[..., :2].norm(dim=-1)
        self.base = torch.minimum(-12 - points[..., 2], (0.62 - ellipsoid) * 70)

    def any(self, box_share: float) -> torch.Tensor:
        """Draw up to two defects that spare the skull base. `box_share` is the chance of a box."""
        kind = self.random.random()
        if kind < 0.03:
            return torch.full(COARSE_SHAPE, FAR_MM, device=self.device)
        field = self.box() if kind < 0.03 + box_share else self.at_site(*self._site())
        if self.random.random() < 0.35:
            second = self.at_site(*self._site("anywhere"), largest_mm=self.random.uniform(5, 35))
            field = torch.minimum(field, second)
        return torch.maximum(field, self.base).clamp(-FAR_MM, FAR_MM)

    def _site(self, name: str | None = None) -> tuple[np.ndarray, float]:
        name = name or self.random.choice(list(SITES), p=[site[0] for site in SITES.values()])
        around, up, size = (self.random.uniform(*limits) for limits in SITES[str(name)][1:])
        around, up = np.radians([around * self.random.choice([-1, 1]), up])
        ray = np.array([np.sin(around) * np.cos(up), -np.cos(around) * np.cos(up), np.sin(up)])
        return ray / np.linalg.norm(ray / MEAN_HALF_AXES_MM), size

    def at_site(self, centre: np.ndarray, size: float, largest_mm: float = np.inf) -> torch.Tensor:
        """Draw a flap or balls at `centre` (3,), with the half-width `size`, both in mm."""
        shape = self.balls if self.random.random() < 0.25 else self.flap
        field = shape(centre, min(size, largest_mm))
        if self.random.random() < 0.5:  # a nibbled or resorbed edge
            field = field + self.noise(self.random.uniform(4, 12)) * self.random.uniform(0, 2.5)
        return field

    def flap(self, centre: np.ndarray, size: float) -> torch.Tensor:
        """A sawn outline, with walls from parallel to pointing at the middle of the head."""
        random = self.random
        axis = centre / MEAN_HALF_AXES_MM**2
        axis = axis / np.linalg.norm(axis) + random.normal(0, 0.1, 3)
        upright = Rotation.align_vectors([axis, [0, 0.01, 1]], [[0, 0, 1], [0, 1, 0]], [np.inf, 1])
        spin = random.normal(0, 0.25) if size > 35 else random.uniform(0, np.pi)
        frame = (upright[0] * Rotation.from_rotvec([0, 0, spin])).as_matrix()
        x, y, z = self._local(centre, frame).unbind(-1)
        aspect, power = random.uniform(0.95, 1.25), random.choice([2, 2, 2.5, 4])
        reach = ((x / aspect).abs() ** power + (y * aspect).abs() ** power) ** (1 / power)
        orders = np.arange(2, 10)
        sizes = random.normal(0, random.choice([0.02, 0.1, 0.2]), len(orders)) / orders
        waves = constant([orders, random.uniform(0, 7, len(orders)), sizes], self.device)
        waviness = torch.cos(torch.atan2(y, x)[..., None] * waves[0] + waves[1]) @ waves[2]
        rim_depth = size**2 / 110
        taper = 1 + (z + rim_depth) * random.choice([0, random.uniform(0, 1), 1]) / (75 - rim_depth)
        wall = (reach - size * (power / 2) ** -0.2 * (1 + waviness) * taper) / (1 + size / 200)
        return torch.maximum(wall, -z - rim_depth - random.uniform(18, 30))

    def balls(self, centre: np.ndarray, size: float) -> torch.Tensor:
        """A ball or an ellipsoid, with smaller balls on its surface."""
        radii = size * self.random.uniform(0.85, 1.2, 3)
        offsets = self._local(centre * self.random.uniform(0.95, 1.1), np.eye(3))
        field = ((offsets / constant(radii, self.device)).norm(dim=-1) - 1) * size
        for _ in range(self.random.choice([0, 0, 2, 4, 7])):
            place = Rotation.random(None, self.random).apply([size * 0.85, 0, 0])
            lobe = (offsets - constant(place, self.device)).norm(dim=-1)
            field = torch.minimum(field, lobe - min(size, 40) * self.random.uniform(0.3, 0.6))
        return field

    def box(self) -> torch.Tensor:
        """A straight-walled cut from above, with burr holes at its corners."""
        random = self.random
        turn = random.normal(0, [0.2, 0.05, 0.07])
        corner = np.array([random.normal(0, 7), random.uniform(-5, 45), random.uniform(0, 35)])
        if random.random() < 0.2:
            turn[2], corner[1] = random.uniform(0, 7), random.uniform(-30, 10)
        frame = Rotation.from_euler("xyz", turn).as_matrix()
        x, y, z = self._local(frame @ corner, frame).unbind(-1)
        half_width, length = random.uniform(28, 50), random.uniform(50, 100)
        across, along = x.abs() - half_width, (y - length / 2).abs() - length / 2
        burr = torch.hypot(across, along) - random.uniform(0, 8)
        return torch.maximum(torch.minimum(torch.maximum(across, along), burr), -z)

    def noise(self, grain_mm: float, channels: int = 1) -> torch.Tensor:
        """Smooth noise of unit variance."""
        bases = []
        for size in COARSE_SHAPE:
            places = np.arange(size) * COARSE_MM / grain_mm
            knots = np.arange(-1, places[-1] + 2) - self.random.random()
            basis = np.exp(-((places[:, None] - knots) ** 2))
            bases.append(constant(basis / np.linalg.norm(basis, axis=1)[:, None], self.device))
        shape = channels, *(basis.shape[1] for basis in bases)
        values = constant(self.random.standard_normal(shape, np.float32), self.device)
        values = bases[1] @ values @ bases[2].T
        return (bases[0] @ values.flatten(2)).reshape(channels, *COARSE_SHAPE).squeeze(0)

    def _local(self, origin: np.ndarray, frame: np.ndarray) -> torch.Tensor:
        to_local = np.column_stack([frame.T, -frame.T @ origin])
        return transform(to_local, self.points)
