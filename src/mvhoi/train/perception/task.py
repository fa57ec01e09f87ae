"""What the perception head learns from a batch of examples."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from mvhoi.core.types import WINDOW, Label
from mvhoi.media.files import whole_file
from mvhoi.models.perception.network import Maps, PerceptionHead, save_head
from mvhoi.models.perception.percept import JOINTS, VOTE_GAIN
from mvhoi.models.weights import PERCEPTION_FILE
from mvhoi.models.weights.tensors import within
from mvhoi.train.loop import Outcome, Task
from mvhoi.train.perception.examples import LEVELS
from mvhoi.train.perception.settings import PerceptionSettings

Batch = dict[str, Tensor]
Figures = dict[str, Tensor]
COLOURS = (0, 0, 0), (1, 0.3, 0.3), (0.2, 1, 0.2), (1, 0.8, 0.5), (0.3, 0.3, 1), (0.1, 0.5, 0.5)  # Of each class.


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / (weights.sum() + 1e-6)


def segmentation_loss(logits: Tensor, truth: Tensor, inside: Tensor) -> tuple[Tensor, Figures]:
    """Cross-entropy, and a soft Jaccard loss for each picture's hands and held object, however small they are."""
    logs = logits.log_softmax(1)
    found, wanted = (each[:, Label.HAND : Label.HELD + 1] * inside[:, None] for each in (logs.exp(), truth))
    both, total = (found * wanted).sum((2, 3)), (found + wanted).sum((2, 3))
    iou = ((both + 20) / (total - both + 20)).mean(0)  # With 20 pixels of grace, so that finding nothing can be right.
    return _mean(-(logs * truth).sum(1), inside) + (1 - iou.mean()), {"hand_iou": iou[0], "held_iou": iou[1]}


def surface_loss(surface: Tensor, batch: Batch, near: Tensor, inside: Tensor) -> tuple[Tensor, Figures]:
    """Normals everywhere, and depth up to a shift on the hands and the held object, which `near` marks."""
    cosine = (functional.normalize(surface[:, :3], dim=1) * batch["normals"].movedim(-1, 1) / 127).sum(1)
    share = near / (near.sum((1, 2), keepdim=True) + 10)
    distance = (batch["depth"] * share).sum((1, 2), keepdim=True) / (share.sum((1, 2), keepdim=True) + 1e-6) + 1e-3
    error = surface[:, 3] - (batch["depth"] / distance - 1) * batch["focal"][..., None] / WINDOW
    size = near.mean((1, 2), keepdim=True).sqrt() + 0.05
    depth = _mean((error - (error * share).sum((1, 2), keepdim=True)).abs().clamp(max=1) / size, share)
    figures = {"normal_degrees": _mean(cosine.detach().clamp(-1, 1).acos().rad2deg(), share), "depth_error": depth}
    return _mean(1 - cosine, share) + 0.3 * _mean(1 - cosine, inside) + depth, figures


def joint_loss(votes: Tensor, batch: Batch, inside: Tensor) -> tuple[Tensor, Figures]:
    """Each cell of a hand votes for all its joints. Errors are in the hand's own size, and a forearm counts little."""
    cells = votes.shape[-1]
    along = (torch.arange(cells, device=votes.device) + 0.5) / cells
    places = torch.stack([*torch.meshgrid(along, along, indexing="xy"), torch.zeros_like(votes[0, 0])])
    distance = batch["joint_depths"].mean(2, keepdim=True).clamp(min=0.02)
    depths = (batch["joint_depths"] / distance - 1) * batch["focal"][..., None]
    joints = (
        torch.cat([batch["joints"] + 0.5, depths[..., None]], -1).clamp(-WINDOW, 2 * WINDOW) / WINDOW
    )  # (B, 2, 21, 3)
    centres = joints.mean(2)
    sizes = (joints - centres[:, :, None]).norm(dim=-1).mean(2)[..., None, None] + 0.01
    on_hand = torch.stack([batch["instances"] == side for side in (1, 2)], 1).float()
    weights = functional.avg_pool2d(on_hand, 2) * inside[:, None]
    weights = weights / (1 + ((centres[..., None, None] - places)[:, :, :2].norm(dim=2) / (2 * sizes)) ** 4)
    weights = weights / (weights.sum((2, 3), keepdim=True) + 1)
    voted = votes[:, :-1].unflatten(1, (JOINTS, 3)) / VOTE_GAIN + places
    errors = ((voted[:, None] - joints[..., None, None]).square().sum(3) + 1e-6).sqrt().mean(2) / sizes
    sides = functional.softplus(torch.stack([votes[:, -1], -votes[:, -1]], 1))
    error = _mean(errors, weights)
    return error + 0.2 * _mean(sides, weights), {"joint_error": error}


class _Losses(nn.Module):
    """A module, so that it can be compiled: run step by step, it takes as long as the head."""

    def __init__(self, settings: PerceptionSettings) -> None:
        super().__init__()
        self._surface, self._joints = settings.surface, settings.joints

    def forward(self, maps: Maps, batch: Batch) -> tuple[Tensor, Figures]:
        truth, inside = batch["classes"] / 255, batch["inside"].float()
        near = (truth[:, Label.HAND] + truth[:, Label.HELD])[:, 1::2, 1::2] * inside[:, 1::2, 1::2]
        loss, figures = segmentation_loss(maps.classes.float(), truth, inside)
        for weight, (part, its) in (
            (self._surface, surface_loss(maps.surface.float(), batch, (near > 0.99).float(), inside[:, ::2, ::2])),
            (self._joints, joint_loss(maps.votes.float(), batch, inside[:, 4::8, 4::8])),
        ):
            loss, figures = loss + weight * part, figures | {name: value.detach() for name, value in its.items()}
        return loss, figures


def _sheet(picture: Tensor, maps: Maps, truth: Tensor) -> Tensor:
    """Rows of a picture, its classes as found and as they are, and its normals."""
    colours = truth.new_tensor(COLOURS)
    painted = [torch.einsum("bchw,ck->bkhw", shares, colours) for shares in (maps.classes.float().softmax(1), truth)]
    normals = functional.interpolate(functional.normalize(maps.surface[:, :3].float(), dim=1), scale_factor=2.0)
    return torch.stack([picture, *painted, normals / 2 + 0.5], 1)[:8]


class PerceptionTask(Task):
    def __init__(self, settings: PerceptionSettings, head: PerceptionHead) -> None:
        super().__init__()
        self.head = head.train().requires_grad_().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.losses = _Losses(settings)
        self._bf16_on_cpu = settings.precision == "bf16" and torch.cpu._is_avx512_bf16_supported()

    def blocks(self) -> list[nn.Module]:
        return [self.head, self.losses]

    def export(self, trained: Mapping[str, Tensor], folder: Path) -> None:
        with whole_file(folder / PERCEPTION_FILE, overwrite=True) as partial:
            save_head(self.head.state_dict() | within(trained, "head."), partial)

    def forward(self, batch: Batch, carry: None) -> Outcome:
        picture, dtype = batch["picture"].movedim(-1, 1) / 255, torch.bfloat16 if self._bf16_on_cpu else torch.float32
        features = [batch[name].to(dtype).mul_(batch[f"{name}_step"][:, None, None].to(dtype)) for name in LEVELS]
        with torch.autocast("cpu", enabled=self._bf16_on_cpu):
            maps = self.head(picture, *(level.movedim(-1, 1) for level in features))
        with torch.autocast(picture.device.type, enabled=False):
            loss, figures = self.losses(maps, batch)
        return Outcome(loss, figures, lambda: _sheet(picture, maps, batch["classes"] / 255))
