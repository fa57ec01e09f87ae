"""The network: one step from a state to the next anchor."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from mvhoi.models.mdop.adapters import AuthorsAdapter, LightAdapter
from mvhoi.models.mdop.backbone import Backbone
from mvhoi.models.mdop.config import MdopConfig
from mvhoi.models.mdop.heads import AuthorsHead, LightHead
from mvhoi.models.vit import IMAGENET_STATISTICS, PATCH, standardised

NEAR_SIDE = 0.6  # The cosine within which a photo stands for a side.


@dataclass(frozen=True, eq=False)
class References:
    """The photos after the blocks that see each alone, which are the same at every step."""

    tokens: Tensor  # (B, M, tokens, width); past the first `count` they are blanks
    count: int


@dataclass(frozen=True, eq=False)
class Prediction:
    rgb: Tensor  # (B, 3, H, W) on white, about 0..1
    weights: Tensor  # (B, N), Eq. 3's
    alpha: Tensor | None = None  # (B, 1, H, W) logits
    coordinates: Tensor | None = None  # (B, 3, H, W), the point seen there of the product, which fills the unit ball


def view_weights(attention: Tensor) -> Tensor:
    """Eq. 3's w: the query's mean attention to each reference (B, N), as shares of that to all of them."""
    return (attention + 1e-12) / (attention + 1e-12).sum(-1, keepdim=True)


class Mdop(nn.Module):
    """Pictures are RGB in 0..1, on white."""

    def __init__(self, config: MdopConfig) -> None:
        super().__init__()
        self.config, light = config, config.form == "light"
        self.backbone = Backbone(config)
        self.adapter = LightAdapter() if light else AuthorsAdapter()
        self.head = LightHead(config) if light else AuthorsHead(config)
        # The light form embeds each view's role: the state, a photo of each of four sides, or the query.
        self.roles = nn.Parameter(0.05 * torch.randn(6, config.width)) if light else None

    def references(self, photos: Tensor, azimuths: Tensor) -> References:
        """Photos (B, N, 3, H, W), taken these radians (N,) to the viewer's right of the front."""
        count, roles = photos.shape[1], None
        if self.roles is not None:
            sides = torch.arange(4, device=azimuths.device) * torch.pi / 2
            unseen = sides[~((azimuths[:, None] - sides).cos() > NEAR_SIDE).any(0)]
            photos = torch.cat([photos, photos.new_ones(len(photos), len(unseen), *photos.shape[2:])], 1)
            apart = torch.cat([azimuths, unseen])[:, None] - sides
            roles = (1 + 2 * apart.cos() + (2 * apart).cos()) / 4 @ self.roles[1:5]  # Fourier interpolation.
        return References(self.backbone.apart(standardised(photos, *IMAGENET_STATISTICS), roles), count)

    def forward(self, state: Tensor, references: References, latent: Tensor) -> Prediction:
        """The anchor that follows a state (B, 3, H, W) under a motion latent (B, 128)."""
        state = standardised(state, *IMAGENET_STATISTICS)
        views = torch.stack([state, self.adapter(state, latent).to(state.dtype)], 1)
        ends = self.backbone.apart(views, None if self.roles is None else self.roles[::5], leading=True)
        tokens = torch.cat([ends[:, :1], references.tokens, ends[:, 1:]], 1)
        fused = self.backbone.together(tokens, (state.shape[2] // PATCH, state.shape[3] // PATCH))
        rgb, extra = self.head([each[:, 0] for each in fused.features])
        weights = view_weights(fused.attention[:, 1 : 1 + references.count])
        if extra is None:
            return Prediction(rgb, weights)
        return Prediction(rgb, weights, extra[:, :1], extra[:, 1:])
