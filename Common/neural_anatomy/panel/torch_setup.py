"""Getting a working torch on first use."""

import sys
from importlib.util import find_spec

import slicer
from slicer.i18n import tr as _

from neural_anatomy.errors import InputError
from neural_anatomy.panel.base import panelsWaiting

OLDEST_TORCH = (2, 2)


def requireTorch() -> None:
    """Offer to install torch if it is absent. Raises InputError, with what to do, if unusable."""
    if not find_spec("torch"):
        _install()
    if "torch" in sys.modules:
        _check()
    else:
        with slicer.util.WaitCursor():
            _check()


def _install() -> None:
    try:
        import PyTorchUtils
    except ImportError as error:
        raise InputError(
            _(
                "This needs PyTorch. Install the extension named PyTorch in the Extensions "
                "Manager, restart Slicer, and apply again."
            )
        ) from error
    requirement = ">={}.{}".format(*OLDEST_TORCH)
    logic = PyTorchUtils.PyTorchUtilsLogic()
    with panelsWaiting(_("Installing PyTorch. The download can take several minutes.")):
        torch = logic.installTorch(askConfirmation=True, torchVersionRequirement=requirement)
    if torch is None:
        raise InputError(_("This needs PyTorch, which was not installed."))


def _check() -> None:
    import numpy as np

    reinstall = _("Uninstall it in the PyTorch Utils module, restart Slicer, and apply again.")
    try:
        import torch
    except (ImportError, OSError) as error:
        raise InputError(f"{_('PyTorch does not load.')} {reinstall} ({error})") from error
    if tuple(map(int, torch.__version__.split(".")[:2])) < OLDEST_TORCH:
        raise InputError(f"{_('This version of PyTorch is too old.')} {reinstall}")
    try:
        torch.from_numpy(np.zeros(1))
    except RuntimeError as error:
        raise InputError(
            _(
                "PyTorch {torch} cannot work with numpy {numpy}. Run "
                'slicer.util.pip_install("numpy<2") in the Python console, and restart Slicer.'
            ).format(torch=torch.__version__, numpy=np.__version__)
        ) from error
