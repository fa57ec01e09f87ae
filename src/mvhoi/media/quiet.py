"""Keeping a decoder's own account of a broken file from the user, who gets one line of ours."""

import io
import os
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from threading import RLock

STDERR = 2
_STREAMS = RLock()


@contextmanager
def quiet_failure() -> Iterator[None]:
    """Hold back what is printed, and drop it if the block fails.

    OpenEXR, libtiff and libpng print from C, and have no switch for it. The streams are the whole process's, so wrap
    only the first reading of a file. What other threads print meanwhile comes out afterwards.
    """
    printed = io.StringIO()
    with _STREAMS, tempfile.TemporaryFile() as held, os.fdopen(os.dup(STDERR), "wb") as stderr:
        try:
            os.dup2(held.fileno(), STDERR)
            # Pillow warns of what it then refuses.
            with warnings.catch_warnings(action="ignore", category=UserWarning), redirect_stdout(printed):
                yield
        finally:
            os.dup2(stderr.fileno(), STDERR)
        held.seek(0)
        stderr.write(held.read())
        print(printed.getvalue(), end="")
