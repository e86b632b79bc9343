"""No feather at a taper's tip, and no fin across a hollow."""

import numpy as np
import pytest

from skull_rearrange.bone.ray_map import RayMap
from skull_rearrange.implant.inlay import FEATHER_MM, STEP_MM, _blunted
from skull_rearrange.implant.radial_surface import RayHits, _close_pinholes


def test_a_slow_taper_is_cut_off_where_it_gets_too_thin_and_a_dome_keeps_its_top():
    k, j, i = (np.indices((21, 21, 60)) - 10.0) * STEP_MM
    half_mm = 0.03 * i
    wedge = _blunted(half_mm - np.abs(k), STEP_MM)[10, 10]
    assert 2 * half_mm[10, 10, wedge > 0].min() == pytest.approx(FEATHER_MM, abs=0.05)
    dome = 4.905 - np.sqrt(k**2 + j**2 + i**2)
    assert np.array_equal(_blunted(dome.copy(), STEP_MM), dome)


@pytest.mark.parametrize(("cliff_mm", "is_closed"), [(0, True), (25, False)])
def test_an_opening_is_spanned_unless_that_would_stand_out_as_a_fin(cliff_mm, is_closed):
    chart = RayMap.around(np.zeros(3), np.array([[-20, -20, 75], [20, 20, 75.0]]), 1.0, 5)
    rows, columns = np.indices(chart.shape) - np.array(chart.shape)[:, None, None] // 2
    empty, ones = (np.abs(rows) < 6) & (np.abs(columns) < 3), np.ones(chart.shape, bool)
    top = 75.0 + cliff_mm * (columns >= 0)
    hits = RayHits(chart, ones, ones, empty, ~empty, top, np.nan * top, 1.0 * ones, ~ones, ~ones)
    wall = _close_pinholes(hits, ones, ~ones)[1]
    assert (wall[empty] == is_closed).all()
