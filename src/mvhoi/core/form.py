"""The families of shapes that products come in."""

from enum import StrEnum


class Form(StrEnum):
    BOX = "box"
    ROUND = "round"  # about its own up axis
    OVAL = "oval"  # a flattened bottle
    POUCH = "pouch"  # sealed flat at its ends
    FLAT = "flat"
    FREE = "free"
