"""Lighting a G-buffer: a key light, the sky, highlights and reflections.

Light is linear, and 1 on a matte white that faces the camera. Video's transfer curve is very nearly a gamma of 2.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from mvhoi.core.kernels import kernel
from mvhoi.core.types import Array
from mvhoi.vision.image import times

KEY_SHARES = 0.15, 0.75  # The least and the most of the light that is the key's.
WRAP = 0.25  # How far past the terminator a broad source reaches.
SKY, FRONT = 0.22, 0.12  # The ambient's gain for each unit of the normal, upwards and towards the camera.
ROUGHNESS = 0.5, 0.06  # Beckmann's slope at no gloss and at full gloss, with the source's own size.
TALL = 0.35  # Windows and soft boxes are tall, so a highlight forgives this factor of a miss upwards.
REFLECTANCE, BRIGHTEST = 0.04, 0.6  # Of a dielectric, head on; and of a highlight.
GLARE = 0.02  # The most that veils print which faces the camera on a flat face, where it would be all over the label.
SHOULDER = 0.88  # The level from which a picture's values are compressed.


@dataclass(frozen=True, eq=False)
class GBuffer:
    """What shows of a surface in each pixel, weighted by how much of the pixel it covers."""

    albedo: Array  # (H, W, 4) as a picture has it, with the material's opacity
    normals: Array  # (H, W, 3)
    finish: Array  # (H, W, 3): gloss, metalness and coverage
    lens: tuple[float, float, float]  # x and y of the pixel that the camera looks straight at, and the focal length


@kernel(
    "f4[:,:,::1], f4[:,:,::1], f4[:,:,::1], UniTuple(f8, 3), f8[::1], f4[:,:,::1], f4[:,:,::1], f4[:,:,::1]",
    fastmath=True,
    error_model="numpy",
)
def _lit(
    albedo: Array, normals: Array, finish: Array, lens: tuple, key: Array, open_to: Array, room: Array, out: Array
) -> None:
    height, width = albedo.shape[:2]
    length = np.sqrt(key[0] ** 2 + key[1] ** 2 + key[2] ** 2) + 1e-6
    lx, ly, lz = key[0] / length, key[1] / length, key[2] / length
    share = min(max(length, KEY_SHARES[0]), KEY_SHARES[1])
    head_on = 1 - share + share * max(lz + WRAP, 0) / (1 + WRAP)
    for y in range(height):
        for x in range(width):
            cover, opacity = finish[y, x, 2], albedo[y, x, 3]
            if opacity < 1e-4:
                continue
            nx, ny, nz = normals[y, x, 0], normals[y, x, 1], normals[y, x, 2]
            scale = 1 / np.sqrt(nx * nx + ny * ny + nz * nz + 1e-9)
            nx, ny, nz = nx * scale, ny * scale, nz * scale
            vx, vy, vz = lens[0] - x, y - lens[1], lens[2]
            scale = 1 / np.sqrt(vx * vx + vy * vy + vz * vz)
            vx, vy, vz = vx * scale, vy * scale, vz * scale
            gloss, metal = finish[y, x, 0] / cover, finish[y, x, 1] / cover
            cosine, facing = nx * lx + ny * ly + nz * lz, max(nx * vx + ny * vy + nz * vz, 0.0)
            direct, sky = share * open_to[y, x, 0] / head_on, open_to[y, x, 1]
            diffuse = (1 - share) / head_on * sky * (1 + SKY * ny + FRONT * (nz - 1))
            diffuse += direct * max(cosine + WRAP, 0) / (1 + WRAP)

            hx, hy, hz = lx + vx, ly + vy, lz + vz
            scale = 1 / np.sqrt(hx * hx + hy * hy + hz * hz + 1e-6)
            miss = (nx - hx * scale) ** 2 + (TALL * (ny - hy * scale)) ** 2 + (TALL * (nz - hz * scale)) ** 2
            alpha = (ROUGHNESS[0] + (ROUGHNESS[1] - ROUGHNESS[0]) * gloss) ** 2
            lobe = direct * min(3 * max(cosine, 0.0), 1.0) * np.exp(-miss / alpha) / (4 * alpha)
            # How fast the normal turns here. It is nothing on a flat face.
            left, right = max(x - 1, 0), min(x + 1, width - 1)
            turning = abs(normals[y, right, 0] - normals[y, left, 0]) * lens[2] / 4
            limit = GLARE + (BRIGHTEST - GLARE) * min(turning, 1.0)
            highlight = limit * (1 - np.exp(-2 * REFLECTANCE * gloss**2 * lobe / limit))

            fresnel = 0.5 * gloss * (1 - facing) ** 5
            u = (len(room) - 1) * min(max(0.5 + 0.5 * (2 * facing * nx - vx), 0.0), 1.0)
            v = (len(room) - 1) * min(max(0.5 - 0.5 * (2 * facing * ny - vy), 0.0), 1.0)
            for k in range(3):
                colour, mirrored = (albedo[y, x, k] / opacity) ** 2, room[int(v + 0.5), int(u + 0.5), k]
                metallic = sky * (0.35 + 1.2 * mirrored) + 6 * highlight
                body = colour * (diffuse + 0.6 * metal * (metallic - diffuse))
                # Glass reflects as much as anything else does, however little it hides.
                out[y, x, k] = opacity * body * (1 - fresnel) + cover * (fresnel * sky * mirrored + highlight)
            out[y, x, 3] = min(opacity + cover * (fresnel + highlight), cover)


def lit(surface: GBuffer, key: Array, open_to: Array | None = None, room: Array | None = None) -> Array:
    """Premultiplied linear RGBA.

    Args:
        key: Towards the key light, as long as its share of the light.
        open_to: (H, W, 2), the shares of the key and of the ambient that reach each pixel.
        room: (S, S, 3), the light that comes from each direction, as a sphere map.
    """
    open_to = np.ones((*surface.albedo.shape[:2], 2), np.float32) if open_to is None else open_to
    room = np.full((1, 1, 3), 0.5, np.float32) if room is None else room
    out = np.zeros(surface.albedo.shape, np.float32)
    _lit(surface.albedo, surface.normals, surface.finish, surface.lens, np.asarray(key, float), open_to, room, out)
    return out


def developed(light: Array, white: Array, black: Array) -> tuple[Array, Array]:
    """Premultiplied linear RGBA to a picture's straight colour and alpha, with highlights that roll off."""
    red, green, blue, alpha = cv2.split(light)
    exposed = cv2.transform(
        times(cv2.merge([red, green, blue]), 1 / np.maximum(alpha, 1e-4)), np.diag((white - black) ** 2)
    )
    exposed = cv2.sqrt(np.maximum(exposed, 0))
    colour = cv2.add(exposed, (*black.tolist(), 0))
    over = np.maximum(colour - SHOULDER, 0) / np.float32(1 - SHOULDER)
    return np.minimum(colour, SHOULDER) + (1 - SHOULDER) * np.tanh(over), alpha
