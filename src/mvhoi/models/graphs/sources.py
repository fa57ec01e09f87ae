"""The code that defines a network, found without importing it."""

import re
from collections.abc import Iterable
from pathlib import Path

PACKAGE = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from mvhoi((?:\.\w+)*) import (\([^)]*\)|.*)", re.MULTILINE)


def _file_of(parts: list[str]) -> Path | None:
    path = PACKAGE.joinpath(*parts)
    return next((file for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()), None)


def code_behind(files: Iterable[Path]) -> list[Path]:
    """Some of our modules, those that they import at their top however indirectly, and this package's own."""
    found, waiting = set(Path(__file__).parent.glob("*.py")), list(files)
    while waiting:
        if (file := waiting.pop()) not in found:
            found.add(file)
            for module, names in _IMPORT.findall(file.read_text(encoding="utf-8")):
                parts = module.split(".")[1:]
                waiting += filter(
                    None, (_file_of([*parts, name]) or _file_of(parts) for name in re.findall(r"\w+", names))
                )
    return sorted(found)
