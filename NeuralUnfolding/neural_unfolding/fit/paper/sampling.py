"""The points of the plane that each step samples. The host draws them, so all devices agree."""

import numpy as np

PAIR_UNITS = (0.5, 40.0)
MAP_CELLS = 64
PATCHES = 8
PATCH_SHARE = 0.2  # of each side of the plane


def regular_grid(cells: int) -> np.ndarray:
    """(cells^2, 2) centres of the cells of a unit square about zero."""
    return (np.indices((cells, cells)).reshape(2, -1).T + 0.5) / cells - 0.5


def draw_uv(
    sampler: str, count: int, progress: float, weights: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Draw about `count` points (count, 2) in the unit square about zero.

    Args:
        sampler: "uniform", "importance" or "hybrid".
        count: How many are wanted.
        progress: The share of the run that is done. At half, "hybrid" turns from a grid to patches.
        weights: The importance of each cell of `regular_grid(MAP_CELLS)`.
        random: The source of the draws.
    """
    spread = random.random((count, 2)) - 0.5
    if sampler == "uniform":
        return spread
    if sampler == "importance":
        total = np.cumsum(weights, dtype=float)
        cells = np.searchsorted(total, random.random(count) * total[-1])
        return regular_grid(MAP_CELLS)[cells] + spread / MAP_CELLS
    if progress < 0.5:
        return regular_grid(int(count**0.5))
    centres = (random.random((PATCHES, 2)) - 0.5) * (1 - PATCH_SHARE)
    return centres[np.arange(count) % PATCHES] + PATCH_SHARE * spread


def draw_partners(uv: np.ndarray, apart: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A partner for each of the (n, 2) uv, at a random angle and `apart` (least, most)."""
    angles = random.uniform(0, 2 * np.pi, len(uv))
    lengths = random.uniform(apart[0], apart[1], (len(uv), 1))
    return uv + lengths * np.c_[np.cos(angles), np.sin(angles)]
