"""Keeping a decoder's own account of a broken file from the user, who gets one line of ours."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from threading import RLock

STDERR = 2
_STREAMS = RLock()


@contextmanager
def quiet_failure() -> Iterator[None]:
    """Drop what is printed.

    OpenEXR, libtiff and libpng print from C, and have no switch for it. The streams are the whole process's, so wrap
    only the first reading of a file.
    """
    with _STREAMS, Path(os.devnull).open("w") as nowhere, os.fdopen(os.dup(STDERR), "wb") as stderr:
        try:
            os.dup2(nowhere.fileno(), STDERR)
            # Pillow warns of what it then refuses.
            with warnings.catch_warnings(action="ignore", category=UserWarning), redirect_stdout(nowhere):
                yield
        finally:
            os.dup2(stderr.fileno(), STDERR)
