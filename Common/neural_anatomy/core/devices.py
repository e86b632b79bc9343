"""Choosing where torch runs."""

from collections.abc import Callable

import torch

from neural_anatomy.errors import InputError
from neural_anatomy.progress import Job, Result


def gpu_works() -> bool:
    """Whether a small CUDA operation succeeds: a listed GPU may lack kernels or memory."""
    try:
        return torch.cuda.is_available() and bool(torch.ones(1, device="cuda").add(1).item())
    except RuntimeError:
        return False


def choose_device(name: str) -> torch.device:
    """The torch device for "auto", "cpu" or "cuda". Raises InputError if "cuda" is unusable."""
    if name != "cpu" and gpu_works():
        return torch.device("cuda")
    if name == "cuda":
        raise InputError("No usable CUDA GPU was found: choose the device auto or cpu.")
    return torch.device("cpu")


def on_device(name: str, start: Callable[[torch.device], Job[Result]]) -> Job[Result]:
    """Run a job on the named device. Under "auto", a job that the GPU fails restarts on the CPU."""
    device = choose_device(name)
    try:
        return (yield from start(device))
    except RuntimeError:
        if name != "auto" or device.type == "cpu":
            raise
    return (yield from start(torch.device("cpu")))
