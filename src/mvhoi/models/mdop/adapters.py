"""From a state and a motion latent to a motion query (Eq. 1), in the light form and in the authors'."""

from torch import Tensor, nn

from mvhoi.core.types import LATENT

CHANNELS = 128
ROTVEC_GAIN = 6  # Brings a usual rotation between anchors, in radians, to about 1.


def modulated(features: Tensor, gamma: Tensor, beta: Tensor, axis: int) -> Tensor:
    """Eq. 1's gamma * RMSNorm(features) + beta, for features (B, C, H, W) and (B, C) each of the others."""
    normed = features.float() * (features.float().square().mean(axis, keepdim=True) + 1e-6).rsqrt()
    return gamma[..., None, None] * normed + beta[..., None, None]


class LightAdapter(nn.Module):
    """Works at a seventh of the picture's side."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Conv2d(3, CHANNELS, 7, 7), nn.GELU(), nn.Conv2d(CHANNELS, CHANNELS, 3, 1, 1))
        self.mod_fc = nn.Sequential(nn.Linear(LATENT, 2 * CHANNELS), nn.GELU(), nn.Linear(2 * CHANNELS, 2 * CHANNELS))
        self.decoder = nn.Sequential(
            nn.Conv2d(CHANNELS, CHANNELS, 3, 1, 1), nn.GELU(), nn.Conv2d(CHANNELS, 3 * 49, 1), nn.PixelShuffle(7)
        )
        self.from_turn = nn.Linear(3, LATENT)

    def latent_for(self, rotvecs: Tensor) -> Tensor:
        """Latents (B, LATENT) that stand for known rotation vectors (B, 3)."""
        return self.from_turn(ROTVEC_GAIN * rotvecs)

    def forward(self, state: Tensor, latent: Tensor) -> Tensor:
        gain, beta = self.mod_fc(latent).chunk(2, 1)
        return self.decoder(modulated(self.encoder(state), 1 + gain, beta, axis=1))


class AuthorsAdapter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        half = CHANNELS // 2
        self.encoder = nn.Sequential(
            nn.Conv2d(3, half, 3, 1, 1), nn.ReLU(), nn.Conv2d(half, CHANNELS, 3, 1, 1), nn.ReLU()
        )
        self.mod_fc = nn.Linear(LATENT, 2 * CHANNELS)
        self.decoder = nn.Sequential(nn.Conv2d(CHANNELS, half, 3, 1, 1), nn.ReLU(), nn.Conv2d(half, 3, 3, 1, 1))

    def forward(self, state: Tensor, latent: Tensor) -> Tensor:
        gamma, beta = self.mod_fc(latent).chunk(2, 1)
        # Their release takes the mean square along the picture's width, and their weights expect that.
        return self.decoder(modulated(self.encoder(state), gamma, beta, axis=3))
