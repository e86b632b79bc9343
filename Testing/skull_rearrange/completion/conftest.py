import pytest

from neural_anatomy.progress import drain
from skull_rearrange.bone.find_bone import find_bone
from skull_rearrange.completion.complete import complete_skull
from skull_rearrange.completion.refine import refine_skull
from skull_rearrange.completion.sample import sample_skull, whole_sample_skull
from skull_rearrange.completion.weights import shipped_weights
from skull_rearrange.settings import CompleteSettings, RefineSettings


def scanned(skull):
    return drain(find_bone(skull, shipped_weights()["mean_skull"]))


def repair(skull, weights=None):
    weights = weights or shipped_weights()
    coarse = drain(complete_skull(scanned(skull), CompleteSettings("cpu"), weights))
    return drain(refine_skull(coarse, RefineSettings(), weights))


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


@pytest.fixture(scope="session")
def whole():
    return whole_sample_skull()


@pytest.fixture(scope="session")
def holed():
    return sample_skull()


@pytest.fixture(scope="session")
def flap(whole, holed):
    return whole.voxels & ~holed.voxels


@pytest.fixture(scope="session")
def coarse(holed):
    return drain(complete_skull(scanned(holed), CompleteSettings("cpu"), shipped_weights()))


@pytest.fixture(scope="session")
def repaired(coarse):
    return drain(refine_skull(coarse, RefineSettings(), shipped_weights()))
