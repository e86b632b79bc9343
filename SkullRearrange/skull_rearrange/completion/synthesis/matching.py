"""Two ways to find a neighbourhood's nearest in the template, and so its voxel's new value."""

import numpy as np
from scipy.spatial import cKDTree

from skull_rearrange.completion.synthesis.keys import WORDS, Keys, on_all_cores

PAIRS_A_BATCH = 500_000
COMPONENTS = 20


def match_by_hash(keys: Keys, chosen: np.ndarray, template: Keys) -> np.ndarray:
    """New centre values for the `chosen` key indices, by multi-index Hamming search.

    Each takes the commonest centre among the template's nearest keys within two bits. With no such
    key, or with a tie, it keeps its own.
    """
    tallies = np.zeros((len(chosen), 3, 2))  # key, Hamming distance, centre
    for index in range(WORDS):
        order = np.argsort(template.words[index], kind="stable")
        table, wanted = template.words[:, order], keys.words[:, chosen]
        first, last = (table[index].searchsorted(wanted[index], s) for s in ("left", "right"))
        batch_of = (last - first).cumsum() // PAIRS_A_BATCH
        batches = np.split(np.arange(len(chosen)), np.flatnonzero(np.diff(batch_of)) + 1)
        work = [(index, wanted[:, b], table, first[b], last[b]) for b in batches]
        for batch, found in zip(batches, on_all_cores(_near_pairs, work), strict=True):
            key, entry, distance = batch[found[0]], order[found[1]], found[2]
            centre = template.centres[entry].astype(int)
            np.add.at(tallies, (key, distance, centre), template.counts[entry])
    nearest = tallies[np.arange(len(chosen)), tallies.any(2).argmax(1)]
    return np.where(nearest[:, 0] == nearest[:, 1], keys.centres[chosen], nearest.argmax(1) > 0)


def _near_pairs(work: tuple[int, np.ndarray, np.ndarray, np.ndarray, np.ndarray]) -> np.ndarray:
    """Rows: key, table entry and distance, for the pairs whose first equal word is `index`."""
    index, wanted, table, first, last = work
    sizes = last - first
    key = np.repeat(np.arange(len(sizes)), sizes)
    entry = np.arange(len(key)) + np.repeat(first - sizes.cumsum() + sizes, sizes)
    distance = np.zeros(len(key), np.int8)
    for other in sorted(set(range(WORDS)) - {index}):
        bits = wanted[other][key] ^ table[other][entry]
        counted_before = (bits == 0) & (other < index)
        for _ in range(2):
            distance += bits != 0
            bits &= bits - np.uint64(1)  # drops the lowest set bit
        near = np.flatnonzero((bits == 0) & (distance <= 2) & ~counted_before)
        key, entry, distance = key[near], entry[near], distance[near]
    return np.stack([key, entry, distance])


def match_by_tree(keys: Keys, chosen: np.ndarray, template: Keys) -> np.ndarray:
    """The centre of the exactly nearest key in the template's 20 principal components."""
    features, weights = template.features(slice(None)), template.counts.astype(np.float32)
    mean = np.average(features, 0, weights)
    features -= mean
    axes = np.linalg.eigh((features.T * weights) @ features)[1][:, -COMPONENTS:]
    tree = cKDTree(features @ axes, leafsize=32, balanced_tree=False)
    return template.centres[tree.query((keys.features(chosen) - mean) @ axes, workers=-1)[1]]


MATCHERS = {"hash": match_by_hash, "kdtree": match_by_tree}


def synthesise(mask: np.ndarray, template: Keys, method: str) -> np.ndarray:
    """Give each surface voxel the value of the template's voxel with the most alike neighbours."""
    keys, result = Keys.of(mask, template.size), mask.copy()
    chosen = np.flatnonzero(~np.isin(keys.hashes, template.hashes, assume_unique=True))
    if len(chosen):
        centres = keys.centres.copy()
        centres[chosen] = MATCHERS[method](keys, chosen, template)
        result.ravel()[keys.voxels] = centres[keys.key_of_voxel]
    return result
