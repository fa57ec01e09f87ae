"""Make a small Wan-VACE folder to train from nothing: python benchmarks/small_wan.py WORK [VAE_STEPS].

It writes WORK/base, whose VAE has learnt from generated scenes and whose transformer is random.
"""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from blank_wan import write_blank_model
from diffusers import AutoencoderKLWan
from torch import Tensor
from torch.nn import functional

from mvhoi.core.progress import Progress
from mvhoi.evaluate.metrics.pictures import psnr
from mvhoi.render.wan.conditions import reference_pictures, signed
from mvhoi.render.wan.options import ModelDefaults
from mvhoi.train.config import LoopSettings
from mvhoi.train.loop import Outcome, Task, train
from mvhoi.train.prepare.sources import Scene
from mvhoi.train.run import Run

DEFAULTS = ModelDefaults(size=64, frames=9, steps=8, guidance=1, text_tokens=4)
VAE = {"base_dim": 16, "z_dim": 6, "dim_mult": [1, 1], "num_res_blocks": 1, "temperal_downsample": [True]}
TRANSFORMER = {
    "patch_size": (1, 4, 4),
    "num_attention_heads": 2,
    "attention_head_dim": 64,
    "text_dim": 16,
    "freq_dim": 64,
    "ffn_dim": 384,
    "num_layers": 3,
    "vace_layers": [0, 1],
}
SCENES, CROP = 30, 16


@lru_cache(SCENES)
def footage(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A scene's takes (N, T, S, S, 3), and its photos."""
    opened = Scene(seed).open(DEFAULTS.size, DEFAULTS.frames, "cpu", Progress())
    return np.stack([take.pictures for take in opened.takes]), reference_pictures(opened.photos, (DEFAULTS.size,) * 2)


@dataclass(frozen=True)
class Crops:
    batch: int

    def __call__(self, rng: np.random.Generator) -> Tensor:
        crops = []
        for _ in range(self.batch):
            takes, photos = footage(int(rng.integers(SCENES)))
            video = rng.choice(takes) if rng.random() < 0.9 else rng.choice(photos)[None]
            x, y = np.rint(rng.beta(3, 3, 2) * (DEFAULTS.size - CROP)).astype(int)
            crop = video[:, y : y + CROP, x : x + CROP, rng.permutation(3)]
            crops.append(np.broadcast_to(crop, (DEFAULTS.frames, *crop.shape[1:])))
        return signed(torch.from_numpy(np.stack(crops)))


class VaeTask(Task):
    def __init__(self, base: Path) -> None:
        super().__init__()
        self.vae, self._base = AutoencoderKLWan.from_pretrained(base / "vae"), base
        # It learns far sooner if it starts by treating each frame alone.
        for weight in self.vae.parameters():
            if weight.shape[2:] == (3, 3, 3):
                weight.data *= torch.tensor([0, 0, 3**0.5])[:, None, None]

    def forward(self, video: Tensor, carry: None) -> Outcome:
        latents = self.vae.encode(video).latent_dist.mode()
        # Three channels are held to the colours, which so small a network otherwise loses for a long time.
        colours = functional.avg_pool3d(torch.cat([video[:, :, :1], video], 2), 2)
        given = torch.cat([colours, latents[:, 3:]], 1) if torch.rand(()) < 0.3 else latents
        again = self.vae.decode(given + 0.02 * torch.randn_like(given)).sample
        errors = (again - video).square() + 0.1 * (again - video).abs()
        loss = errors.mean() + 0.5 * errors[:, :, 0].mean()  # Every photo is a first frame.
        return Outcome(loss + functional.mse_loss(latents[:, :3], colours), {"psnr": psnr(again / 2, video / 2).mean()})

    @torch.no_grad()
    def export(self, trained: Mapping[str, Tensor], folder: Path) -> None:
        videos = signed(torch.from_numpy(np.stack([footage(seed)[0][0] for seed in range(12)])))
        latents = self.vae.encode(videos).latent_dist.mode().transpose(0, 1).flatten(1)
        self.vae.register_to_config(latents_mean=latents.mean(1).tolist(), latents_std=latents.std(1).tolist())
        self.vae.save_pretrained(self._base / "vae")


def main(work: Path, steps: int = 1200) -> None:
    if not (work / "base").exists():
        write_blank_model(work / "base", VAE, TRANSFORMER, DEFAULTS)
    settings = LoopSettings(steps=steps, batch=8, learning_rate=4e-3, warmup=20, weight_decay=0)
    train(Run(work / "vae", "vae", settings), lambda _: VaeTask(work / "base"), Crops(settings.batch), show=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
