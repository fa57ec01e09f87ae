"""A patch discriminator on VGG's frozen features, as in Projected GAN (Sauer et al., 2021)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mvhoi.evaluate.metrics.pictures import VGG_STAGES
from mvhoi.train.errors import weighted_mean

STAGES = range(1, 4)  # Of VGG, at strides 2, 4 and 8.


class Critic(nn.Module):
    def __init__(self, width: int = 96) -> None:
        super().__init__()
        self.heads = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(VGG_STAGES[stage][0], width, 2, 2),
                nn.LeakyReLU(0.2),
                nn.Conv2d(width, width, 3, 1, 1),
                nn.LeakyReLU(0.2),
                nn.Conv2d(width, 1, 3, 1, 1),
            )
            for stage in STAGES
        )

    def forward(self, stages: list[Tensor], where: Tensor, sign: int) -> Tensor:
        """The logistic loss of calling the patches real (1) or made up (-1)."""
        scores = [head(4 * stages[stage]).float() for stage, head in zip(STAGES, self.heads, strict=True)]
        losses = [
            weighted_mean(functional.softplus(-sign * score), functional.adaptive_avg_pool2d(where, score.shape[2:]))
            for score in scores
        ]
        return torch.stack(losses).mean()
