"""The library's messages, in the page's words."""

import re
from pathlib import Path

from mvhoi.core.errors import MvhoiError


def plainly(message: str, folder: Path) -> str:
    """A sentence without the server's folders or the command line's options."""
    message = re.sub(rf"{re.escape(str(folder))}[/\\](?:[^/\\\s]+[/\\])*", "", message)
    message = re.sub(r"(?<= )--click\b", "a click", message)
    message = re.sub(r"(?<!\S)--(?=(start|end|height|scale|turn|shape)\b)", "", message)
    first, space, rest = message.partition(" ")
    return f"{first.capitalize() if first.isalpha() and first.islower() else first}{space}{rest}."


def explained(error: MvhoiError | OSError, folder: Path) -> str:
    if isinstance(error, OSError):
        return f"The server could not read or write a file: {error.strerror or 'no reason was given'}."
    return plainly(str(error), folder)
