"""Our own threads, and keeping those of numpy's and scipy's linear algebra out of their way.

Each library has its own OpenBLAS, whose idle threads spin. Thousands of small calls that alternate
between the two are then slower than on one thread, and far slower on a busy machine. Slicer does
not bundle threadpoolctl, which would do this.
"""

import ctypes
import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import product
from typing import Any, TypeVar

import numpy
import scipy

Item = TypeVar("Item")
Result = TypeVar("Result")

_lock = threading.Lock()
_holders: list[list[int]] = []  # for each open context, the thread counts from before the first


@cache
def _controls() -> list[tuple[Any, Any]]:
    """The getter and the setter of the thread count, of each OpenBLAS that the wheels carry."""
    controls = []
    for package, suffix in product((numpy, scipy), (".libs", "/.dylibs")):
        folder = package.__path__[0] + suffix
        for name in os.listdir(folder) if os.path.isdir(folder) else ():  # noqa: PTH112, PTH208
            if "openblas" in name:
                library = ctypes.CDLL(f"{folder}/{name}")
                for start, end in product(("scipy_openblas", "openblas"), ("64_", "")):
                    names = [f"{start}_{verb}_num_threads{end}" for verb in ("get", "set")]
                    if hasattr(library, names[0]):
                        controls.append((library[names[0]], library[names[1]]))
    return controls


def blas_threads() -> list[int]:
    """How many threads each OpenBLAS of numpy and scipy may use at present."""
    return [get() for get, _ in _controls()]


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Use one thread inside the block, in the whole process. Blocks may overlap, on any thread."""
    with _lock:
        _holders.append(_holders[0] if _holders else blas_threads())
        for _, set_threads in _controls():
            set_threads(1)
    try:
        yield
    finally:
        with _lock:
            before = _holders.pop()
            if not _holders:
                for (_, set_threads), count in zip(_controls(), before, strict=True):
                    set_threads(count)


def map_in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    """`map` on several threads. Closing it, or an error, drops the items that have not begun."""
    with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
        yield from pool.map(function, items)
