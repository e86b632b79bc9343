import io

import numpy as np
import pytest

from neural_anatomy.errors import InputError
from skull_rearrange.completion.weights import STEM, compacted, shipped_weights
from skull_rearrange.files.inputs import read_weights

from .conftest import dice, repair


def as_version_1(weights):
    """Radius and thickness for the two radii, and no channel for the first answer."""
    stored = {**weights, STEM: weights[STEM][:, :8], "version": np.array(1)}
    for name in ("population.mean", "population.modes"):
        outer, inner = weights[name]
        stored[name] = np.stack([outer, outer - inner])
    return stored


def test_version_1_weights_open_whole_and_repair_a_skull(holed, flap, tmp_path):
    old = as_version_1(shipped_weights())
    np.savez(tmp_path / "old.npz", **old)
    weights = read_weights(tmp_path / "old.npz")
    assert np.allclose(weights["population.mean"], shipped_weights()["population.mean"], atol=1e-4)
    outer, inner = weights["population.modes"][..., 28, 20].astype(float)
    variances = (old["population.modes"][..., 28, 20].astype(float) ** 2).sum(1)
    assert [outer @ outer, (outer - inner) @ (outer - inner)] == pytest.approx(variances)
    assert np.array_equal(weights[STEM], np.pad(old[STEM], [(0, 0), (0, 1), *[(0, 0)] * 3]))
    assert dice(repair(holed, weights).missing_bone.voxels, flap) > 0.9


@pytest.mark.parametrize("arrays", [{"version": 99}, {"version": 1}, {"version": [1, 2]}, {"a": 1}])
def test_other_arrays_are_refused_by_name(arrays, tmp_path):
    np.savez(tmp_path / "other.npz", **arrays)
    with pytest.raises(InputError, match=r"other\.npz does not hold SkullRearrange weights"):
        read_weights(tmp_path / "other.npz")


def test_compacting_shrinks_the_file_and_barely_moves_a_weight():
    values = np.random.default_rng(0).normal(0, 0.03, (48, 48, 3, 3, 3)).astype(np.float16)
    rounded, sizes = compacted({"kernel": values})["kernel"], []
    for kernel in (values, rounded):
        np.savez_compressed(file := io.BytesIO(), kernel)
        sizes.append(file.tell())
    assert sizes[1] < 0.6 * sizes[0]
    assert np.abs(rounded - values).max() < 0.03 / 15
