import pytest

from neural_anatomy.progress import drain
from skull_rearrange.jobs.repair import repair_skull
from skull_rearrange.jobs.sample import sample_skull, whole_sample_skull
from skull_rearrange.settings import CompleteSettings, RefineSettings


def repair(skull, refine="learned"):
    return drain(repair_skull(skull, CompleteSettings("cpu"), RefineSettings(refine)))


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
def repaired(holed):
    return repair(holed)
