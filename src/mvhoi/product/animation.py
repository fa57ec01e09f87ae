"""A GLB file of a product as it moves before one fixed pinhole camera, which looks down -z from the origin.

`Poses` gives each frame a camera of its own, whose principal point is the product's centre. Off the picture's centre,
no rigid motion before a fixed camera projects as that does, but an affine one does so exactly. A glTF node cannot
shear, so the part that is not rigid goes into two nodes, as its singular value decomposition.
"""

import json
import struct
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

from mvhoi.core.types import Y_UP, Array, Poses, Product
from mvhoi.media.marks import TOOL
from mvhoi.product.export import as_glb

LEAST_PERSPECTIVE = 1e-3  # An orthographic pose would need a camera infinitely far away.
CLIPPING = 0.01, 100  # The near and the far plane, over the product's least and greatest depth.
FLOAT, TYPES = 5126, {1: "SCALAR", 3: "VEC3", 4: "VEC4"}  # Of glTF's accessors.


def _steady_svd(matrices: Array) -> tuple[Array, Array, Array]:
    """U, S and V^T, as rotations that stay near the frame before's, so that they can be interpolated."""
    left, values, right = np.linalg.svd(matrices)
    previous = np.eye(3)
    for index in range(len(matrices)):
        order = linear_sum_assignment(np.abs(previous.T @ left[index]), maximize=True)[1]
        cosines = np.diag(previous.T @ left[index][:, order])
        signs = np.where(cosines < 0, -1, 1)
        signs[np.abs(cosines).argmin()] *= round(np.linalg.det(left[index][:, order] * signs))
        previous = left[index] = left[index][:, order] * signs
        values[index], right[index] = values[index, order], right[index, order] * signs[:, None]
    return left, values, right


def _quaternions(rotations: Array) -> Array:
    """Each on the side of the one before, since some programs interpolate them by component."""
    quaternions = Rotation.from_matrix(rotations).as_quat()
    flips = np.where((quaternions[1:] * quaternions[:-1]).sum(1) < 0, -1, 1)
    return quaternions * np.cumprod([1, *flips])[:, None]


def _motion(poses: Poses, size: tuple[int, int], metres: float) -> tuple[float, dict[str, dict[str, Array]]]:
    """The focal length in pixels, and the keys of each node, from the outermost in."""
    focals = poses.scale / np.maximum(poses.perspective, LEAST_PERSPECTIVE)
    focal = float(np.median(focals))
    rays = np.c_[(poses.centre + 0.5 - np.divide(size, 2)) * Y_UP / focal, -np.ones(len(poses))]
    # Depth in the pose's own camera runs along the ray, and its other axes stay parallel to the picture.
    affine = np.tile(np.eye(3), (len(poses), 1, 1))
    affine[..., 2] = -rays * (focal / focals)[:, None]
    halfway = (0, 0, 1) - rays / np.linalg.norm(rays, axis=1, keepdims=True)
    facing = Rotation.from_quat(np.c_[np.cross((0, 0, 1), halfway), halfway[:, 2]]).as_matrix()
    left, stretch, right = _steady_svd(facing.mT @ affine)
    return focal, {
        "path": {"translation": rays * (metres * focal / poses.scale)[:, None], "rotation": _quaternions(facing)},
        "lens_match": {"rotation": _quaternions(left), "scale": stretch},
        "lens_match_axes": {"rotation": _quaternions(right)},
        "product": {"rotation": _quaternions(poses.rotation)},
    }


class _Glb:
    def __init__(self, data: bytes) -> None:
        end = 20 + struct.unpack_from("<I", data, 12)[0]
        self.tree: dict[str, Any] = json.loads(data[20:end])
        self._buffer = data[end + 8 :]

    def accessor(self, values: Array) -> int:
        values, views, accessors = values.astype("<f4"), self.tree["bufferViews"], self.tree["accessors"]
        rows = values.reshape(len(values), -1)
        views.append({"buffer": 0, "byteOffset": len(self._buffer), "byteLength": values.nbytes})
        accessors.append(
            {"bufferView": len(views) - 1, "componentType": FLOAT, "count": len(rows), "type": TYPES[rows.shape[1]]}
            | {"min": rows.min(0).tolist(), "max": rows.max(0).tolist()}
        )
        self._buffer += values.tobytes()
        return len(accessors) - 1

    def __bytes__(self) -> bytes:
        text = json.dumps(self.tree | {"buffers": [{"byteLength": len(self._buffer)}]}).encode()
        chunks = (b"JSON", text + b" " * (-len(text) % 4)), (b"BIN\0", self._buffer)
        body = b"".join(struct.pack("<I", len(content)) + kind + content for kind, content in chunks)
        return b"glTF" + struct.pack("<II", 2, 12 + len(body)) + body


def animated_glb(product: Product, poses: Poses, seen: Array, seconds: Array, size: tuple[int, int]) -> bytes:
    """In metres, for a picture of this width and height. Where it is not `seen`, the product shrinks to nothing."""
    focal, motion = _motion(poses[seen], size, product.metres)
    glb, nodes, channels, samplers = _Glb(as_glb(product)), list[dict[str, Any]](), list[Any](), list[Any]()

    def animate(kind: str, times: int, keys: Array, interpolation: str) -> None:
        channels.append({"sampler": len(samplers), "target": {"node": len(nodes), "path": kind}})
        samplers.append({"input": times, "output": glb.accessor(keys), "interpolation": interpolation})

    animate("scale", glb.accessor(seconds), np.outer(seen, np.ones(3)), "STEP")
    times = glb.accessor(seconds[seen])
    for name, keys in motion.items():
        for kind, values in keys.items():
            animate(kind, times, values, "LINEAR")
        content = {"mesh": 0} if name == "product" else {"children": [len(nodes) + 1]}
        nodes.append({"name": name} | content | {kind: values[0].tolist() for kind, values in keys.items()})
    depths = -motion["path"]["translation"][:, 2]
    lens = {"yfov": 2 * np.arctan(size[1] / 2 / focal), "aspectRatio": size[0] / size[1]}
    lens |= {"znear": CLIPPING[0] * depths.min(), "zfar": CLIPPING[1] * depths.max()}
    glb.tree["asset"]["generator"] = TOOL
    glb.tree |= {
        "scenes": [{"nodes": [0, len(nodes)]}],
        "nodes": [*nodes, {"name": "camera", "camera": 0}],
        "cameras": [{"name": "camera", "type": "perspective", "perspective": {k: float(v) for k, v in lens.items()}}],
        "animations": [{"name": "swap", "channels": channels, "samplers": samplers}],
    }
    return bytes(glb)
