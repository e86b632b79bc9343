from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of real scans beside the checkout. Tests that use it skip where it is absent."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the real scans in ../shared")
    return folder
