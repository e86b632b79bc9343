"""Scans of one vessel or one rib with a known lesion, each on a sheet that no solver made."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from neural_unfolding import api
from neural_unfolding.fit.sheet import Sheet

from .shapes import made_fit


def scan(values_at, half, spacing, noise=0.0, seed=0, blur=0.5, samples=3):
    """`values_at(x, y, z)` as a scanner sees it: averaged in voxels, blurred and noisy."""
    spacing = np.array(spacing, float)
    counts = np.ceil(2 * np.array(half) / spacing).astype(int)
    rng = np.random.default_rng(seed)
    origin = -np.array(half) + rng.uniform(0, 1, 3) * spacing
    x, y, z = (
        (start + step * (np.arange(samples * count) - (samples - 1) / 2) / samples).astype(
            np.float32
        )
        for start, step, count in zip(origin, spacing, counts, strict=True)
    )
    fine = values_at(x, y[:, None], z[:, None, None]).astype(np.float32)
    voxels = fine.reshape(counts[2], samples, counts[1], samples, counts[0], samples).mean(
        (1, 3, 5)
    )
    voxels = ndimage.gaussian_filter(voxels, blur) + rng.normal(0, noise, voxels.shape)
    matrix = np.diag([*spacing, 1.0])
    matrix[:3, 3] = origin
    return api.Volume(voxels.astype(np.float32), matrix)


def vessel(diameter, percent, shape, turn=90, values=(40, 400, 40), **scanner):
    """A vessel along x on a coronal sheet, whose least diameter is down by `percent` at x = 0.

    `shape` is "concentric", "eccentric" (a round lumen against one wall), "plaque" (a flat one on
    one side) or "slit". It narrows towards `turn` degrees from the sheet. `values` are those of
    the surroundings, the lumen and the plaque.
    """
    radius, half = diameter / 2, min(6 * diameter, 38)
    cosine, sine = np.cos(np.radians(turn)), np.sin(np.radians(turn))

    def values_at(x, y, z):
        left = 1 - percent / 100 * np.exp(-((x / max(diameter, 3)) ** 4))
        a, b = (cosine * z + sine * y) / radius, (cosine * y - sine * z) / radius
        is_open = {
            "concentric": lambda: np.hypot(a, b) < left,
            "eccentric": lambda: np.hypot(a - 1 + left, b) < left,
            "plaque": lambda: a < 2 * left - 1,
            "slit": lambda: np.hypot(a / left, b) < 1,
        }[shape]()
        return np.where(np.hypot(a, b) < 1, np.where(is_open, values[1], values[2]), values[0])

    scanner = {"spacing": (0.5, 0.5, 0.6), "noise": 12} | scanner
    volume = scan(values_at, (half + 2, diameter + 4, diameter + 4), **scanner)
    along = np.linspace(-half, half, 60)
    curve = api.Target("artery", np.c_[along, 0 * along, 0 * along])
    return volume, made_fit(lambda d, r: (r, 0 * d, -d), [curve], [np.c_[0 * along, along]])


RIB_RADIUS, RIB_HALF_LENGTH = 110.0, 75.0


def rib(lesion=None, mm=2.0, at=0.0, slope=0.3, name="Left rib 7", **scanner):
    """A hollow rib that bulges backwards and rises by `slope`, with a lesion `at` mm along it.

    Its curve is that of the sound rib. Returns the scan, the fit and the lesion's LPS point.
    """

    def surface(down, right):
        angle = right / RIB_RADIUS
        return RIB_RADIUS * np.sin(angle), RIB_RADIUS * (np.cos(angle) - 1) + 10, -down

    def values_at(x, y, z):
        y = y + RIB_RADIUS - 10
        out, right = np.hypot(x, y) - RIB_RADIUS, np.arctan2(x, y) * RIB_RADIUS
        up, along = z - slope * right, right - at
        step = mm * (along > 0) * (1 - along / 50).clip(0)
        if lesion == "step inward":
            out = out + step
        elif lesion == "step upward":
            up = up - step
        elif lesion == "angulation":
            out = out + mm * (1 - np.abs(along) / 25).clip(0)
        elif lesion == "buckle":
            out = out + mm * np.exp(-((along / 2.5) ** 2)) * (-out / 1.5).clip(0, 1)
        values = np.where(out < -5, np.float32(-800), np.float32(40))
        values = np.where(np.hypot(out / 3.5, up / 7) < 1, np.float32(1000), values)
        values = np.where(np.hypot(out / 2.3, up / 5.6) < 1, np.float32(150), values)
        if lesion == "break":
            values = np.where((np.abs(along) < mm / 2) & (out > 1), np.float32(40), values)
        return values

    scanner = {"spacing": (1.0, 1.0, 1.25), "noise": 20, "samples": 2} | scanner
    volume = scan(values_at, (74, 22, slope * RIB_HALF_LENGTH + 14), **scanner)
    right = np.linspace(-RIB_HALF_LENGTH, RIB_HALF_LENGTH, 76)
    uv = np.c_[-slope * right, right]
    knots = np.arange(-105.0, 106.0, 5)
    coefficients = np.stack(surface(*np.meshgrid(knots, knots, indexing="ij")), -1)
    curve = api.Target(name, np.transpose(surface(*uv.T)))
    fit = replace(
        made_fit(surface, [curve], [uv]), sheet=Sheet(coefficients, np.full(2, -100.0), 5.0)
    )
    return volume, fit, np.array(surface(-slope * at, at))
