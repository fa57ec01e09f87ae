"""MediaPipe's hand landmark network, a MobileNet. `tools/convert_landmarks.py` made its weights."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from mvhoi.models.graphs.part import Part
from mvhoi.models.landmarks import SIDE
from mvhoi.models.weights.tensors import load_whole, read_tensors

# Inverted residual blocks: the widths inside and after, the kernel and the stride.
BLOCKS = [(64, 24, 3, 2), (144, 24, 3, 1), (144, 40, 5, 2), (240, 40, 5, 1), (240, 80, 3, 2), *[(480, 80, 3, 1)] * 2]
BLOCKS += [(480, 112, 5, 1), *[(672, 112, 5, 1)] * 2, (672, 192, 5, 2), *[(1152, 192, 5, 1)] * 3]


class _Filter(nn.Conv2d):
    """With ReLU6, and padded as TensorFlow does: more after than before."""

    def forward(self, x: Tensor) -> Tensor:
        total = self.kernel_size[0] - self.stride[0]
        return functional.relu6(super().forward(functional.pad(x, (total // 2, total - total // 2) * 2)))


def _widened(before: int, inside: int, kernel: int, stride: int) -> list[nn.Module]:
    return [_Filter(before, inside, 1), _Filter(inside, inside, kernel, stride, groups=inside)]


class LandmarkNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(_Filter(3, 24, 3, 2), _Filter(24, 24, 3, groups=24), nn.Conv2d(24, 16, 1))
        self.blocks = nn.ModuleList(
            nn.Sequential(*_widened(before, inside, kernel, stride), nn.Conv2d(inside, after, 1))
            for before, (inside, after, kernel, stride) in zip([16, *(it[1] for it in BLOCKS)], BLOCKS, strict=False)
        )
        self.last = nn.Sequential(*_widened(192, 1152, 3, 1))
        self.right, self.presence, self.joints, self.shape = (nn.Linear(1152, count) for count in (1, 1, 63, 63))

    def forward(self, picture: Tensor) -> tuple[Tensor, ...]:
        """From uint8 (SIDE, SIDE, 3): joints (21, 3) in pixels, the same in metres, presence and handedness."""
        x = self.stem(picture.permute(2, 0, 1)[None].float() / 255)
        for block in self.blocks:
            x = x + after if (after := block(x)).shape == x.shape else after
        x = self.last(x).mean((2, 3))[0]
        joints, shape = (head(x).reshape(21, 3) for head in (self.joints, self.shape))
        return joints, shape, self.presence(x).sigmoid(), self.right(x).sigmoid()


def landmark_parts(weights: Path) -> dict[str, Part]:
    network, picture = LandmarkNetwork().eval(), torch.zeros(SIDE, SIDE, 3, dtype=torch.uint8)
    load_whole(network, read_tensors(weights), weights)
    return {"landmarks": Part(nn.Sequential, (network.requires_grad_(False),), (picture,))}
