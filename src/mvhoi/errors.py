"""The errors that are meant for users."""


class MvhoiError(Exception):
    """Something the user can put right. The message is one line and names the cause."""


class InputError(MvhoiError, ValueError):
    """A file or an option cannot be used."""
