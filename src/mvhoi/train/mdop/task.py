"""What MDOP and its motion encoder learn from a batch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from mvhoi.evaluate.metrics.pictures import Lpips
from mvhoi.media.files import whole_file
from mvhoi.models.mdop.adapters import LightAdapter
from mvhoi.models.mdop.checkpoints import Networks, save_mdop
from mvhoi.models.motion.light import MotionEncoder
from mvhoi.models.weights import MDOP_FILE, MOTION_FILE
from mvhoi.models.weights.tensors import save_halved, within
from mvhoi.train.errors import Figures
from mvhoi.train.loop import Outcome, Task
from mvhoi.train.mdop.episodes import Plan, Recording
from mvhoi.train.mdop.filming import Footage, degraded, filmed, first_states, photographed, true_anchors
from mvhoi.train.mdop.losses import anchor_loss, extra_losses, motion_loss
from mvhoi.train.mdop.raster import Objects
from mvhoi.train.mdop.settings import MdopSettings
from mvhoi.train.muon import Muon

FORCED_SHARE = 0.35  # Of steps, given their true rotation in place of the encoder's latent, so that steering is learnt.
RESTARTED_SHARE = 0.15  # Of later states, which are the true anchor, as after a restart from the drawn mesh.
LEAST_NORMED = 32  # Samples in a batch, below which the encoder's batch norms keep their statistics.


@dataclass(frozen=True, eq=False)
class Rollout:
    """A batch's pictures, and how far its rollout has come."""

    source: Footage
    latents: Tensor | None  # (B, K, 128), if the encoder is frozen
    photos: Tensor | None = None  # (B, N, 3, S, S); this and the rest only if MDOP learns
    state: Tensor | None = None  # (B, 3, S, S)
    targets: Objects | None = None  # this and the pose only if they are generated
    pose: Tensor | None = None  # (B, 3, 3) that the state should show
    step: int = 0


def _rotated(poses: Tensor, rotvecs: Tensor) -> Tensor:
    """Rodrigues' formula, on the columns of (B, 3, 3)."""
    angle, axis = rotvecs.norm(dim=1)[:, None, None], functional.normalize(rotvecs)[..., None]
    across = torch.linalg.cross(axis, poses, dim=1)
    return poses + angle.sin() * across + (1 - angle.cos()) * torch.linalg.cross(axis, across, dim=1)


class MdopTask(Task):
    """Each anchor is predicted from the network's own last one, as in a free rollout, which avoids exposure bias."""

    def __init__(self, settings: MdopSettings, networks: Networks) -> None:
        super().__init__()
        self._settings, learns_motion = settings, "motion" in settings.learn
        self.mdop = networks.mdop.requires_grad_("mdop" in settings.learn)
        normed = learns_motion and (settings.batch >= LEAST_NORMED or settings.motion_encoder == "random")
        self.encoder = networks.encoder.train(normed).requires_grad_(learns_motion)
        self.lpips = Lpips() if settings.lpips and "mdop" in settings.learn else None

    def blocks(self) -> list[nn.Module]:
        return list(self.mdop.backbone.blocks)

    def optimiser(self, trained: list[nn.Parameter], weight_decay: float) -> torch.optim.Optimizer:
        return (Muon if self._settings.optimiser == "muon" else super().optimiser)(trained, weight_decay)

    def export(self, trained: Mapping[str, Tensor], folder: Path) -> None:
        with whole_file(folder / MDOP_FILE, overwrite=True) as partial:
            save_mdop(self.mdop.state_dict() | within(trained, "mdop."), self.mdop.config, partial)
        if isinstance(self.encoder, MotionEncoder):
            with whole_file(folder / MOTION_FILE, overwrite=True) as partial:
                save_halved(self.encoder.state_dict() | within(trained, "encoder."), partial)

    @torch.no_grad()
    def _begun(self, batch: Plan | Recording) -> Rollout:
        config = self.mdop.config
        with torch.autocast(batch.azimuths.device.type, enabled=False):
            if isinstance(batch, Recording):
                footage = Footage(batch.crops, batch.crops.new_empty(0))
                rollout = Rollout(footage, None, batch.photos, degraded(batch.states[:, 0, :3]))
            else:
                sources, targets = map(Objects.of, [batch.shapes] * 2, batch.chosen, batch.recolouring)
                rollout = Rollout(filmed(sources, batch.source_poses, batch.fingers, config.form != "light"), None)
                if "mdop" in self._settings.learn:
                    state = degraded(first_states(targets, batch.first_pose, config.side))
                    photos = photographed(targets, batch.aims, config)
                    rollout = replace(rollout, photos=photos, state=state, targets=targets, pose=batch.first_pose)
        frozen = "motion" not in self._settings.learn
        return replace(rollout, latents=self.encoder(rollout.source.crops)) if frozen else rollout

    def _motion(self, batch: Plan | Recording, rollout: Rollout) -> tuple[Tensor, Tensor, Figures]:
        """This step's latents, and the encoder's loss."""
        step, nothing = rollout.step, batch.azimuths.new_zeros(())
        if rollout.latents is not None:
            return rollout.latents[:, step], nothing, {}
        assert isinstance(self.encoder, MotionEncoder)
        features = self.encoder.features(rollout.source.crops[:, step : step + 2].flatten(0, 1))
        match = self.encoder.matched(features[::2], features[1::2])
        if isinstance(batch, Recording):
            return match.latent.detach(), nothing, {}
        truth = batch.rotvecs[:, step], batch.source_poses[:, step : step + 2], rollout.source.flow[:, step]
        return match.latent.detach(), *motion_loss(self.encoder, features, match, *truth)

    def _driven(self, latents: Tensor, rotvecs: Tensor) -> tuple[Tensor, Tensor]:
        """MDOP's latents, and the rotations that it should make of them.

        Those are what the encoder read, and not the true ones: a misread rotation would teach MDOP to blur.
        """
        if not isinstance(self.mdop.adapter, LightAdapter):
            return latents, rotvecs
        assert isinstance(self.encoder, MotionEncoder)
        forced, read = torch.rand_like(rotvecs[:, :1]) < FORCED_SHARE, self.encoder.turn_of(latents).detach()
        return torch.where(forced, self.mdop.adapter.latent_for(rotvecs), latents), torch.where(forced, rotvecs, read)

    def forward(self, batch: Plan | Recording, carry: Rollout | None) -> Outcome:
        rollout = carry or self._begun(batch)
        (latents, loss, figures), step = self._motion(batch, rollout), rollout.step
        photos, state, pose, more = rollout.photos, rollout.state, rollout.pose, step + 1 < self._settings.rollout
        if photos is None or state is None:
            return Outcome(loss, figures, None, replace(rollout, step=step + 1) if more else None)

        if isinstance(batch, Recording):
            truth, facing = batch.states[:, step + 1], None
        else:
            assert pose is not None
            assert rollout.targets is not None
            latents, rotvecs = self._driven(latents, batch.rotvecs[:, step])
            with torch.autocast(pose.device.type, enabled=False):
                pose = _rotated(pose, rotvecs)
                truth = true_anchors(rollout.targets, pose, self.mdop.config.side)
            facing = (pose[:, None, 2] * batch.aims[:, :, 2]).sum(-1)
        prediction = self.mdop(state, self.mdop.references(photos, batch.azimuths), latents)
        for part, its in (
            anchor_loss(prediction.rgb, truth[:, :3], self.lpips, self._settings),
            extra_losses(prediction, truth, facing, self._settings),
        ):
            loss, figures = loss + part, figures | its
        anchor, restarted = prediction.rgb.detach().clamp(0, 1), torch.rand_like(state[:, :1, :1, :1]) < RESTARTED_SHARE
        rollout = replace(rollout, state=torch.where(restarted, truth[:, :3], anchor), pose=pose, step=step + 1)

        def sheet() -> Tensor:
            source = functional.interpolate(rollout.source.crops[:8, -1, :3], anchor.shape[2:])
            return torch.cat([photos[:8], torch.stack([source, state[:8], anchor[:8], truth[:8, :3]], 1)], 1)

        return Outcome(loss, figures, sheet, rollout if more else None)
