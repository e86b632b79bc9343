import sys

import pytest

from Testing.host.packaging import FOLDERS


@pytest.fixture(scope="session")
def application():
    from Testing.host.application import Host

    host = Host()
    host.load(FOLDERS)
    return host


@pytest.fixture
def host(application):
    """An empty scene. The test fails on any exception that Slicer would only print."""
    earlier = application.catchErrors()
    yield application
    try:
        for name in ("NeuralUnfolding", "SkullRearrange"):
            application.unload(name)
        application.scene.Clear(0)
        application.waitUntil(lambda: True)
        assert not application.dialogs
    finally:
        sys.excepthook = earlier
        application.errors.clear()
        application.dialogs.clear()
