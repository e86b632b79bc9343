"""Keeping what C libraries print about a damaged file away from the user."""

import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

STDERR = 2
_ONE_AT_A_TIME = threading.RLock()  # all threads share the descriptor


@contextmanager
def held_stderr() -> Iterator[Callable[[], bytes]]:
    """Hold back the process's stderr, and give a function that returns what has been held.

    An error takes it along as a note. Otherwise it is passed on, since it may be another thread's.
    """
    with _ONE_AT_A_TIME, ExitStack() as opened:
        try:
            real = opened.enter_context(os.fdopen(os.dup(STDERR), "wb"))
            held = opened.enter_context(tempfile.TemporaryFile(buffering=0))
        except OSError:  # a windowed program has no stderr, and a full disk no room
            held = None
        if held is None:
            yield bytes
            return

        def so_far() -> bytes:
            held.seek(0)
            return held.read()

        with suppress(AttributeError):
            sys.stderr.flush()
        try:
            os.dup2(held.fileno(), STDERR)
            yield so_far
        except Exception as error:
            if said := so_far():
                error.add_note(said.decode(errors="replace"))
            raise
        finally:
            os.dup2(real.fileno(), STDERR)
        real.write(so_far())
