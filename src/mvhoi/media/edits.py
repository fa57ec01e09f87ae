"""Reading the `--edits` file."""

import json
from collections.abc import Mapping
from typing import Any

from mvhoi.core.edits import Edits
from mvhoi.core.errors import InputError
from mvhoi.media.files import File, read_text, user_path

GivenEdits = Edits | Mapping[str, Any] | File | None


def read_edits(given: GivenEdits) -> Edits:
    if isinstance(given, Edits):
        return given
    if given is None or isinstance(given, Mapping):
        return Edits.of(given or {})
    text = read_text(path := user_path(given))
    try:
        return Edits.of(json.loads(text), path.parent)
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not JSON at line {error.lineno}, column {error.colno}: {error.msg}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
