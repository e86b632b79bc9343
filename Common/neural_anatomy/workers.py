"""Worker processes that share the machine's cores, and of which one may die without the rest.

Python's own pools either hang or give up all their work when the system kills a worker. Nothing
heavy is imported here, since a worker must limit the libraries' threads before they load.
"""

import ctypes
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import wait
from typing import Any, TypeVar, cast

Key = TypeVar("Key")
Result = TypeVar("Result")

THREAD_LIMITS = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
    *("ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS", "VTK_SMP_MAX_THREADS"),
)
CONTAINER_MEMORY = "/sys/fs/cgroup/memory.max"
MEMORY_SHARE = 0.75  # the rest is left to other programs
STOP_SECONDS = 10  # for an interrupted worker to remove its unfinished files


def usable_cores() -> int:
    """How many cores this process may run on."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def memory_bytes() -> int:
    """The machine's memory, or the limit of the container that this runs in."""
    if sys.platform == "win32":
        kilobytes = ctypes.c_ulonglong()
        ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kilobytes))
        return 1024 * kilobytes.value
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError), open(CONTAINER_MEMORY) as limit:  # noqa: PTH123
        total = min(total, int(limit.read()))
    return total


def worker_count(gb_each: float) -> int:
    """One worker for each core, or fewer if the memory does not hold so many."""
    return max(1, min(usable_cores(), int(MEMORY_SHARE * memory_bytes() / 1e9 / gb_each)))


@dataclass(frozen=True)
class Died:
    """Stands for the result of a call whose process ended."""

    exit_code: int | None


def _stop(*_signal: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one would cut the cleaning up short
    raise KeyboardInterrupt


def _serve(pipe: Any, threads: int) -> None:
    """A worker's life. Only its parent answers the terminal's signals, and then terminates it."""
    for name in {"SIGINT", "SIGHUP"}.intersection(dir(signal)):
        signal.signal(getattr(signal, name), signal.SIG_IGN)
    for name in THREAD_LIMITS:
        given = os.environ.get(name, "")
        os.environ[name] = str(min(threads, int(given)) if given.isdecimal() else threads)
    with suppress(KeyboardInterrupt, EOFError, ConnectionError):
        signal.signal(signal.SIGTERM, _stop)
        while True:
            pipe.send(pipe.recv()())
    signal.signal(signal.SIGTERM, signal.SIG_IGN)


def run_in_workers(
    calls: Mapping[Key, Callable[[], Result]], count: int
) -> Generator[tuple[Key, Result | Died], None, None]:
    """Yield each call's key and result as it ends. Closing this stops the calls under way.

    Args:
        calls: Functions that can be pickled, and that raise nothing. They start in their order.
        count: The most processes. Each is a new interpreter, and makes one call after another.
    """
    context, waiting = multiprocessing.get_context("spawn"), list(calls)[::-1]
    threads = max(1, usable_cores() // max(1, min(count, len(calls))))
    processes: dict[Any, Any] = {}  # by our end of the pipe to each
    busy: dict[Any, Key] = {}
    try:
        while waiting or busy:
            while waiting and len(busy) < count:
                pipe = next((idle for idle in processes if idle not in busy), None)
                if pipe is None:
                    pipe, theirs = context.Pipe()
                    with theirs:
                        process = context.Process(target=_serve, args=(theirs, threads))
                        process.start()
                        processes[pipe] = process
                busy[pipe] = waiting.pop()
                with suppress(OSError):  # a dead worker is noticed below
                    pipe.send(calls[busy[pipe]])
            pipe = cast(Any, wait(list(busy))[0])
            try:
                result = pipe.recv()
            except (EOFError, OSError):
                processes[pipe].join()
                result = Died(processes.pop(pipe).exitcode)
                pipe.close()
            yield busy.pop(pipe), result
    finally:
        for pipe, process in processes.items():
            pipe.close()
            if pipe in busy:
                process.terminate()
        for process in processes.values():
            process.join(STOP_SECONDS)
            process.kill()
            process.join()
