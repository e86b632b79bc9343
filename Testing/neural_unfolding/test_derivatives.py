"""The hand-written derivatives and the banded solve, against plain slow answers."""

import numpy as np
import pytest
import torch

from neural_unfolding.fit.fast.banded import BandedSystem
from neural_unfolding.fit.fast.strain_energy import StrainEnergy
from neural_unfolding.fit.sheet import Sheet

DEVICE = torch.device("cpu")


@pytest.fixture
def sheet():
    down, right = np.meshgrid(np.arange(-1.0, 13), np.arange(-1.0, 9), indexing="ij")
    noise = np.random.default_rng(0).normal(0, 0.3, (*down.shape, 3))
    return Sheet(4 * np.stack([down, right, 0 * down], -1) + noise, np.zeros(2), 4.0)


def test_the_gradient_is_that_of_the_energy(sheet):
    strain = StrainEnergy(sheet, DEVICE)
    strain.set_weights(np.random.default_rng(1).uniform(0.1, 1, 2 * sheet.cells), 3.0)
    values = strain.tensor(np.moveaxis(sheet.coefficients, -1, 0))
    gradient = strain.evaluate(values)[1]
    direction = gradient / gradient.norm()
    ahead, behind = (strain.evaluate(values + step * direction)[0] for step in (0.01, -0.01))
    assert float(ahead - behind) / 0.02 == pytest.approx(float(gradient.norm()), rel=0.005)


def test_the_banded_solve_matches_a_dense_one(sheet):
    random = np.random.default_rng(2)
    uv = random.uniform(0, sheet.cells * sheet.cell, (400, 2))
    roots = random.normal(size=(400, 3, 3))
    springs = roots @ roots.swapaxes(1, 2)
    stencils = StrainEnergy(sheet, DEVICE).point_stencils(uv, springs.reshape(-1, 9))
    stencils[::4, ::4, 3::7] += 1
    free = random.random(sheet.coefficients.shape[:2]) < 0.7
    free[3:6] = False
    system = BandedSystem(free, DEVICE)
    assert system.factor(stencils)

    indices, weights = sheet.support(uv)
    design = np.zeros((400, free.size))
    np.put_along_axis(design, indices, weights[:, 0], 1)
    design = design[:, free.ravel()]
    dense = np.einsum("ni,ncd,nj->cidj", design, springs, design).reshape(3 * free.sum(), -1)
    forces = random.normal(size=(3, *free.shape))
    expected = np.linalg.solve(dense + np.eye(len(dense)), forces[:, free].ravel())
    answer = system.solve(torch.tensor(forces, dtype=torch.float32)).numpy()
    assert answer[:, free].ravel() == pytest.approx(expected, abs=1e-4)
    assert not answer[:, ~free].any()


def test_tangents_are_the_slopes_of_points_inside_and_beyond_the_grid(sheet):
    uv = np.random.default_rng(3).uniform(-8, 50, (200, 2))
    for axis, step in enumerate(1e-5 * np.eye(2), start=1):
        slopes = (sheet.points(uv + step) - sheet.points(uv - step)) / 2e-5
        assert sheet.frames(uv)[:, axis] == pytest.approx(slopes, abs=1e-5)
    assert sheet.grid(*uv.T)[np.diag_indices(200)] == pytest.approx(sheet.points(uv))
