"""Eq. 5, and our own losses on MDOP's extra heads and on the motion encoder."""

import torch
from torch import Tensor
from torch.nn import functional

from mvhoi.evaluate.metrics.pictures import Lpips, psnr, ssim
from mvhoi.models.mdop.model import Prediction
from mvhoi.models.motion.light import CELLS, Match, MotionEncoder
from mvhoi.train.errors import Figures, length, weighted_mean
from mvhoi.train.mdop.settings import MdopSettings

ROTATION_WEIGHT, UP_WEIGHT, YAW_WEIGHT = 2, 0.4, 0.15  # Of the motion encoder's losses, beside its flow's error.
MATCH_WEIGHT = 0.03  # Of the cross-entropy of its cost volume.
VIEW_SHARPNESS = 3  # Times the cosine between views, the logit of Eq. 3's target weights.


def anchor_loss(rgb: Tensor, truth: Tensor, lpips: Lpips | None, settings: MdopSettings) -> tuple[Tensor, Figures]:
    """Eq. 5: the weighted sum of the squared error, LPIPS, and one less SSIM."""
    figures = {"psnr": psnr(rgb.detach(), truth).mean(), "ssim": ssim(rgb, truth).mean()}
    loss = settings.l2 * functional.mse_loss(rgb, truth) + settings.ssim * (1 - figures["ssim"])
    if lpips is not None:
        figures["lpips"] = lpips(rgb, truth).mean()
        loss = loss + settings.lpips * figures["lpips"]
    return loss, figures


def extra_losses(
    prediction: Prediction, truth: Tensor, facing: Tensor | None, settings: MdopSettings
) -> tuple[Tensor, Figures]:
    """`truth` (B, 4 or 7, S, S) ends in any known coordinates. `facing` (B, N) is each photo's cosine with its view."""
    loss, alpha, figures = truth.new_zeros(()), truth[:, 3:4], {}
    if prediction.alpha is not None:
        loss = settings.alpha * functional.binary_cross_entropy_with_logits(prediction.alpha, alpha)
    if prediction.coordinates is not None and facing is not None:
        off = (prediction.coordinates - truth[:, 4:]).abs().mean(1, keepdim=True)
        figures["coordinate_error"] = weighted_mean(off, alpha)
        loss = loss + settings.coordinates * figures["coordinate_error"]
    if facing is not None and facing.numel():
        wanted = (VIEW_SHARPNESS * facing).softmax(1)
        loss = loss + settings.views * functional.cross_entropy(prediction.weights.log(), wanted)
        figures["nearest_photo"] = (prediction.weights.argmax(1) == facing.argmax(1)).float().mean()
    return loss, figures


def motion_loss(
    encoder: MotionEncoder, features: Tensor, match: Match, rotvecs: Tensor, poses: Tensor, flow: Tensor
) -> tuple[Tensor, Figures]:
    """For pairs of crops with features (2B, ...), true rotations (B, 3), poses (B, 2, 3, 3) and flow (B, cells, 3)."""
    rotation_error, poses = length(encoder.turn_of(match.latent).float() - rotvecs).mean(), poses.flatten(0, 1)
    # A box looks alike every quarter turn, so the yaw is regressed modulo 90 degrees.
    yaw = 4 * torch.atan2(poses[:, 2, :1], poses[:, 2, 2:])
    off = encoder.stands(features).float() - torch.cat([poses[..., 1], yaw.cos(), yaw.sin()], 1)
    up_error, yaw_error = length(off[:, :3]).mean(), off[:, 3:].square().mean()
    column, row = ((flow[..., :2] + 1) * CELLS / 2).long().clamp(0, CELLS - 1).split(1, -1)
    surprise = match.logits.logsumexp(-1) - match.logits.gather(-1, row * CELLS + column)[..., 0]
    dense = weighted_mean(MATCH_WEIGHT * surprise + (match.places - flow[..., :2]).abs().sum(-1), flow[..., 2])
    loss = ROTATION_WEIGHT * rotation_error + UP_WEIGHT * up_error + YAW_WEIGHT * yaw_error + dense
    return loss, {"turn_error": rotation_error.rad2deg(), "lean_error": up_error.rad2deg()}
