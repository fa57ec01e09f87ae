"""How alike two pictures are. All take (B, 3, H, W) in 0..1, give (B,), and can be trained through.

They work in float32 even under autocast: each rests on small differences of large numbers, which bfloat16 loses.
"""

from importlib.metadata import distribution
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchmetrics.functional.image import structural_similarity_index_measure

from mvhoi.models.vit import IMAGENET_STATISTICS, standardised
from mvhoi.models.weights import find_weights
from mvhoi.models.weights.tensors import load_whole, read_tensors, within

VGG = "timm/vgg16.tv_in1k"  # torchvision's weights, on which LPIPS was fitted
VGG_STAGES = (64, 2), (128, 2), (256, 3), (512, 3), (512, 3)  # channels and convolutions


def psnr(first: Tensor, second: Tensor) -> Tensor:
    """In decibels, and 100 for equal pictures."""
    return -10 * (first.float() - second.float()).square().flatten(1).mean(1).clamp_min(1e-10).log10()


def ssim(first: Tensor, second: Tensor) -> Tensor:
    with torch.autocast(first.device.type, enabled=False):
        scores = structural_similarity_index_measure(first.float(), second.float(), reduction="none", data_range=1.0)
    assert isinstance(scores, Tensor)
    return scores


class Lpips(nn.Module):
    """LPIPS 0.1 on VGG-16, with the linear weights that torchmetrics carries. Its own class needs torchvision."""

    def __init__(self) -> None:
        super().__init__()
        layers, before = list[nn.Module](), 3
        for channels, count in VGG_STAGES:
            for _ in range(count):
                layers += nn.Conv2d(before, channels, 3, 1, 1), nn.ReLU(inplace=True)
                before = channels
            layers.append(nn.MaxPool2d(2))
        self.features = nn.Sequential(*layers)
        load_whole(self.features, within(read_tensors(find_weights(VGG, ("model.safetensors",))), "features."), VGG)
        file = distribution("torchmetrics").locate_file("torchmetrics/functional/image/lpips_models/vgg.pth")
        linear = torch.load(Path(str(file)), "cpu", weights_only=True)
        self.linear = nn.ParameterList(linear[f"lin{stage}.model.1.weight"] for stage in range(len(VGG_STAGES)))
        self.requires_grad_(False).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def _stages(self, pictures: Tensor) -> list[Tensor]:
        x = standardised(pictures.float(), *IMAGENET_STATISTICS).contiguous(memory_format=torch.channels_last)
        stages = []
        for layer in self.features:
            if isinstance(layer, nn.MaxPool2d):
                stages.append(functional.normalize(x, dim=1, eps=1e-10))
                if len(stages) == len(VGG_STAGES):
                    break
            x = layer(x)
        return stages

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        """Sides must be at least 16 pixels."""
        with torch.autocast(first.device.type, enabled=False):
            pairs = zip(self._stages(first), self._stages(second), self.linear, strict=True)
            distances = [((one - other).square() * weight).sum(1).mean((1, 2)) for one, other, weight in pairs]
        return torch.stack(distances).sum(0)
