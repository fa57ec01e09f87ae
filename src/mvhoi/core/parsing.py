"""Numbers as users write them, on the command line or in a table."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from mvhoi.core.errors import InputError
from mvhoi.core.form import Form

_DASHES = str.maketrans(dict.fromkeys("\N{MINUS SIGN}\N{HYPHEN}\N{FIGURE DASH}\N{EN DASH}", "-"))
# With the words that spreadsheets write for true and false in the main European languages.
YES = "yes", "y", "true", "1", "x", "ja", "wahr", "oui", "vrai", "si", "sí", "verdadero", "vero", "verdadeiro", "waar"
NO = "no", "n", "false", "0", "nein", "falsch", "non", "faux", "falso", "onwaar"
METRES = {"mm": 0.001, "cm": 0.01, "m": 1, "in": 0.0254, "inch": 0.0254, "inches": 0.0254, '"': 0.0254}


def _plain(text: str) -> str:
    """With full-width digits and marks, and a typographic minus, as ASCII."""
    return unicodedata.normalize("NFKC", text).translate(_DASHES)


def unknown_name(name: str, known: Sequence[str]) -> str:
    """For a message: the name, and what was probably meant."""
    meant = get_close_matches(str(name), known, 1)
    return f"{name!r}; {f'write {meant[0]}' if meant else 'choose from ' + ', '.join(known)}"


def parse_flag(text: str, option: str) -> bool:
    if (word := _plain(text).casefold()) not in (*YES, *NO):
        raise InputError(f"{option} takes yes or no, not {text!r}")
    return word in YES


def parse_numbers(text: str, option: str, form: str) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, _plain(text).split(",")))
    except ValueError:
        numbers = ()
    if len(numbers) != len(form.split(",")) or not all(map(math.isfinite, numbers)):
        raise InputError(f"{option} takes {form}, not {text!r}")
    return numbers


def parse_place(text: str, option: str, form: str) -> tuple[float | str, ...]:
    """Coordinates in pixels, or in percent of the picture. Those stay text, as in "30%"."""
    numbers, parts = parse_numbers(_plain(text).replace("%", ""), option, form), _plain(text).split(",")
    return tuple(f"{number}%" if "%" in part else number for number, part in zip(numbers, parts, strict=True))


def parse_click(text: str, option: str = "--click") -> tuple[float | str, ...]:
    place, marked, frame = _plain(text).partition("@")
    return parse_place(place, option, "X,Y") + (
        parse_numbers(frame, option, "a frame number after @") if marked else ()
    )


def parse_number(text: str, option: str) -> float:
    """Spreadsheets in many countries write a decimal comma."""
    return parse_numbers(_plain(text).replace(",", "."), option, "a number")[0]


def parse_time(text: str, option: str) -> float:
    """Seconds, from SECONDS, MINUTES:SECONDS or HOURS:MINUTES:SECONDS."""
    if not re.fullmatch(r"(\d+:){0,2}\d+([.,]\d+)?", text := _plain(text)):
        raise InputError(f"{option} takes seconds or MINUTES:SECONDS, not {text!r}")
    return sum(parse_number(part, option) * 60**place for place, part in enumerate(reversed(text.split(":"))))


def parse_length(text: str, option: str) -> float:
    """Metres, from a number and its unit."""
    if not (match := re.fullmatch(rf"([\d.,]+) ?({'|'.join(METRES)})", _plain(text).casefold().strip())):
        raise InputError(f"{option} takes a length with its unit, as in 120mm, 12cm or 4.7in, not {text!r}")
    return parse_number(match[1], option) * METRES[match[2]]


def parse_count(text: str, option: str) -> float:
    if re.fullmatch(r"\d{1,3}[.,]\d{3}", _plain(text)):
        raise InputError(f"{option} is {text}, which may be in thousands; write it as a plain whole number")
    number = parse_number(text, option)
    return int(number) if number.is_integer() else number


def _coordinate(text: str, axis: str) -> float | str:
    return f"{parse_number(_plain(text)[:-1], axis)}%" if _plain(text).endswith("%") else parse_count(text, axis)


def pointed_out(row: Mapping[str, str]) -> dict[str, Any]:
    """The click, exclude, box and at of a table's row, as `analyse_clip` takes them."""
    clicks, excluded = (
        [parse_click(text, name) for text in _plain(row.get(name, "")).replace(", ", ",").replace(" %", "%").split()]
        for name in ("click", "exclude")
    )
    if "x" in row or "y" in row:
        clicks.insert(0, tuple(_coordinate(row.get(axis, ""), axis) for axis in "xy"))
    box = parse_place(row["box"], "box", "X0,Y0,X1,Y1") if "box" in row else None
    at = parse_count(row["at"], "at") if "at" in row else None
    return {"click": clicks or None, "exclude": excluded or None, "box": box, "at": at}


def parse_height(height: float | str | None) -> float | None:
    """A product's real one, in metres or as text with its unit."""
    metres = parse_length(height, "--height") if isinstance(height, str) else height
    if metres is not None and not 0.005 <= metres <= 1:
        raise InputError(f"--height must be from 5mm to 100cm, not {100 * metres:g}cm")
    return metres


def parse_form(shape: str | None) -> Form | None:
    try:
        return None if shape is None else Form(str(shape).strip().casefold())
    except ValueError:
        raise InputError(f"--shape must be one of {', '.join(Form)}, not {shape!r}") from None
