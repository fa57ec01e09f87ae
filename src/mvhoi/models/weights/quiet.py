"""Loading a model of transformers without its chatter."""

from collections.abc import Iterator
from contextlib import contextmanager

from transformers import logging

# By default it would download compiled kernels from the hub and run them.
NO_FETCHED_CODE = {"use_kernels": False}


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Logging and progress bars are the host's to set, so they are put back as they were."""
    verbosity, hook = logging.get_verbosity(), logging.set_tqdm_hook(lambda _, args, __: logging.EmptyTqdm(*args))
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)
