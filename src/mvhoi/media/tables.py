"""Reading a table as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

from mvhoi.core.errors import InputError
from mvhoi.media.files import read_text


def read_table(path: Path, required: Sequence[str]) -> dict[int, dict[str, str]]:
    """Each row's cells by column, under the row's number in a spreadsheet. Empty rows and cells are left out.

    The header is the first row that names the required columns, in any letter case.
    """
    text = read_text(path)
    if "\0" in text:
        raise InputError(f"{path} is not plain text; save it as CSV in UTF-8")
    for delimiter in ",;\t":
        try:
            rows = [[cell.strip() for cell in row] for row in csv.reader(io.StringIO(text), delimiter=delimiter)]
        except csv.Error as error:
            raise InputError(f"{path} is not a table: {error}") from error
        for place, row in enumerate(rows):
            names = [re.sub(r"[\s-]+", "_", cell.casefold()) for cell in row]
            if set(required) <= set(names):
                return _under(names, dict(enumerate(rows[place + 1 :], place + 2)), path)
    raise InputError(f"{path} has no header row with the columns {', '.join(required)}")


def _under(names: list[str], rows: dict[int, list[str]], path: Path) -> dict[int, dict[str, str]]:
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{path} has two columns named {twice[0]}")
    if long := [number for number, row in rows.items() if any(row[len(names) :])]:
        raise InputError(f"row {long[0]} of {path} has more cells than the header; put quotes round a cell with commas")
    cells = {number: {name: it for name, it in zip(names, row, strict=False) if it} for number, row in rows.items()}
    if not any(cells.values()):
        raise InputError(f"{path} has no rows under its header")
    return {number: row for number, row in cells.items() if row}
