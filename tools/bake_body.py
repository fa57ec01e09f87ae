"""Bake the generator's body from Anny: mesh, skeleton, skinning weights, shape space and skin texture.

    pip install anny && python tools/bake_body.py

The result has y up, faces +z, has its left at +x and its origin between the shoulders, in metres.
"""

from pathlib import Path

import anny
import cv2
import numpy as np
import torch
from scipy.ndimage import distance_transform_edt

DATA = Path(anny.__file__).parent / "data"
OUTPUT = Path(__file__).parents[1] / "src/mvhoi/data/studio/body.npz"
CREDIT = "Derived from Anny (NAVER Corp., Apache-2.0), which is built on MakeHuman's assets (CC0)."
ADULTS = {"age": (0.62, 1), "muscle": (0.2, 0.8), "weight": (0.2, 1), "height": (0.3, 0.5), "proportions": (0, 0.7)}
PEOPLE, COMPONENTS, INFLUENCES, TEXTURE = 256, 14, 4, 2048
HIDDEN = [(112, 172, 255), (206, 153, 167), (254, 251, 251), (255, 0, 245)]  # Mouth, tongue and feet.
EYES = [(255, 101, 0), (16, 231, 186), (24, 170, 109), (16, 115, 231)]


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)


def bump(distance: np.ndarray, width: float) -> np.ndarray:
    return np.exp(-np.square(distance / width))


def region(name: str) -> np.ndarray:
    return cv2.resize(cv2.imread(str(DATA / f"mpfb2/textures/mpfb_{name}.jpg"), 0), (TEXTURE, TEXTURE)) / 255


def look_up(image: np.ndarray, uv: np.ndarray) -> np.ndarray:
    x, y = (uv.clip(0, 0.9999) * image.shape[1::-1]).astype(int).T
    return image[y, x]


def population(model: anny.Anny) -> tuple[np.ndarray, np.ndarray]:
    """Each random adult's vertices followed by their joints, and their sex from 0 (male) to 1 (female)."""
    rng = np.random.default_rng(0)
    traits = {name: rng.uniform(*span, PEOPLE) for name, span in ADULTS.items()}
    traits["gender"] = np.abs(np.arange(PEOPLE) % 2 - rng.uniform(0, 0.15, PEOPLE))
    traits |= zip(("african", "asian", "caucasian"), rng.dirichlet([0.4] * 3, PEOPLE).T + 1e-3, strict=True)
    points = []
    for batch in np.split(np.arange(PEOPLE), 16):
        rest = model(phenotype_kwargs={name: torch.tensor(values[batch]) for name, values in traits.items()})
        points.append(torch.cat([rest["rest_vertices"], rest["rest_bone_heads"]], 1).numpy())
    return np.concatenate(points)[..., [0, 2, 1]] * (1, 1, -1), traits["gender"]


def unwrap(values: np.ndarray, faces: np.ndarray, uv: np.ndarray) -> np.ndarray:
    """Vertex values interpolated over the texture, and carried on beyond its islands."""
    owner = np.full((TEXTURE, TEXTURE), -1, np.int32)
    for index, corners in enumerate(uv):
        cv2.fillConvexPoly(owner, np.round((corners * TEXTURE - 0.5) * 16).astype(np.int32), index, shift=4)
    owner = owner[tuple(distance_transform_edt(owner < 0, return_distances=False, return_indices=True))].ravel()
    y, x = (np.indices((TEXTURE, TEXTURE)).reshape(2, -1) + 0.5) / TEXTURE
    inverse = np.linalg.pinv(np.concatenate([uv, np.ones((len(uv), 3, 1))], 2)).astype(np.float32)
    barycentrics = np.einsum("ni,nij->nj", np.c_[x, y, np.ones_like(x)], inverse[owner]).clip(0, 1)
    barycentrics /= barycentrics.sum(1, keepdims=True) + 1e-9
    return np.einsum("nj,njc->nc", barycentrics.astype(np.float32), values.astype(np.float32)[faces[owner]])


def hand_detail(points: np.ndarray, palm: np.ndarray, joints: np.ndarray) -> np.ndarray:
    """Multiplicative colour of a hand's texels: flexion creases, knuckle wrinkles, palm lines and veins."""
    wrist, fingers = joints[0], joints[1:].reshape(5, 4, 3)
    wobble = 0.0005 * (np.sin(points @ (310, 420, 270)) + np.sin(points @ (-520, 190, 610)))
    crease, flush = np.zeros(len(points)), np.zeros(len(points))
    for finger in fingers:
        for k in range(3):
            axis, offset = unit(finger[k + 1] - finger[k]), points - finger[k]
            along = offset @ axis
            near = np.linalg.norm(offset - along[:, None] * axis, axis=1) < 0.0135
            along = along + wobble
            folds = bump(along - 0.017, 0.0008) if k == 0 else bump(np.abs(along) - 0.001 * (k == 1), 0.0007)
            wrinkles = bump(along, (0.006, 0.007, 0.004)[k]) * (0.5 + 0.5 * np.cos(along * 2600)) * (0.25, 0.7, 0.5)[k]
            crease += near * (palm * folds + (1 - palm) * wrinkles)
            flush += bump(np.linalg.norm(offset, axis=1), 0.014) * (1 - 0.6 * palm)
        flush += bump(np.linalg.norm(points - finger[3], axis=1), 0.016)
    length = np.linalg.norm(fingers[2, 0] - wrist)
    up = unit(fingers[2, 0] - wrist)
    across = unit(np.cross(np.cross(up, fingers[1, 0] - fingers[4, 0]), up))
    x, y = ((points - wrist) @ across + wobble) / length, ((points - wrist) @ up + wobble) / length
    lines = bump(y - 0.8 - 0.25 * x - 0.5 * x**2, 0.011) * (x < 0.12) * (y < 0.95)
    lines += bump(y - 0.66 - 0.5 * x + 0.4 * x**2, 0.011) * (x > -0.3) * (y < 0.9)
    lines += bump(np.hypot(x - 0.42, (y - 0.33) * 0.9) - 0.4, 0.011) * (y > 0.1) * (x < 0.35)
    crease += palm * (lines + 0.6 * bump(y - 0.05, 0.01) + 0.4 * bump(y + 0.04, 0.01))
    veins = bump(np.sin(x * 13 / (0.7 + 0.4 * y.clip(0)) + 1.1 * np.sin(y * 7 + x * 9)), 0.35) * bump(y - 0.4, 0.4)
    darkening = crease.clip(0, 1)[:, None] * (0.17, 0.26, 0.27) + flush.clip(0, 1)[:, None] * (0.02, 0.09, 0.09)
    return 1 - darkening - (veins * (1 - palm))[:, None] * (0.08, 0.045, 0.02)


def face_detail(points: np.ndarray, eyeball: np.ndarray, eye: np.ndarray) -> np.ndarray:
    """Multiplicative colour of the face's texels: irises, lashes, brows and cheeks."""
    x, y, z = np.abs(points[:, 0]) - eye[0], points[:, 1] - eye[1], points[:, 2] - eye[2]
    front, radius = z > -0.015, np.hypot(x, y)
    brow = bump(y - 0.021 + 8 * (x - 0.001) ** 2, 0.0033) * np.exp(-(((x - 0.003) / 0.023) ** 6))
    lashes = bump(np.hypot(x / 0.015, (y - 0.001) / 0.0065), 1.05)
    colour = 1 - (front * np.maximum(0.72 * brow, (1.5 * lashes).clip(0, 0.85)))[:, None] * np.ones(3)
    colour *= 1 - (front * bump(np.hypot(x - 0.012, y + 0.035), 0.022))[:, None] * (0, 0.08, 0.07)
    iris = np.where((radius < 0.0062)[:, None], (0.22, 0.15, 0.1), 1.0) * (radius > 0.0024)[:, None]
    return np.where(eyeball[:, None] > 0.5, iris, colour)


def main() -> None:
    model = anny.Anny(skinning_method="lbs", phenotypes="all")
    names, count = list(model.bone_labels), len(model.template_vertices)
    people, sex = population(model)
    shoulders = [count + names.index(f"upperarm01.{side}") for side in "LR"]
    people -= people[:, shoulders].mean(1, keepdims=True)

    uv = model.texture_coordinates[model.face_texture_coordinate_indices].numpy() * (1, -1) + (0, 1)
    parts = look_up(cv2.imread(str(DATA / "segmentation/body_parts_segmentation.png"))[..., ::-1], uv.mean(1))
    shown = ~(parts[:, None] == HIDDEN).all(2).any(1)
    kept, faces = np.unique(model.faces.numpy()[shown], return_inverse=True)
    faces, uv, parts = faces.reshape(-1, 3), uv[shown], parts[shown]
    vertices, joints = people[:, kept], people[:, count:]
    rest, weights = vertices.mean(0), model.dense_vertex_bone_weights.numpy()[kept]
    normals, nails, eyeball, palm = np.zeros_like(rest), np.zeros(len(rest)), np.zeros(len(rest)), np.zeros(len(rest))
    np.add.at(normals, faces, np.cross(*(rest[faces[:, 1:]] - rest[faces[:, :1]]).transpose(1, 0, 2))[:, None])
    normals = unit(normals)
    nails[faces[look_up(region("fingernails"), uv.mean(1)) > 0.5]] = 1
    eyeball[faces[(parts[:, None] == EYES).all(2).any(1)]] = 1

    # Fingertips are appended to the joints, so that each hand has MediaPipe's 21.
    hands, pads = np.zeros((2, 21), int), np.zeros((2, 5, 3))
    for side, letter in enumerate("LR"):
        hands[side, 0] = names.index(f"wrist.{letter}")
        for finger in range(5):
            bones = [names.index(f"finger{finger + 1}-{k}.{letter}") for k in (1, 2, 3)]
            last = np.flatnonzero(weights[:, bones[2]] > 0.5)
            tip = last[np.argsort(np.linalg.norm(rest[last] - joints[:, bones[2]].mean(0), axis=1))[-24:]]
            hands[side, 1 + 4 * finger : 5 + 4 * finger] = [*bones, joints.shape[1]]
            joints = np.concatenate([joints, vertices[:, tip].mean(1, keepdims=True)], 1)
            pads[side, finger] = -unit(normals[last[nails[last] > 0]].mean(0))
        hand = joints.mean(0)[hands[side]]
        thumb = weights[:, hands[side, 2:4]].sum(1)[:, None]
        facing = (normals * unit(thumb * pads[side, 0] + (1 - thumb) * pads[side, 1:].mean(0))).sum(1)
        beyond = (rest - hand[0]) @ unit(hand[9] - hand[0])
        on_hand = np.linalg.norm(rest - hand[9], axis=1) < 0.15
        palm += (0.5 + 1.4 * facing).clip(0, 1) * (0.6 + beyond / 0.04).clip(0, 1) * on_hand

    mean = joints.mean(0)
    texels = unwrap(np.c_[rest, palm, eyeball], faces, uv)
    points, colour = texels[:, :3], np.ones((len(texels), 3))
    for hand in mean[hands]:
        near = np.linalg.norm(points - hand[9], axis=1) < 0.15
        colour[near] = hand_detail(points[near], texels[near, 3], hand)
    near = points[:, 1] > 0.1
    colour[near] = face_detail(points[near], texels[near, 4], mean[names.index("eye.L")])
    colour = colour.reshape(TEXTURE, TEXTURE, 3) * (1 - region("lips")[..., None] * (0.1, 0.36, 0.3))
    texture = (np.dstack([colour, region("fingernails")]).clip(0, 1) * 255).round().astype(np.uint8)

    shapes = np.concatenate([vertices, joints], 1).reshape(PEOPLE, -1)
    left, scales, directions = np.linalg.svd(shapes - shapes.mean(0), full_matrices=False)
    owners = np.argsort(-weights, 1)[:, :INFLUENCES]
    strongest = np.take_along_axis(weights, owners, 1)
    np.savez_compressed(
        OUTPUT,
        credit=CREDIT,
        names=names,
        parents=np.array(model.bone_parents, np.int16),
        mean=shapes.mean(0).astype(np.float32),
        directions=(directions * scales[:, None])[:COMPONENTS].astype(np.float16),
        people=left[:, :COMPONENTS].astype(np.float32),
        sex=sex.astype(np.float16),
        faces=faces.astype(np.uint16),
        uv=uv.astype(np.float32),
        bones=owners.astype(np.uint8),
        weights=(strongest / strongest.sum(1, keepdims=True)).astype(np.float32),
        hands=hands,
        pads=pads,
        palm=palm.astype(np.float16),
        eyeball=eyeball > 0,
        texture=cv2.imencode(".png", texture, [cv2.IMWRITE_PNG_COMPRESSION, 9])[1],
    )


if __name__ == "__main__":
    main()
