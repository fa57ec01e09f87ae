"""What MDOP and its motion encoder learn from a batch."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mvhoi.core.types import Array
from mvhoi.evaluate.metrics.pictures import Lpips, psnr, ssim
from mvhoi.media.files import whole_file
from mvhoi.models.mdop.adapters import LightAdapter
from mvhoi.models.mdop.checkpoints import Networks, save_mdop
from mvhoi.models.mdop.model import Prediction
from mvhoi.models.motion.light import MotionEncoder
from mvhoi.models.weights import MDOP_FILE, MOTION_FILE
from mvhoi.models.weights.tensors import save_halved, within
from mvhoi.priors.mdop.steering import poses_of, steered
from mvhoi.train.loop import Outcome, Task
from mvhoi.train.mdop.episodes import Batch, SourceBatch, TargetBatch
from mvhoi.train.mdop.settings import MdopSettings
from mvhoi.vision.rotations import rotvec_between

FORCED_SHARE = 0.4  # Of steps, given their true rotation in place of the encoder's latent, so that steering is learnt.
ROTATION_WEIGHT, UP_WEIGHT, YAW_WEIGHT = 2, 0.4, 0.15  # Of the motion encoder's three losses.
VIEW_SHARPNESS = 3  # Times the cosine between views, the logit of Eq. 3's target weights.
Figures = dict[str, Tensor]


@dataclass(frozen=True, eq=False)
class RolloutState:
    """How far a batch's rollout has come."""

    step: int
    state: Tensor | None
    poses: Array | None  # (B, 3, 3) that the state shows
    latents: Tensor | None  # (B, K, 128), if the encoder is frozen


def anchor_loss(rgb: Tensor, truth: Tensor, lpips: Lpips | None, settings: MdopSettings) -> tuple[Tensor, Figures]:
    """Eq. 5: the weighted sum of the squared error, LPIPS, and one less SSIM."""
    figures = {"psnr": psnr(rgb.detach(), truth).mean(), "ssim": ssim(rgb, truth).mean()}
    loss = settings.l2 * functional.mse_loss(rgb, truth) + settings.ssim * (1 - figures["ssim"])
    if lpips is not None:
        figures["lpips"] = lpips(rgb, truth).mean()
        loss = loss + settings.lpips * figures["lpips"]
    return loss, figures


def _motion_loss(
    encoder: MotionEncoder, features: Tensor, latents: Tensor, rotations: Tensor
) -> tuple[Tensor, Figures]:
    """Given the features (2B, ...) of pairs with these rotations (B, 2, 3, 3), and their latents."""
    truth = latents.new_tensor(rotvec_between(*rotations.cpu().numpy().swapaxes(0, 1)), dtype=torch.float32)
    rotation_error = ((encoder.turn_of(latents).float() - truth).square().sum(1) + 1e-5).sqrt()
    rotations = rotations.flatten(0, 1).float()
    # A box looks alike every quarter turn, so the yaw is regressed modulo 90 degrees.
    yaw = 4 * torch.atan2(rotations[:, 2, :1], rotations[:, 2, 2:])
    off = encoder.stands(features).float() - torch.cat([rotations[..., 1], yaw.cos(), yaw.sin()], 1)
    up_error = (off[:, :3].square().sum(1) + 1e-4).sqrt()
    yaw_error = off[:, 3:].square()
    loss = ROTATION_WEIGHT * rotation_error.mean() + UP_WEIGHT * up_error.mean() + YAW_WEIGHT * yaw_error.mean()
    return loss, {"turn_error": rotation_error.mean().rad2deg(), "lean_error": up_error.mean().rad2deg()}


class MdopTask(Task):
    """Each anchor is predicted from the network's own last one, as in use, which avoids exposure bias."""

    def __init__(self, settings: MdopSettings, networks: Networks) -> None:
        super().__init__()
        self._settings = settings
        self.mdop = networks.mdop.requires_grad_("mdop" in settings.learn)
        # Its batch norms keep their statistics, which small batches would only spoil.
        self.encoder = networks.encoder.eval().requires_grad_("motion" in settings.learn)
        self.lpips = Lpips() if settings.lpips and "mdop" in settings.learn else None

    def blocks(self) -> list[nn.Module]:
        return list(self.mdop.backbone.blocks)

    def export(self, trained: Mapping[str, Tensor], folder: Path) -> None:
        with whole_file(folder / MDOP_FILE, overwrite=True) as partial:
            save_mdop(self.mdop.state_dict() | within(trained, "mdop."), self.mdop.config, partial)
        if isinstance(self.encoder, MotionEncoder):
            with whole_file(folder / MOTION_FILE, overwrite=True) as partial:
                save_halved(self.encoder.state_dict() | within(trained, "encoder."), partial)

    def _learnt_motion(self, source: SourceBatch, step: int) -> tuple[Tensor, Tensor, Figures]:
        assert isinstance(self.encoder, MotionEncoder)
        features = self.encoder.features(source.crops[:, step : step + 2].flatten(0, 1))
        latents = self.encoder.latent(features[::2], features[1::2])
        if not source.rotations.numel():
            return latents.detach(), latents.new_zeros(()), {}
        return latents.detach(), *_motion_loss(self.encoder, features, latents, source.rotations[:, step : step + 2])

    def _extra_losses(self, prediction: Prediction, target: TargetBatch, step: int) -> tuple[Tensor, Figures]:
        settings, alpha, figures = self._settings, target.truth[:, step, 3:], {}
        loss = alpha.new_zeros(())
        if prediction.alpha is not None:
            loss = settings.alpha * functional.binary_cross_entropy_with_logits(prediction.alpha, alpha)
        if prediction.coordinates is not None and target.coordinates.numel():
            off = (prediction.coordinates - target.coordinates[:, step]).abs().mean(1, keepdim=True)
            figures["coordinate_error"] = (off * alpha).sum() / alpha.sum()
            loss = loss + settings.coordinates * figures["coordinate_error"]
        if target.facing.numel():
            facing = target.facing[:, step]
            wanted = (VIEW_SHARPNESS * facing).softmax(1)
            loss = loss + settings.views * functional.cross_entropy(prediction.weights.log(), wanted)
            figures["nearest_photo"] = (prediction.weights.argmax(1) == facing.argmax(1)).float().mean()
        return loss, figures

    def forward(self, batch: Batch, carry: RolloutState | None) -> Outcome:
        source, target = batch
        if carry is None:
            frozen = None if "motion" in self._settings.learn else self.encoder(source.crops)
            poses = target.rotations[:, 0].cpu().numpy() if target and target.rotations.numel() else None
            carry = RolloutState(0, target.first if target else None, poses, frozen)
        step, more = carry.step, carry.step + 1 < self._settings.rollout
        if carry.latents is None:
            latents, loss, figures = self._learnt_motion(source, step)
        else:
            latents, loss, figures = carry.latents[:, step], carry.latents.new_zeros(()), {}
        if target is None or carry.state is None:
            return Outcome(loss, figures, None, RolloutState(step + 1, None, None, None) if more else None)

        goal = None
        if carry.poses is not None and isinstance(self.mdop.adapter, LightAdapter):
            # A misread rotation would otherwise teach the network to blur.
            assert isinstance(self.encoder, MotionEncoder)
            goal, forced = target.rotations[:, step + 1].cpu().numpy(), torch.rand(len(latents)).numpy() < FORCED_SHARE
            read = self.encoder.turn_of(latents).detach().double().cpu().numpy()
            latents = steered(self.mdop.adapter, latents, read, rotvec_between(carry.poses, goal), np.asarray(forced))
        prediction = self.mdop(carry.state, self.mdop.references(target.photos, target.azimuths[0]), latents)
        truth = target.truth[:, step, :3]
        for part, its in (
            anchor_loss(prediction.rgb, truth, self.lpips, self._settings),
            self._extra_losses(prediction, target, step),
        ):
            loss, figures = loss + part, figures | its
        state = prediction.rgb.detach().clamp(0, 1)
        pictures = torch.cat([target.photos, torch.stack([target.first, carry.state, state, truth], 1)], 1)[:8]
        poses = None if goal is None else poses_of(prediction, goal)
        return Outcome(
            loss, figures, lambda: pictures, RolloutState(step + 1, state, poses, carry.latents) if more else None
        )
