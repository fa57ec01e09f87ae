"""A row's cells as the options of `swap`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from mvhoi.core.errors import InputError
from mvhoi.core.parsing import parse_count, parse_flag, parse_length, parse_number, parse_numbers, parse_time
from mvhoi.media.files import path_in_table
from mvhoi.render.wan.options import WanOptions

Row = Mapping[str, str]
Parser = Callable[[str, str], Any]  # from a cell and its column's name

FILES = "video", "photos", "output"
POINTING = "click", "exclude", "x", "y", "box", "at"
PATHS = "mask", "track", "edits", "preview", "layer", "keep", "passes"
WEIGHTS = "mdop", "motion_encoder", "model", "lora"
SHOP_WORDS = "weight", "review", "reviews", "credit", "credits", "rack"  # They only look like misspellings.
VALUES: dict[str, Parser] = {
    **dict.fromkeys(("start", "end"), parse_time),
    **dict.fromkeys(("turn", "scale"), parse_number),
    **dict.fromkeys(("prior", "renderer", "device", "shape"), lambda text, _: text.casefold()),
    **dict.fromkeys(("prores", "overwrite", "quiet"), parse_flag),
    "height": parse_length,
    "offset": lambda text, name: parse_numbers(text, name, "X,Y"),
}


def _parser_for(kind: Any) -> Parser:
    by_kind: dict[type, Parser] = {bool: parse_flag, int: parse_count, float: parse_number}
    return by_kind.get(next(iter(get_args(kind)), kind), lambda text, _: text)


WAN = {field.name: _parser_for(field.type) for field in fields(WanOptions)}
NEGATED = {f"no_{field.name}": field.name for field in fields(WanOptions) if field.default is True}
USUAL_COLUMNS = {*FILES, *POINTING, *PATHS, *VALUES, *WEIGHTS} - WAN.keys()


def _own_columns(row: Row) -> set[str]:
    """Shops have columns of their own named model, size and text, so wan's count only where wan is chosen."""
    return USUAL_COLUMNS | {*WAN, *NEGATED} if row.get("renderer", "").casefold() == "wan" else USUAL_COLUMNS


def check_spelling(rows: Iterable[Row], table: Path) -> None:
    """A shop's own columns are left alone, but a misspelling would silently give another result."""
    unknown = {(name, frozenset(_own_columns(row))) for row in rows for name in row.keys() - _own_columns(row)}
    for name, own in unknown:
        if name not in (*WAN, *SHOP_WORDS) and (meant := get_close_matches(name, own, cutoff=0.8)):
            raise InputError(f"{table} has a column {name}; name it {meant[0]}, or something unlike that")


def _weights(cell: str, folder: Path) -> Path | str:
    """A path if there is one there, or else a name on the hub."""
    path = path_in_table(cell, folder)
    return path if path.exists() else cell.strip()


def options_in(row: Row, folder: Path) -> dict[str, Any]:
    """The keywords of `swap`, but for those that point the object out, and `quiet`."""
    options: dict[str, Any] = {}
    for name in sorted(row.keys() & _own_columns(row) - {*FILES, *POINTING}):
        cell = row[name]
        if name == "lora":
            options[name] = [_weights(part, folder) for part in cell.split("|")]
        elif name in WEIGHTS:
            options[name] = _weights(cell, folder)
        elif name in PATHS:
            options[name] = path_in_table(cell, folder)
        elif name in NEGATED:
            options[NEGATED[name]] = not parse_flag(cell, name)
        else:
            options[name] = (VALUES | WAN)[name](cell, name)
    return options
