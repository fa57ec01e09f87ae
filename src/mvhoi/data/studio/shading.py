"""Deferred shading: directional lights, a soft shadow map, screen-space ambient occlusion, reflections and glass."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.random import Generator

from mvhoi.core.kernels import kernel
from mvhoi.core.types import Array
from mvhoi.data.studio.mesh import Item
from mvhoi.data.studio.raster import Camera, GeometryBuffer, inverse_depth
from mvhoi.data.studio.textures import noise
from mvhoi.vision.rotations import unit

SHADOW_MAP, LAMP_DISTANCE, TAPS = 384, 6.0, 8  # pixels, metres, samples a pixel
# A spiral of taps in the unit disc for each pixel of a 4x4 tile; a 4x4 box filter then removes the pattern.
_ORDER = np.arange(16 * TAPS).reshape(TAPS, 16).T.copy()
DISC = np.stack([np.cos(2.4 * _ORDER), np.sin(2.4 * _ORDER)], -1) * (_ORDER[..., None] + 4) / (_ORDER.size + 4)


@dataclass(frozen=True, eq=False)
class Lighting:
    directions: Array  # (3, 3), towards the key, fill and rim lights in the world; only the key casts shadows
    colours: Array  # (3, 3) linear
    ambient: Array  # (2, 3) linear, from above and from below
    softness: float  # the key light's angular radius, in radians
    surroundings: Array  # (64, 64, 3) linear, the sphere map that shiny things reflect

    @classmethod
    def random(cls, rng: Generator, towards_camera: Array) -> Self:
        key = towards_camera * rng.uniform(0, 1.2) + rng.normal(0, 0.7, 3) * (1, 0.3, 1) + (0, rng.uniform(0.2, 1.1), 0)
        directions = unit(
            [key, towards_camera + rng.normal(0, 0.5, 3), rng.normal(0, 0.7, 3) - towards_camera + (0, 0.6, 0)]
        )
        warmth = np.exp(rng.normal(0, 0.07, (5, 1)) * (1, 0, -1.3) + rng.normal(0, 0.015, (5, 3)))
        ambient = rng.uniform(0.12, 0.6)
        powers = [
            rng.uniform(0.6, 1.1) * (1.1 - ambient),
            rng.uniform(0, 0.25),
            rng.uniform(0, 0.7) * (rng.random() < 0.4),
        ]
        colours = warmth * np.array([*powers, ambient, ambient * rng.uniform(0.35, 0.9)])[:, None]
        patches = noise(rng, 64, 2.1)
        room = np.exp(0.8 * patches + np.linspace(0.6, -0.9, 64)[:, None]) * 0.33 + 1.5 * (patches > 1.4)
        surroundings = room[..., None] * np.exp(0.15 * noise(rng, 64, 2)[..., None] * rng.normal(0, 1, 3))
        return cls(directions, colours[:3], colours[3:], rng.uniform(0.03, 0.35), surroundings.astype(np.float32))


@kernel(fastmath=True, error_model="numpy")
def _visibility(nearness: Array, surface: Array, lens: tuple, lamp: tuple, softness: float, step: int) -> Array:
    """In every `step`th pixel, the shares of the key light (percentage-closer soft shadows) and of the ambient."""
    shadows, matrix, focal = lamp
    height, width = nearness.shape
    out = np.ones((height // step, width // step, 2), np.float32)
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            y, x, taps = row * step + step // 2, column * step + step // 2, (row & 3) * 4 + (column & 3)
            depth = 1 / nearness[y, x]
            px, py = (x - lens[1]) * depth / lens[0], (lens[2] - y) * depth / lens[0]
            nx, ny, nz = surface[y, x, 3], surface[y, x, 4], surface[y, x, 5]
            hidden = 0.0
            for k in range(TAPS):
                reach = (0.03 if k & 1 else 0.14) * max(1.0, depth / 1.5)
                u = min(max(int(x + 0.5 + DISC[taps, k, 0] * reach * lens[0] / depth), 0), width - 1)
                v = min(max(int(y + 0.5 + DISC[taps, k, 1] * reach * lens[0] / depth), 0), height - 1)
                other = 1 / nearness[v, u]
                dx, dy, dz = (u - lens[1]) * other / lens[0] - px, (lens[2] - v) * other / lens[0] - py, depth - other
                square = dx * dx + dy * dy + dz * dz + 1e-7
                hidden += max((dx * nx + dy * ny + dz * nz) / np.sqrt(square) - 0.12, 0) / (1 + square / reach**2)
            out[row, column, 1] = max(1 - 2.3 * hidden / TAPS, 0.12)

            lift = 1.5 * LAMP_DISTANCE / focal
            px, py, pz = px + nx * lift, py + ny * lift, nz * lift - depth
            distance = -(matrix[2, 0] * px + matrix[2, 1] * py + matrix[2, 2] * pz + matrix[2, 3])
            su = (
                SHADOW_MAP / 2
                + (matrix[0, 0] * px + matrix[0, 1] * py + matrix[0, 2] * pz + matrix[0, 3]) * focal / distance
            )
            sv = (
                SHADOW_MAP / 2
                - (matrix[1, 0] * px + matrix[1, 1] * py + matrix[1, 2] * pz + matrix[1, 3]) * focal / distance
            )
            inside = min(su, sv, SHADOW_MAP - su, SHADOW_MAP - sv) / (0.12 * SHADOW_MAP)
            if inside <= 0:
                continue
            gap, blocked = 0.12, 0.0
            for _ in range(2):  # The first pass finds how far away the blockers are, which sets the penumbra.
                radius, blocked, total = gap * softness + lift, 0.0, 0.0
                for k in range(TAPS):
                    u = min(max(int(su + DISC[taps, k, 0] * radius * focal / distance), 0), SHADOW_MAP - 1)
                    v = min(max(int(sv + DISC[taps, k, 1] * radius * focal / distance), 0), SHADOW_MAP - 1)
                    ahead = distance - 1 / shadows[v, u]
                    if ahead > 0.002 + 1.6 * radius * (k + 1) / TAPS:
                        blocked, total = blocked + 1, total + ahead
                if blocked == 0:
                    break
                gap = total / blocked
            out[row, column, 0] = 1 - blocked / TAPS * min(inside, 1.0)
    return out


@kernel(fastmath=True, error_model="numpy")
def _shade(buffer: tuple, lens: tuple, light: tuple, visible: Array, first: int, behind: Array, out: Array) -> None:
    owner, surface, nearness, materials = buffer
    directions, colours, ambient, up, surroundings = light
    height, width = owner.shape
    for y in range(height):
        for x in range(width):
            index = owner[y, x]
            if index < first:
                continue
            gloss, metal, glass, scatter = (
                materials[index, 0],
                materials[index, 1],
                materials[index, 2],
                materials[index, 3],
            )
            nx, ny, nz = surface[y, x, 3] + surface[y, x, 6], surface[y, x, 4] + surface[y, x, 7], surface[y, x, 5]
            scale = 1 / np.sqrt(nx * nx + ny * ny + nz * nz + 1e-9)
            nx, ny, nz = nx * scale, ny * scale, nz * scale
            vx, vy, vz = lens[1] - x, y - lens[2], lens[0]
            scale = 1 / np.sqrt(vx * vx + vy * vy + vz * vz)
            vx, vy, vz = vx * scale, vy * scale, vz * scale
            facing, open_sky = max(nx * vx + ny * vy + nz * vz, 0.0), visible[y, x, 1]
            sky = 0.5 + 0.5 * (nx * up[0] + ny * up[1] + nz * up[2])
            red = (ambient[1, 0] + (ambient[0, 0] - ambient[1, 0]) * sky) * (open_sky + 0.3 * scatter * (1 - open_sky))
            green = (ambient[1, 1] + (ambient[0, 1] - ambient[1, 1]) * sky) * open_sky
            blue = (ambient[1, 2] + (ambient[0, 2] - ambient[1, 2]) * sky) * open_sky
            alpha, highlight = (0.62 - 0.54 * gloss) ** 3, 0.0
            for k in range(3):
                lx, ly, lz = directions[k, 0], directions[k, 1], directions[k, 2]
                cosine, lit = nx * lx + ny * ly + nz * lz, visible[y, x, 0] if k == 0 else open_sky
                # Red light travels furthest under skin, so it wraps furthest into the shade.
                red += (
                    colours[k, 0]
                    * (lit + 0.5 * scatter * lit * (1 - lit))
                    * max(cosine + (0.08 + 0.17 * scatter) * (1 - cosine), 0.0)
                )
                diffuse = lit * max(cosine + (0.08 + 0.05 * scatter) * (1 - cosine), 0.0)
                green, blue = green + colours[k, 1] * diffuse, blue + colours[k, 2] * diffuse
                if cosine > 0:  # GGX's distribution, at the half vector.
                    half = (cosine + facing) ** 2 / (2.001 + 2 * (lx * vx + ly * vy + lz * vz))
                    highlight += colours[k, 1] * lit * cosine * alpha / (4 * (min(half, 1.0) * (alpha - 1) + 1) ** 2)
            fresnel = (0.04 + 0.6 * (1 - facing) ** 4) * (gloss + glass)
            u, v = 31.5 + 31 * (2 * facing * nx - vx), 31.5 - 31 * (2 * facing * ny - vy)
            u, v = min(max(u * 4, 0.0), 255.0), min(max(v * 4, 0.0), 255.0)
            bend = 0.012 * lens[0] * nearness[y, x]
            for k, diffuse in enumerate((red, green, blue)):
                albedo = surface[y, x, k]
                mirror = (0.5 + (surroundings[int(v), int(u), k] - 0.5) * gloss * gloss) * open_sky
                value = albedo * (diffuse + metal * (mirror + 0.3 * highlight - 0.85 * diffuse))
                if glass > 0:
                    through = behind[
                        min(max(int(y + ny * bend), 0), height - 1), min(max(int(x - nx * bend), 0), width - 1), k
                    ]
                    value += glass * (through * albedo * min(0.3 + 1.3 * facing, 1.0) - value)
                out[y, x, k] = value + fresnel * mirror + highlight * 0.06 * min(0.15 + 2 * gloss, 1.0)


def render(items: list[Item], camera: Camera, lighting: Lighting, subject: Array) -> tuple[Array, GeometryBuffer]:
    """Linear radiance (H, W, 3), and the supersampled geometry behind it. Shadows are cast near the point `subject`."""
    size, camera = camera.size, camera.supersampled()
    view = camera.view
    reach = np.clip(np.linalg.norm(subject - camera.pose[:3, 3]) * max(camera.size) / camera.focal, 0.45, 1.6)
    focal = SHADOW_MAP / 2 * LAMP_DISTANCE / reach
    lamp = Camera.aimed(
        subject + LAMP_DISTANCE * lighting.directions[0], subject, focal, (SHADOW_MAP,) * 2, (0.6, 0, 0.8)
    )
    opaque, clear = ([item for item in items if (item.mesh.material.glass > 0) == glass] for glass in (False, True))
    shadows = inverse_depth([item for item in opaque if item.casts_shadow], lamp), lamp.view @ camera.pose, focal

    buffer = GeometryBuffer(camera)
    buffer.draw(opaque)
    visible = _visibility(buffer.nearness, buffer.surface, camera.lens, shadows, lighting.softness, 3)
    visible = cv2.resize(cv2.sepFilter2D(visible, -1, *[np.array([1, 2, 2, 2, 1]) / 8] * 2), camera.size)
    surroundings = cv2.resize(lighting.surroundings, (256, 256))
    light = lighting.directions @ view[:3, :3].T, lighting.colours, lighting.ambient, view[:3, 1].copy(), surroundings
    radiance = np.zeros((*buffer.owner.shape, 3), np.float32)

    def shade(first: int, behind: Array) -> None:
        materials = [item.mesh.material for item in buffer.items]
        table = np.array([(m.gloss, m.metal, m.glass, m.scatter) for m in materials], np.float32)
        _shade(
            (buffer.owner, buffer.surface, buffer.nearness, table), camera.lens, light, visible, first, behind, radiance
        )

    shade(0, radiance)
    if clear:
        first = len(buffer.items)
        buffer.draw(clear)
        shade(first, cv2.blur(radiance, (3, 3)))
    return cv2.resize(radiance, size, interpolation=cv2.INTER_AREA), buffer
