"""True findings keep their size in the flat image, and hard shapes gain no false ones."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from neural_anatomy.core.polylines import resample
from neural_unfolding import api
from neural_unfolding.fit.ends import free_ends
from neural_unfolding.fit.initial_projections import principal_axes
from neural_unfolding.targets.target import find_junctions

from .shapes import CPU, distances_to, fit, line, painted, ramp_volume

RADIUS = 1.5
STEP = 0.25  # mm between the vessel's points
STENOSIS, ANEURYSM, GAP = 60, 130, slice(200, 221)  # indices of those points


def winding_vessel():
    x = np.linspace(-30, 30, 400)
    return resample(np.c_[x, 9 * np.sin(x / 11), 7 * np.cos(x / 14)], STEP)


@pytest.fixture(scope="module", params=["none", "intensity"])
def findings(request):
    """A 50% stenosis, a 3 mm aneurysm on the side, and a 5 mm occlusion between two curves."""
    vessel = winding_vessel()
    other = vessel + np.array([0, 16, 2])
    along = np.arange(len(vessel))
    radii = RADIUS * (1 - 0.5 * np.exp(-(((along - STENOSIS) * STEP / 5) ** 4)))
    lumen = (along <= GAP.start - RADIUS / STEP) | (along >= GAP.stop - 1 + RADIUS / STEP)
    heading = vessel[ANEURYSM + 1] - vessel[ANEURYSM - 1]
    side = np.cross(heading, (0, 0, 1))
    dome = vessel[ANEURYSM] + 2.8 * side / np.linalg.norm(side)
    sizes = np.r_[radii[lumen], np.full(len(other) + 1, RADIUS)]
    shares = painted(np.r_[vessel[lumen], other, [dome]], sizes)
    targets = [
        api.Target("before", vessel[: GAP.start - 4]),
        api.Target("after", vessel[GAP.stop + 4 :]),
        api.Target("other", other),
    ]
    volume = shares.with_voxels(40 + 360 * shares.voxels)
    settings = replace(CPU, image_loss=request.param)
    result = api.unfold(volume, targets, settings, api.ReadoutSettings(pixel=0.2))
    return result, vessel, dome


def profile(result, point, ahead, across=False):
    """Offsets along a straight line in the image, and whether each shows lumen."""
    positions = result.image.positions
    here, there = (
        np.array(np.unravel_index(((positions - p) ** 2).sum(-1).argmin(), positions.shape[:2]))
        for p in (point, ahead)
    )
    way = (there - here) / np.linalg.norm(there - here)
    way = way[::-1] * (1, -1) if across else way
    offsets = np.arange(-4, 4, 0.05)
    at = here + offsets[:, None] * way / result.image.raster.pixel
    return offsets, ndimage.map_coordinates(result.image.values, at.T, order=1) > 220


def width(result, point, ahead, across=True):
    offsets, lumen = profile(result, point, ahead, across)
    runs = ndimage.label(lumen == lumen[len(lumen) // 2])[0]
    return np.ptp(offsets[runs == runs[len(runs) // 2]])


def test_an_occlusion_keeps_its_length(findings):
    result, vessel, _ = findings
    middle = (GAP.start + GAP.stop) // 2
    assert width(result, vessel[middle], vessel[middle + 14], False) == pytest.approx(5, abs=0.5)
    assert result.review.warnings == []


def test_a_stenosis_keeps_its_degree(findings):
    result, vessel, _ = findings
    narrow, normal = (width(result, vessel[at], vessel[at + 10]) for at in (STENOSIS, 15))
    assert normal == pytest.approx(2 * RADIUS, abs=0.25)
    assert narrow / normal == pytest.approx(0.5, abs=0.06)


def test_an_aneurysm_keeps_its_size(findings):
    result, vessel, dome = findings
    assert width(result, dome, vessel[ANEURYSM]) == pytest.approx(3, abs=0.4)


def test_the_sheet_runs_on_for_10_mm_beyond_each_stump():
    vessel = winding_vessel()
    targets = [
        api.Target("stump", vessel[:200]),
        api.Target("other", vessel + np.array([0, 16, 2])),
    ]
    result = api.apply_fit(fit(targets), ramp_volume())
    ends = free_ends(targets, find_junctions(targets, 1), 1)
    ahead = ends.points + np.arange(1, 11)[:, None, None] * ends.headings
    assert len(ends.points) == 4
    assert distances_to(result, ahead).max() < 0.7


def test_a_displaced_fracture_keeps_its_step():
    angle = np.linspace(0, 2.4, 480)
    ribs = [np.c_[100 * np.sin(angle), 100 * np.cos(angle), 0 * angle + z] for z in (0, 22, 44)]
    ribs[1][240:, 2] += 5
    bridged = np.isin(np.arange(480), (239, 240))
    targets = [api.Target(str(n), rib, bridged=bridged * (n == 1)) for n, rib in enumerate(ribs)]
    fitted = api.Fit.from_stored(fit(targets).to_stored())
    review = api.apply_fit(fitted, ramp_volume(150)).review
    trace = review.traces[1]
    before, after = np.flatnonzero(trace.bridged)[[0, -1]] + (-3, 3)
    heading = trace.uv[before] - trace.uv[before - 10]
    step = (trace.uv[after] - trace.uv[before]) @ (heading[::-1] * (1, -1))
    assert abs(step) / np.linalg.norm(heading) == pytest.approx(5, abs=0.4)
    assert review.warnings == []


def real_curves(shared, name):
    return api.read_targets(shared / "data" / "unfolding" / name / "centerlines.mrk.json")


def assert_true_to_life(targets, half=3000.0):
    review = api.apply_fit(fit(targets), ramp_volume(half)).review
    assert review.whole
    assert review.figures["width_error_percent"] < 15
    assert max(abs(t.length_error) for t in review.traces if len(t.points) > 20) < 0.06


def test_a_clenched_hand_opens(shared):
    thumb, *fingers = real_curves(shared, "hand-02")
    knuckles = principal_axes(np.concatenate([finger.points for finger in fingers]))[1]
    clenched = [thumb]
    for finger in fingers:
        steps = np.diff(finger.points, axis=0)
        along = np.linspace(0, 1, len(steps))[:, None]
        bends = ((1.3, 1.4, 0.8) / (1 + np.exp(60 * ((0.42, 0.7, 0.87) - along)))).sum(1)
        steps = Rotation.from_rotvec(bends[:, None] * knuckles).apply(steps)
        clenched.append(api.Target(finger.name, finger.points[0] + steps.cumsum(0)))
    assert_true_to_life(clenched)


def test_a_closed_circle_of_willis_stays_closed(shared):
    targets = real_curves(shared, "cow-02")
    named = {target.name: target.points for target in targets}
    start = named["L-ACA"][0]
    end = named["L-ICA-MCA"][np.linalg.norm(named["L-ICA-MCA"] - start, axis=1).argmin()]
    assert_true_to_life([*targets, line("L-A1", start, end)])


def test_the_arteries_of_a_whole_leg_unfold():
    t = np.linspace(0, 1, 900)
    trunk = np.c_[8 * np.sin(20 * t), 25 * np.cos(7 * t), -950 * t]
    branches = [
        trunk[at:to] + np.outer(1 - np.exp(-np.arange(to - at) / 40), aside)
        for at, to, aside in (
            (60, 330, (35, 25, 0)),
            (520, 900, (20, -30, 0)),
            (570, 880, (25, 8, 0)),
        )
    ]
    assert_true_to_life([api.Target(str(n), points) for n, points in enumerate([trunk, *branches])])
