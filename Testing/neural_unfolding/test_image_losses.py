from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from neural_anatomy.core.sampling import values_at
from neural_anatomy.progress import drain
from neural_unfolding import api
from neural_unfolding.fit.image_loss import Images, attraction_map
from neural_unfolding.jobs.fitting import Fitting

from .shapes import CPU, distances_to, fit, line, painted

RAILS = [line(name, (-24, y, 0), (24, y, 0)) for name, y in (("front", -12), ("back", 12))]
UNDRAWN = line("undrawn", (-20, 0, 3), (20, 0, 4)).points
INTENSITY = replace(CPU, image_loss="intensity")
PAPER = {"method": "paper", "steps": 200, "pairs": 1000}


@pytest.fixture(scope="module")
def vessels():
    return painted(np.concatenate([UNDRAWN, *(t.points for t in RAILS)]), 1.5, voxel=0.75)


@pytest.fixture(scope="module")
def rails():
    return fit(RAILS)


def off(result):
    return np.median(distances_to(result, UNDRAWN))


@pytest.mark.parametrize(("tissue", "vessel"), [(40, 400), (0.02, 0.1), (50, -950)])
def test_the_intensity_loss_finds_an_undrawn_vessel_in_any_units(vessels, rails, tissue, vessel):
    volume = vessels.with_voxels(tissue + (vessel - tissue) * vessels.voxels)
    assert off(api.apply_fit(rails, volume)) > 3
    result = api.unfold(volume, RAILS, INTENSITY)
    assert off(result) < 0.7
    assert result.warnings == []


def test_the_papers_intensity_loss_draws_its_sheet_there_too(vessels):
    volume = vessels.with_voxels(40 + 360 * vessels.voxels)
    assert off(api.unfold(volume, RAILS, replace(INTENSITY, **PAPER))) < 1.5


def test_turning_the_loss_on_and_off_moves_the_sheet_there_and_back(vessels, rails):
    live = Fitting(RAILS, INTENSITY, rails, Images(vessels))
    assert off(api.apply_fit(drain(live.run()), vessels)) < 1
    live.update(RAILS, CPU)
    assert off(api.apply_fit(drain(live.run()), vessels)) > 3


def test_a_chosen_segment_on_a_grid_of_its_own_is_left_out(vessels):
    bone = painted(UNDRAWN, 2.0, half=30, voxel=1.0)
    assert off(api.unfold(vessels, RAILS, INTENSITY, bone=bone)) > 3


def test_bone_and_its_blurred_rim_are_left_out_of_a_ct(vessels):
    slab = np.zeros_like(vessels.voxels)
    slab[36:41] = 1  # 5 to 9 mm under the rails
    voxels = -20 + 400 * vessels.voxels + 1200 * ndimage.gaussian_filter1d(slab, 1.5, 0)
    voxels[0, 0, 0] = -1000  # air, by which a CT is known
    attraction = attraction_map(Images(vessels.with_voxels(voxels)), "intensity", RAILS)
    assert values_at(attraction, UNDRAWN).min() > 0.9
    assert values_at(attraction, np.linspace((0, 0, -14), (0, 0, -1), 60)).max() < 0.1


def test_the_skull_base_is_left_out_of_a_real_angiogram(shared):
    case = shared / "data" / "unfolding" / "cow-07"
    volume, targets = (
        api.read_scan(case / "volume.nii.gz"),
        api.read_targets(case / "centerlines.mrk.json"),
    )
    nothing = volume.with_voxels(np.zeros(volume.voxels.shape, np.uint8))
    found, kept = (
        attraction_map(Images(volume, bone=b), "intensity", targets) for b in (None, nothing)
    )
    beside_bone = ndimage.binary_dilation(volume.voxels > 700, iterations=3)
    assert found.voxels[beside_bone].sum() < 0.02 * kept.voxels[beside_bone].sum()
    assert values_at(found, np.concatenate([t.points for t in targets])).mean() > 0.8


@pytest.mark.parametrize("method", [{}, PAPER])
def test_the_mask_loss_shows_more_of_an_organ(vessels, rails, method):
    organ = painted(line("organ", (-12, 0, 5), (12, 0, 5)).points, 6.0, voxel=1.0)
    organ = organ.with_voxels((organ.voxels > 0.5).view(np.uint8))
    masked = api.unfold(vessels, RAILS, replace(CPU, image_loss="mask", **method), mask=organ)
    plain = api.apply_fit(rails, vessels)
    before, after = ((values_at(organ, r.image.positions) > 0.5).sum() for r in (plain, masked))
    assert after > 1.5 * before
    assert not masked.broken


def test_a_loss_with_nothing_to_seek_is_refused(vessels):
    blank = vessels.with_voxels(np.zeros_like(vessels.voxels))
    with pytest.raises(api.InputError, match="do not stand out"):
        api.unfold(blank, RAILS, INTENSITY)
    with pytest.raises(api.InputError, match="needs a mask"):
        api.unfold(vessels, RAILS, replace(CPU, image_loss="mask"))
    with pytest.raises(api.InputError, match="mask is empty"):
        api.unfold(vessels, RAILS, replace(CPU, image_loss="mask"), mask=blank)
