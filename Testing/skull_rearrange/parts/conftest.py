import pytest

from Testing.skull_rearrange.parts import shells


@pytest.fixture(scope="session")
def a_design():
    return shells.design(shells.repair())
