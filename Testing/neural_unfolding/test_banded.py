import numpy as np
import pytest
import torch

from neural_unfolding.fit.fast import banded


@pytest.mark.parametrize("worth", [0, np.inf])
def test_a_wide_system_is_solved_by_rows_or_by_columns(monkeypatch, worth):
    monkeypatch.setattr(banded, "WORTH_TURNING", worth)
    random, rows, columns = np.random.default_rng(0), 7, 16
    free = random.random((rows, columns)) > 0.2
    i, j = np.indices((rows, columns))
    near = np.maximum(abs(i[..., None, None] - i), abs(j[..., None, None] - j)) <= 3
    size = 3 * rows * columns
    matrix = (random.normal(size=(3, rows, columns) * 2) * near[:, :, None]).reshape(size, size)
    matrix = matrix + matrix.T + 60 * np.eye(size)
    padded = np.pad(matrix.reshape((3, rows, columns) * 2), [(0, 0)] * 4 + [(0, 3), (3, 3)])
    c, d, i, a, j, b = np.indices((3, 3, rows, 4, columns, 7))
    stencils, load = padded[c, i, j, d, i + a, j + b], random.normal(size=(3, rows, columns))

    system = banded.BandedSystem(free, torch.device("cpu"))
    assert len(system.sizes) == (3 if worth else 6)
    assert system.factor(torch.tensor(stencils))
    kept, expected = np.tile(free.ravel(), 3), np.zeros(size)
    expected[kept] = np.linalg.solve(matrix[np.ix_(kept, kept)], load.ravel()[kept])
    assert system.solve(torch.tensor(load)).numpy().ravel() == pytest.approx(expected)
