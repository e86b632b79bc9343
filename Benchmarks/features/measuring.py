"""What each interface's process shares. It imports nothing heavy, which would count as memory."""

import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


def report(name: str, seconds: float, peak_kb: int) -> None:
    print(json.dumps({"name": name, "seconds": seconds, "peak_gb": peak_kb * 1024e-9}), flush=True)


@contextmanager
def timed(name: str) -> Iterator[None]:
    Path("/proc/self/clear_refs").write_text("5")  # starts the peak again
    start = time.perf_counter()
    yield
    seconds = time.perf_counter() - start
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    report(name, seconds, int(peak[1]))


def start(**tools: Callable[[str, bool], None]) -> None:
    """Call the tool that the arguments name, in the inputs' folder.

    It gets the size, and whether to time every row. To keep a run short, a slow job on the large
    inputs is otherwise timed through one interface only.
    """
    tool, size, folder, *flags = sys.argv[1:]
    os.chdir(folder)
    tools[tool](size, size == "small" or "--thorough" in flags)
