"""The code that defines a network, found without importing it."""

import re
from pathlib import Path

PACKAGE = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from mvhoi((?:\.\w+)*) import (\([^)]*\)|.*)", re.MULTILINE)


def _file_of(parts: list[str]) -> Path | None:
    path = PACKAGE.joinpath(*parts)
    return next((file for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()), None)


def code_behind(module_file: Path) -> list[Path]:
    """One of our modules, and those that it imports at its top, however indirectly."""
    found, waiting = set[Path](), [module_file]
    while waiting:
        if (file := waiting.pop()) not in found:
            found.add(file)
            for module, names in _IMPORT.findall(file.read_text(encoding="utf-8")):
                parts = module.split(".")[1:]
                waiting += filter(
                    None, (_file_of([*parts, name]) or _file_of(parts) for name in re.findall(r"\w+", names))
                )
    return sorted(found)
