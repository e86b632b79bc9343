import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from neural_anatomy.errors import InputError
from neural_anatomy.progress import drain
from skull_rearrange.completion.refine import refine_skull
from skull_rearrange.completion.synthesis.keys import Keys
from skull_rearrange.completion.synthesis.matching import synthesise
from skull_rearrange.completion.weights import shipped_weights
from skull_rearrange.settings import RefineSettings

from .conftest import dice


def ball(shape, radius):
    offsets = np.moveaxis(np.indices(shape), 0, -1) - np.array(shape) / 2.1
    return np.linalg.norm(offsets, axis=-1) < radius


def neighbourhoods(mask, size):
    """Surface voxels, and the voxels around each, found the slow way."""
    windows = sliding_window_view(np.pad(mask, size // 2, mode="edge"), (size,) * 3)
    surface = ndimage.maximum_filter(mask, 3) != ndimage.minimum_filter(mask, 3)
    return surface, windows[surface].reshape(-1, size**3)


@pytest.mark.parametrize("size", [3, 5])
@pytest.mark.parametrize("seed", range(3))
def test_hash_matches_as_a_search_through_every_voxel_does(size, seed):
    random = np.random.default_rng(seed)
    template, mask = (ball((13, 15, 14), 5) ^ (random.random((13, 15, 14)) < 0.01) for _ in "ab")
    (surface, wanted), (_, known) = neighbourhoods(mask, size), neighbourhoods(template, size)
    expected = []
    for key in wanted:
        distances = (known != key).sum(1)
        votes = known[(distances == distances.min()) & (distances <= 2), size**3 // 2]
        lead = 2 * votes.sum() - len(votes)
        expected.append(lead > 0 if lead else key[size**3 // 2])
    result = synthesise(mask, Keys.of(template, size), "hash")
    assert (result != mask).any()
    assert np.array_equal(result[surface], expected)
    assert np.array_equal(result[~surface], mask[~surface])


@pytest.mark.parametrize("method", ["hash", "kdtree"])
@pytest.mark.parametrize("size", [3, 5])
def test_a_pit_and_a_bump_give_way_to_a_smooth_template(method, size):
    smooth = np.zeros((15, 17, 19), bool)
    smooth[:7] = True
    rough = smooth.copy()
    rough[6, 4, 4], rough[7, 11, 12] = False, True
    assert np.array_equal(synthesise(rough, Keys.of(smooth, size), method), smooth)


@pytest.mark.parametrize("method", ["spline", "hash", "kdtree"])
def test_each_method_gives_the_flap(coarse, flap, method):
    result = drain(refine_skull(coarse, RefineSettings(method), shipped_weights()))
    assert len(result.defects) == 1
    assert dice(result.missing_bone.voxels, flap) > 0.9


def test_a_template_is_used_or_refused_but_never_ignored(coarse, whole, flap):
    def refine(method, template):
        return drain(refine_skull(coarse, RefineSettings(method), shipped_weights(), template))

    box = whole.with_voxels(np.pad(np.ones((30, 30, 30), bool), 2))
    with_box, with_skull = (refine("hash", t).missing_bone.voxels for t in (box, whole))
    assert dice(with_skull, flap) > 0.9
    assert (with_box != with_skull).any()
    with pytest.raises(InputError, match="only where"):
        refine("learned", whole)
