"""The inflated Inception of Carreira and Zisserman, on which FVD is defined, named as in its PyTorch checkpoint."""

import torch
from torch import Tensor, nn
from torch.nn import functional

Sizes = tuple[int, int, int]
# Each block's channels: of the plain branch, the two steps of each filtering branch, and the pooling branch.
BLOCKS = {
    "3b": (64, 96, 128, 16, 32, 32),
    "3c": (128, 128, 192, 32, 96, 64),
    "4b": (192, 96, 208, 16, 48, 64),
    "4c": (160, 112, 224, 24, 64, 64),
    "4d": (128, 128, 256, 24, 64, 64),
    "4e": (112, 144, 288, 32, 64, 64),
    "4f": (256, 160, 320, 32, 128, 128),
    "5b": (256, 160, 320, 32, 128, 128),
    "5c": (384, 192, 384, 48, 128, 128),
}
POOLED_BEFORE = {"3b": ((1, 3, 3), (1, 2, 2)), "4b": ((3, 3, 3), (2, 2, 2)), "5b": ((2, 2, 2), (2, 2, 2))}


def _padded(x: Tensor, kernel: Sizes, stride: Sizes) -> Tensor:
    """TensorFlow's SAME, which puts an odd pixel at the end."""
    needed = [max(k - (size % s or s), 0) for size, k, s in zip(x.shape[2:], kernel, stride, strict=True)]
    return functional.pad(x, [part for total in reversed(needed) for part in (total // 2, total - total // 2)])


def _pooled(x: Tensor, kernel: Sizes, stride: Sizes) -> Tensor:
    return functional.max_pool3d(_padded(x, kernel, stride), kernel, stride)


class _Unit(nn.Module):
    def __init__(self, before: int, after: int, kernel: int = 1, stride: int = 1) -> None:
        super().__init__()
        self._shape = (kernel, kernel, kernel), (stride, stride, stride)
        self.conv3d, self.bn = nn.Conv3d(before, after, kernel, stride, bias=False), nn.BatchNorm3d(after, 1e-3)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn(self.conv3d(_padded(x, *self._shape))).relu()


class _Mixed(nn.Module):
    def __init__(self, before: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.b0, self.b1a, self.b2a, self.b3b = (_Unit(before, widths[i]) for i in (0, 1, 3, 5))
        self.b1b, self.b2b = _Unit(widths[1], widths[2], 3), _Unit(widths[3], widths[4], 3)

    def forward(self, x: Tensor) -> Tensor:
        pooled = _pooled(x, (3, 3, 3), (1, 1, 1))
        return torch.cat([self.b0(x), self.b1b(self.b1a(x)), self.b2b(self.b2a(x)), self.b3b(pooled)], 1)


class I3d(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.Conv3d_1a_7x7, self.Conv3d_2b_1x1, self.Conv3d_2c_3x3 = (
            _Unit(3, 64, 7, 2),
            _Unit(64, 64),
            _Unit(64, 192, 3),
        )
        before = 192
        for name, widths in BLOCKS.items():
            self.add_module(f"Mixed_{name}", _Mixed(before, widths))
            before = sum(widths[i] for i in (0, 2, 4, 5))
        self.logits = nn.ModuleDict({"conv3d": nn.Conv3d(before, 400, 1)})

    def forward(self, clips: Tensor) -> Tensor:
        """(B, 3, T, 224, 224) in -1..1 to the logits (B, 400) of Kinetics' classes."""
        x = self.Conv3d_2c_3x3(self.Conv3d_2b_1x1(_pooled(self.Conv3d_1a_7x7(clips), (1, 3, 3), (1, 2, 2))))
        for name in BLOCKS:
            x = self.get_submodule(f"Mixed_{name}")(_pooled(x, *POOLED_BEFORE[name]) if name in POOLED_BEFORE else x)
        return self.logits["conv3d"](functional.avg_pool3d(x, (2, 7, 7), 1)).mean((2, 3, 4))
