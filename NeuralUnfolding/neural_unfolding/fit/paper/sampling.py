"""Where on the plane each step looks. Draws are made on the host, so all devices see the same."""

import numpy as np

PAIR_UNITS = (0.5, 40.0)
MAP_CELLS = 64
PATCHES = 8
PATCH_SHARE = 0.2  # of each side of the plane


def regular_grid(cells: int) -> np.ndarray:
    """(cells^2, 2) centres of the cells of a unit square about zero."""
    return (np.indices((cells, cells)).reshape(2, -1).T + 0.5) / cells - 0.5


def draw_shares(
    sampler: str, count: int, progress: float, weights: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """About `count` places in that square. `weights` is the importance of each map cell."""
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
    """A second place for each, at a random angle, and a distance between the two in `apart`."""
    angles = random.uniform(0, 2 * np.pi, len(uv))
    lengths = random.uniform(apart[0], apart[1], (len(uv), 1))
    return uv + lengths * np.c_[np.cos(angles), np.sin(angles)]
