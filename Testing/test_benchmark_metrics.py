import numpy as np
import pytest

from Benchmarks.skull.metrics import overlap
from neural_anatomy.core.volume import Volume


def test_overlap_of_a_bar_that_stops_short():
    """The bone ends at k = 4. The true bar goes on for 20 slices of 2 mm, the found one for 15."""
    bone, true, found = np.zeros((3, 30, 9, 9), bool)
    bone[:5] = true[5:25, 3:6, 3:6] = found[5:20, 3:6, 3:6] = True
    scan = Volume(bone, np.diag([1.0, 1, 2, 1]))
    assert overlap(found, true, scan) == pytest.approx((30 / 35, 1, 8, 10))
    assert overlap(true, true, scan) == (1, 1, 0, 0)
    assert overlap(np.zeros_like(true), true, scan) == (0, 0, np.inf, np.inf)
