"""Tops, bases and linings that no photo shows. They are plain, or a lid, and never carry the label on."""

import numpy as np

from mvhoi.core.form import Form
from mvhoi.core.types import Array, Mesh
from mvhoi.product.shape.fit import Shape
from mvhoi.product.shape.solid import LEVELS
from mvhoi.product.texture.unseen import ground_colour, outwardness
from mvhoi.vision.image import ramp

FACING = 0.6, 0.85  # The normal's vertical component over which a wall comes to be an end.
NEAR_END, RIM = 0.12, 0.045  # Product units from the end: of its own vertices, and of those whose colour it takes.
MOSTLY_SEEN = 0.15  # The share of a part that must show for it to keep its own colour.
WIDE = 0.65  # An end's radius over the body's, from which it is a lid or a base and not a cap.
GREY, METAL = 0.12, np.array([0.76, 0.77, 0.79])  # The most chroma of a bare metal rim, and the lid's colour then.
ONE_HUE = 0.07
DULL = 0.4, 0.72  # A grey rim this bright is metal on any kind of product. Plastic is mostly white or black.
METAL_FINISH, DEEP = (0.75, 1), 0.3
# Brightness from a round end's middle to its edge: a panel, a groove, and a rim.
RADII, PRESSED = (0, 0.66, 0.72, 0.78, 0.84, 0.9, 1), (0.94, 1, 0.86, 1, 0.62, 1.1, 1)


def _ring_pull(across: Array, forward: Array) -> Array:
    """Brightness on a lid of radius 1: a tab with its hole, and the scored opening before it."""
    tab, hole, score = (
        np.hypot(across / wide, (forward - at) / long)
        for wide, long, at in ((0.24, 0.36, -0.18), (0.13, 0.11, -0.32), (0.3, 0.22, 0.4))
    )
    return (
        1 + 0.15 * (tab < 0.85) - 0.4 * (np.abs(tab - 1) < 0.15) - 0.45 * (hole < 1) - 0.25 * (np.abs(score - 1) < 0.14)
    )


def _is_plain(colours: Array) -> bool:
    """Of one hue, however the light falls on it."""
    hues = colours / (colours.sum(1, keepdims=True) + 0.2)
    return bool(np.percentile(np.linalg.norm(hues - np.median(hues, 0), axis=1), 70) < ONE_HUE)


def finished(mesh: Mesh, shape: Shape, colours: Array, shown: Array, finish: Array) -> tuple[Array, Array, Array]:
    """Colours (V, 3) with the ends painted in; each vertex's gloss and metalness, given the usual `finish`; and the
    share (V,) that the photos keep. They lose a plain lining, onto which they would throw the near rim."""
    (x, y, z), solid, finishes = mesh.vertices.T, shape.solid, np.tile(finish, (len(colours), 1))
    kept = np.ones(len(colours), np.float32)
    if not shown.any():
        return colours, finishes, kept
    painted, everywhere = colours.copy(), ground_colour(colours[shown])
    outer = shown & (outwardness(mesh) >= min(0.2, outwardness(mesh)[shown].max()))
    for way, radius in zip((-1, 1), solid.halves[[1, -2], 0], strict=True):
        from_end, radii = solid.height - way * y, np.hypot(x, z) / radius
        share = ramp(way * mesh.normals[:, 1], *FACING) * (np.abs(from_end) < NEAR_END)
        if lining := shape.hollow and way > 0:
            within = np.hypot(x, z) < np.interp(y / solid.height, LEVELS, solid.halves[:, 0])
            share = 1.0 * (within & ((outwardness(mesh) < -0.4) | (mesh.normals[:, 1] > FACING[0])))
        rim = outer & (from_end < from_end[outer].min() + RIM)
        if seen := (shown @ share > MOSTLY_SEEN * share.sum()):
            paint = ground_colour(colours[shown & (share > 0)])[None]
        else:
            paint = (everywhere if shape.form in (Form.BOX, Form.FLAT) else ground_colour(colours[rim]))[None]
        if shape.form == Form.ROUND and not (seen or lining) and radius > WIDE * solid.extent[0]:
            relief = np.interp(radii, RADII, PRESSED)
            if np.ptp(paint) < GREY and (finish[1] > 0.05 or DULL[0] < paint.mean() < DULL[1]):
                paint, finishes[share > 0.5] = METAL[None], METAL_FINISH
                relief = relief * (_ring_pull(x / radius, z / radius) if way > 0 else 1)
            paint = paint * relief[:, None]
        if lining:  # Less light gets to the bottom.
            paint = paint * (1 - DEEP * ramp(from_end, 0, 2 * radius))[:, None]
            if not seen or _is_plain(colours[shown & (share > 0)]):
                kept -= share * ramp(from_end, 0, NEAR_END)
        painted += (share * (~shown | lining))[:, None] * (paint - painted)
    return painted.clip(0, 1), finishes, kept
