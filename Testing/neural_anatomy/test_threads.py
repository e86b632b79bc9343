import os
import subprocess
import sys

import pytest

OVERLAPPING = """
from neural_anatomy.core.threads import blas_threads, one_blas_thread
before = blas_threads()
assert len(before) == 2, before
first, second = one_blas_thread(), one_blas_thread()
first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
assert blas_threads() == [1, 1]
second.__exit__(None, None, None)
assert blas_threads() == before
"""


@pytest.mark.skipif(sys.platform == "darwin", reason="its wheels may use Accelerate")
def test_the_threads_come_back_when_the_last_of_overlapping_blocks_ends():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", OVERLAPPING], check=True, env=environment)
