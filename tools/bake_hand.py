"""Cut the hand that a swap fits from the generator's mean body.

python tools/bake_hand.py src/mvhoi/vision/hand.npz
"""

import sys

import numpy as np

from mvhoi.data.studio.body import Body, template
from mvhoi.data.studio.mesh import transform
from mvhoi.data.studio.tailoring import anatomy
from mvhoi.vision.hand import RIGHT

FOREARM = 1.55  # Where the mesh ends, between the elbow at 1 and the wrist at 2.


def main() -> None:
    base = template()
    body = Body(base["vertices"], base["joints"].astype(float), False)
    own = (anatomy().reach > FOREARM) & (base["vertices"][:, 0] < 0)
    kept, faces = np.unique(base["faces"][own[base["faces"]].all(1)], return_inverse=True)
    local, phalanges = np.linalg.inv(body.hand_frames[RIGHT]), base["hands"][RIGHT, 1:].reshape(5, 4)[:, :3].ravel()
    weights = ((base["bones"][kept, :, None] == phalanges) * base["weights"][kept, :, None]).sum(1)
    np.savez_compressed(
        sys.argv[1],
        vertices=transform(local, body.vertices[kept]).astype(np.float32),
        faces=faces.reshape(-1, 3).astype(np.int16),
        weights=weights.astype(np.float16),
        joints=body.rig.joints,
        pads=base["pads"][RIGHT] @ local[:3, :3].T,
    )


if __name__ == "__main__":
    main()
