"""A trace is dashed across a true gap, and nowhere else."""

import numpy as np
import pytest

from neural_anatomy.core.polylines import arc_lengths
from neural_unfolding import api

from .tubes import arc, distances, paint, scan_of


def bridged_mm(curve):
    return np.gradient(arc_lengths(curve.points))[curve.bridged].sum()


@pytest.mark.parametrize("gap", [3, 8, 20])
def test_an_occlusion_is_bridged_at_its_length(gap):
    half = np.degrees((gap / 2 + 1.5) / 40)  # each stump has a round end
    scan = scan_of(paint((arc(40, 40, 90 - half), 1.5), (arc(40, 90 + half, 140), 1.5)), (40, 350))
    axis = arc(40, 40, 140)
    traced = api.trace_clicks(scan, axis[[0, -1]])
    assert bridged_mm(traced) == pytest.approx(gap, abs=2)
    assert np.abs(traced.points[traced.bridged, 0]).max() < gap / 2 + 1.5
    assert distances([traced], [axis]).max() < 2


def test_a_faint_shaft_with_fatty_marrow_and_a_dense_tip_is_not_dashed():
    axis = arc(40, 30, 150)
    labels = paint((axis, 3.5, 1), (axis, 2, 2), (axis[-3:], 3.5, 3), spacing=(1, 1, 1.5))
    traced = api.trace_clicks(scan_of(labels, (-40, 260, 20, 1100)), axis[[0, -1]])
    assert not traced.bridged.any()
    assert distances([traced], [axis]).max() < 3.5  # within the bone


def test_only_the_broken_rib_of_the_phantom_is_dashed():
    scan, ribs = api.chest_phantom()
    sound, broken = (api.trace_clicks(scan, rib.points[[0, -1]]) for rib in ribs[3:5])
    assert bridged_mm(sound) == 0
    assert bridged_mm(broken) == pytest.approx(3, abs=1.5)


def test_sound_real_ribs_are_followed_and_not_dashed(shared):
    folder = shared / "data/unfolding/ribs-01"
    scan = api.read_scan(folder / "volume.nii.gz")
    ribs = {rib.name: rib for rib in api.read_targets(folder / "centerlines.mrk.json")}
    for name in ("left_2", "left_5", "left_9", "left_10", "right_3", "right_9"):
        rib = ribs[f"rib_{name}"]
        traced = api.trace_clicks(scan, rib.points[[0, -1]])
        assert not traced.bridged.any()
        assert distances([traced], [rib]).mean() < 2.5
