import numpy as np

from mvhoi.render.surroundings import refracted
from mvhoi.vision.shading import GBuffer, developed, lit

SIDE = 101
ACROSS = np.linspace(-1, 1, SIDE, dtype=np.float32) * np.ones((SIDE, 1), np.float32)
FROM_LEFT, WHITE, BLACK = np.array([-0.35, 0.1, 0.4]), np.ones(3), np.zeros(3)


def surface(albedo, gloss=0.0, metal=0.0, opacity=1.0, curved=True):
    """An upright cylinder, or a face that is square to the camera."""
    x, ones = ACROSS * 0.98 * curved, np.ones((SIDE, SIDE), np.float32)
    colour = np.dstack([ones * albedo * opacity] * 3 + [ones * opacity])
    normals, finish = np.dstack([x, 0 * x, np.sqrt(1 - x * x)]), np.dstack([gloss * ones, metal * ones, ones])
    return GBuffer(colour.astype(np.float32), normals, finish, (50.0, 50.0, 600.0))


def row(*given, **named):
    return developed(lit(*given, **named), WHITE, BLACK)[0][50, :, 0]


def test_a_matte_face_keeps_its_colour_head_on_and_darkens_away_from_the_light():
    shades = row(surface(0.6), FROM_LEFT)
    assert abs(shades[50] - 0.6) < 0.005
    assert shades[25] > shades[50] > shades[90] + 0.08


def test_a_highlight_follows_the_light_and_not_the_print():
    def peak(albedo, key):
        return (row(surface(albedo, 0.9), key) ** 2 - row(surface(albedo), key) ** 2)[10:-10].argmax() + 10

    stripes = 0.3 + 0.2 * np.sin(9 * ACROSS)
    assert abs(peak(stripes, FROM_LEFT) - peak(stripes[:, ::-1], FROM_LEFT)) <= 1
    assert peak(stripes, FROM_LEFT) < 40 < 60 < peak(stripes, FROM_LEFT * (-1, 1, 1))


def test_glare_does_not_wash_out_a_flat_label():
    assert row(surface(0.0, 1, curved=False), np.array([0, 0, 0.6])).max() < 0.16


def test_metal_mirrors_the_room_and_matte_paint_does_not():
    rooms = [np.full((4, 4, 3), level, np.float32) for level in (0.1, 0.9)]
    paint, metal = ([row(surface(0.6, 0, its), FROM_LEFT, room=room)[70] for room in rooms] for its in (0, 1))
    assert paint[0] == paint[1]
    assert metal[1] > metal[0] + 0.1


def test_glass_shows_and_bends_what_is_behind_it():
    glass = surface(0.8, 0.9, opacity=0.15)
    assert lit(glass, FROM_LEFT)[50, 60, 3] < 0.25
    seen = refracted(np.dstack([ACROSS] * 3), glass, 50)[50, :, 0]
    assert abs(seen[50]) < 0.01 < 0.3 < seen[90] < 0.7 * ACROSS[50, 90]
