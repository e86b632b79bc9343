import numpy as np
import pytest

from neural_unfolding.fit.fast import banded


@pytest.mark.parametrize(("rows", "columns"), [(7, 16), (16, 7)])
def test_a_system_is_solved_in_the_narrower_band(rows, columns):
    random = np.random.default_rng(0)
    free = random.random((rows, columns)) > 0.2
    i, j = np.indices((rows, columns))
    near = np.maximum(abs(i[..., None, None] - i), abs(j[..., None, None] - j)) <= 3
    size = 3 * rows * columns
    matrix = (random.normal(size=(3, rows, columns) * 2) * near[:, :, None]).reshape(size, size)
    matrix = matrix + matrix.T + 60 * np.eye(size)
    padded = np.pad(matrix.reshape((3, rows, columns) * 2), [(0, 0)] * 4 + [(0, 3), (3, 3)])
    c, d, i, a, j, b = np.indices((3, 3, rows, 4, columns, 7))
    stencils, load = padded[c, i, j, d, i + a, j + b], random.normal(size=(3, rows, columns))

    system = banded.BandedSystem(free)
    assert system.band <= 3 * (3 * 7 + 4)
    assert system.factor(stencils)
    kept, expected = np.tile(free.ravel(), 3), np.zeros(size)
    expected[kept] = np.linalg.solve(matrix[np.ix_(kept, kept)], load.ravel()[kept])
    assert system.solve(load).ravel() == pytest.approx(expected, abs=1e-6)
    assert not system.factor(-stencils) and not system.factor(stencils * np.nan)
