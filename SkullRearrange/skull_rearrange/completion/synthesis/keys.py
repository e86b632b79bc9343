"""Each surface voxel's neighbourhood as a string of bits."""

import itertools
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from skull_rearrange.bone.morphology import dilate

WORDS = 3  # keys within two bits of each other then agree in one whole word
MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)


def on_all_cores(work: Callable[[Any], np.ndarray], items: Iterable) -> list[np.ndarray]:
    """Apply `work` to each item in a thread pool, keeping their order."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(work, items))


def _rows(size: int, word: int) -> list[tuple[int, int]]:
    """The (k, j) rows in a word. They are spread out, so that each word tells much of the shape."""
    return [(k, j) for k, j in itertools.product(range(size), repeat=2) if (k + j) % WORDS == word]


@dataclass(frozen=True, eq=False)
class Keys:
    """The distinct neighbourhoods of a mask's surface voxels, in order of their hash."""

    size: int  # voxels along each side of a neighbourhood
    words: np.ndarray  # (WORDS, key) uint64
    hashes: np.ndarray
    centres: np.ndarray  # the middle voxel's value
    counts: np.ndarray
    voxels: np.ndarray  # flat indices of the surface voxels
    key_of_voxel: np.ndarray

    @classmethod
    def of(cls, mask: np.ndarray, size: int) -> "Keys":
        """Encode the neighbourhoods, `size` voxels wide, of a bool mask's surface voxels."""
        voxels = np.flatnonzero(dilate(mask, 1) & dilate(~mask, 1))
        padded = np.pad(mask, size // 2, mode="edge").view(np.uint8)
        runs = np.zeros((*padded.shape[:2], mask.shape[2]), np.uint8)
        for i in range(size):
            runs += runs
            runs += padded[:, :, i : i + mask.shape[2]]
        corners = np.ravel_multi_index(np.unravel_index(voxels, mask.shape), runs.shape)

        def word(index: int) -> np.ndarray:
            bits = np.zeros(len(voxels), np.uint64)
            for k, j in _rows(size, index):
                bits <<= np.uint64(size)
                bits |= runs.ravel()[(k * runs.shape[1] + j) * runs.shape[2] :][corners]
            return bits

        words = np.stack(on_all_cores(word, range(WORDS)))
        mixed = words * MIXERS[:, None]
        mixed = ((mixed ^ mixed >> np.uint64(29)) * MIXERS[::-1, None]).sum(0)
        hashes, key_of_voxel, counts = np.unique(mixed, return_inverse=True, return_counts=True)
        examples = np.empty(len(hashes), int)
        examples[key_of_voxel] = np.arange(len(voxels))
        centres = mask.ravel()[voxels[examples]]
        return cls(size, words[:, examples], hashes, centres, counts, voxels, key_of_voxel)

    def features(self, chosen: np.ndarray | slice) -> np.ndarray:
        """The chosen keys' voxels as (key, size^3) float32."""
        columns = [
            word[chosen] >> np.uint64(bit) & np.uint64(1) > 0
            for index, word in enumerate(self.words)
            for bit in range(self.size * len(_rows(self.size, index)))
        ]
        return np.stack(columns, 1).astype(np.float32)
