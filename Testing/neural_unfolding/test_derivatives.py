"""The hand-written derivatives and the banded solve, against plain slow answers."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from neural_unfolding.fit.fast.banded import BandedSystem
from neural_unfolding.fit.fast.strain_energy import StrainEnergy, single
from neural_unfolding.fit.sheet import Sheet


@pytest.fixture
def sheet():
    down, right = np.meshgrid(np.arange(-1.0, 13), np.arange(-1.0, 9), indexing="ij")
    noise = np.random.default_rng(0).normal(0, 0.3, (*down.shape, 3))
    return Sheet(4 * np.stack([down, right, 0 * down], -1) + noise, np.zeros(2), 4.0)


def test_the_gradient_is_that_of_the_energy(sheet):
    strain = StrainEnergy(sheet)
    strain.set_weights(np.random.default_rng(1).uniform(0.1, 1, 2 * sheet.cells), 3.0)
    values = single(np.moveaxis(sheet.coefficients, -1, 0))
    gradient = strain.evaluate(values)[1]
    direction = gradient / np.linalg.norm(gradient)
    ahead, behind = (strain.evaluate(values + step * direction)[0] for step in (0.01, -0.01))
    assert float(ahead - behind) / 0.02 == pytest.approx(float(np.linalg.norm(gradient)), rel=0.005)


def test_the_stencils_of_a_sheet_without_strain_are_its_hessian(sheet):
    turn = Rotation.from_euler("xy", (0.4, 1.0))
    knots = np.moveaxis(np.indices((*sheet.coefficients.shape[:2], 1))[..., 0], 0, -1)
    flat = single(turn.apply(4 * knots.reshape(-1, 3)).T.reshape(3, *knots.shape[:2]))
    strain = StrainEnergy(sheet)
    strain.set_weights(np.random.default_rng(1).uniform(0.1, 1, 2 * sheet.cells), 0.0)
    strain.pair_weights = [0 * weights for weights in strain.pair_weights]
    stencils, system = strain.stencils(flat), BandedSystem(np.ones(knots.shape[:2], bool))
    stencils[::4, ::4, 3::7] += 1
    assert system.factor(stencils)
    move = single(np.random.default_rng(2).normal(0, 0.005, flat.shape))
    forces = (strain.evaluate(flat + move)[1] - strain.evaluate(flat - move)[1]) / 2
    assert system.solve(forces + move) == pytest.approx(move, abs=5e-5)


def test_the_banded_solve_matches_a_dense_one(sheet):
    random = np.random.default_rng(2)
    uv = random.uniform(0, sheet.cells * sheet.cell, (400, 2))
    roots = random.normal(size=(400, 3, 3))
    springs = roots @ roots.swapaxes(1, 2)
    stencils = StrainEnergy(sheet).point_stencils(uv, springs.reshape(-1, 9))
    stencils[::4, ::4, 3::7] += 1
    free = random.random(sheet.coefficients.shape[:2]) < 0.7
    free[3:6] = False
    system = BandedSystem(free)
    assert system.factor(stencils)

    design = sheet.support(uv).toarray()
    assert design @ sheet.coefficients.reshape(-1, 3) == pytest.approx(sheet.points(uv))
    design = design[:, free.ravel()]
    dense = np.einsum("ni,ncd,nj->cidj", design, springs, design).reshape(3 * free.sum(), -1)
    forces = random.normal(size=(3, *free.shape))
    expected = np.linalg.solve(dense + np.eye(len(dense)), forces[:, free].ravel())
    answer = system.solve(forces)
    assert answer[:, free].ravel() == pytest.approx(expected, abs=1e-4)
    assert not answer[:, ~free].any()


def test_tangents_are_the_slopes_of_points_inside_and_beyond_the_grid(sheet):
    uv = np.random.default_rng(3).uniform(-8, 50, (200, 2))
    for axis, step in enumerate(1e-5 * np.eye(2), start=1):
        slopes = (sheet.points(uv + step) - sheet.points(uv - step)) / 2e-5
        assert sheet.frames(uv)[:, axis] == pytest.approx(slopes, abs=1e-5)
    assert sheet.grid(*uv.T)[np.diag_indices(200)] == pytest.approx(sheet.points(uv))
