"""Numbers as users write them, on the command line or in a table."""

from mvhoi.errors import InputError


def parse_numbers(text: str, option: str, form: str) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, text.split(",")))
    except ValueError:
        numbers = ()
    if len(numbers) != len(form.split(",")):
        raise InputError(f"{option} takes {form}, not {text!r}")
    return numbers


def parse_click(text: str) -> tuple[float, ...]:
    place, marked, frame = text.partition("@")
    return parse_numbers(place, "--click", "X,Y") + (
        parse_numbers(frame, "--click", "a frame number after @") if marked else ()
    )
