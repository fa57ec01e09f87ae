"""The errors that are meant for users."""

from collections.abc import Iterator
from contextlib import contextmanager


class MvhoiError(Exception):
    """Something the user can put right. The message is one line and names the cause."""


class InputError(MvhoiError, ValueError):
    """A file or an option cannot be used."""


def first_line(error: BaseException) -> str:
    """What another library's error says, short enough to quote in ours."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def how_to_install(extra: str) -> str:
    return f"install mvhoi with `pip install '.[{extra}]'`"


@contextmanager
def needing_extra(name: str) -> Iterator[None]:
    """Round the import of a part that a plain install cannot run."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MvhoiError(f"this needs {error.name}; {how_to_install(name)}") from error
