"""What the inpainter and the shadow network learn from a batch of examples."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from mvhoi.evaluate.metrics.pictures import VggStages
from mvhoi.media.files import whole_file
from mvhoi.models.retouch.networks import Inpainting
from mvhoi.models.retouch.parts import Retouchers, save_retouchers
from mvhoi.models.weights import RETOUCH_FILE
from mvhoi.models.weights.tensors import within
from mvhoi.train.augmentation import ONE, Dice
from mvhoi.train.errors import Figures, weighted_mean
from mvhoi.train.loop import Outcome, Task
from mvhoi.train.pool import Batch, Pool
from mvhoi.train.retouch.augmentation import augmented, grown
from mvhoi.train.retouch.critic import STAGES, Critic
from mvhoi.train.retouch.settings import RetouchSettings

ON_CLOTHES = 4  # How much worse it is to put skin on clothes than clothes on skin.


def _logistic(logits: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
    return weighted_mean(functional.binary_cross_entropy_with_logits(logits, truth, reduction="none"), weights)


def _layer_losses(found: Inpainting, batch: Batch, hole: Tensor) -> Figures:
    """Each layer counts where it would show."""
    near, hand, skin = grown(hole, 10), batch["whole_hand"], batch["skin"]
    backdrop = (found.backdrop - torch.lerp(batch["clean"], batch["backdrop"], hand)).abs().mean(1, keepdim=True)
    covered = batch["clothes"] * (1 - hand)
    wary = 1 + (ON_CLOTHES - 1) * covered * skin.amax((2, 3), keepdim=True)
    return {
        "backdrop": weighted_mean(backdrop, (hole * (1 - 0.7 * hand) + 0.2 * hand + 0.1 * near) * wary),
        "hands": weighted_mean((found.hands - batch["clean"]).abs().mean(1, keepdim=True), (hole + 0.2 * near) * hand),
        "whole_hand": _logistic(found.whole_hand, hand, hole + near + 0.2),
        "erased": _logistic(found.erased, hole, near * (1 - 0.9 * batch["masks"][:, :1]) + 0.3),
        "skin": _logistic(found.skin, skin, hole + 0.1),
        "old_shadow": weighted_mean((found.shadow - batch["shadow"]).square(), 1 - hole),
    }


WEIGHTS = {"backdrop": 4, "hands": 2, "whole_hand": 1, "erased": 2, "skin": 0.2, "old_shadow": 20, "plate": 4}
WEIGHTS |= {"features": 1.5, "new_shadow": 20, "visibility": 2}


class RetouchTask(Task):
    def __init__(self, settings: RetouchSettings, networks: Retouchers, device: torch.device) -> None:
        super().__init__()
        self.networks, self.critic = networks.train().requires_grad_(), Critic()
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._frozen = (VggStages(STAGES.stop).to(device),)  # In a tuple, it stays out of the run's state.
        self._settings, self._pool = settings, Pool(min(settings.examples, settings.steps * settings.fresh))

    def blocks(self) -> list[nn.Module]:
        return [self.networks.inpainter, self.networks.shadows]

    def export(self, trained: Mapping[str, Tensor], folder: Path) -> None:
        with whole_file(folder / RETOUCH_FILE, overwrite=True) as partial:
            save_retouchers(self.networks.state_dict() | within(trained, "networks."), partial)

    def _judged(self, plate: Tensor, truth: Tensor, hole: Tensor) -> tuple[Figures, Tensor]:
        """The perceptual loss; and the adversarial ones, of which each moves only its own network."""
        (vgg,) = self._frozen
        ours, theirs = vgg(plate), vgg(truth)
        errors = [(one - other).square().sum(1, keepdim=True).float() for one, other in zip(ours, theirs, strict=True)]
        features = [weighted_mean(one, functional.adaptive_avg_pool2d(hole, one.shape[2:])) for one in errors]
        fixed = {name: value.detach() for name, value in self.critic.named_parameters()}
        fooling = torch.func.functional_call(self.critic, fixed, (ours, hole, 1))
        judging = self.critic(theirs, hole, 1) + self.critic([one.detach() for one in ours], hole, -1)
        figures = {"features": torch.stack(features).mean(), "judging": judging}
        return figures, self._settings.adversarial * fooling + judging

    def _shadow_losses(self, batch: Batch) -> tuple[Figures, Tensor]:
        """Some plates keep part of the shadow, as real ones keep the old object's."""
        dice = Dice(batch["light"])
        kept = dice.chance(0.2, *ONE) * dice.uniform(0, 1, *ONE) * batch["shadow"]
        masks = torch.cat([batch["product"], batch["whole_product"], batch["hand"]], 1)
        planes = batch["clean"] * kept.exp(), batch["normals"], masks, batch["shadow"] - kept, batch["visibility"]
        plate, normals, masks, shadow, visibility = (functional.avg_pool2d(plane, 2) for plane in planes)
        cast, lit = self.networks.shadows(plate, normals, masks, batch["light"])
        return {
            "new_shadow": weighted_mean((cast - shadow).square(), masks[:, :1] < 0.01),
            "visibility": weighted_mean((lit - visibility).square().sum(1, keepdim=True), masks[:, :1]),
        }, functional.interpolate(torch.lerp(cast.exp(), lit.mean(1, keepdim=True), masks[:, :1]), scale_factor=2.0)

    def forward(self, fresh: Batch, carry: None) -> Outcome:
        self._pool.add(fresh)
        with torch.autocast(fresh["layers"].device.type, enabled=False):
            batch = augmented(self._pool.draw(self._settings.batch))
            hole = torch.maximum(batch["masks"][:, :1], grown((3 * batch["product"]).clamp(max=1), 1))
            around = batch["picture"] * (-batch["shadow"]).exp()
        found = self.networks.inpainter(batch["picture"], batch["hint"], batch["masks"])
        fill = torch.lerp(found.backdrop, found.hands, found.whole_hand.sigmoid())
        plate, truth = torch.lerp(around, fill, hole), torch.lerp(around, batch["clean"], hole)
        figures, adversarial = self._judged(plate, truth, hole)
        shadows, shaded = self._shadow_losses(batch)
        figures |= shadows | _layer_losses(found, batch, hole)
        figures["plate"] = weighted_mean((plate - truth).abs().mean(1, keepdim=True), hole)
        loss = adversarial + sum(weight * figures[name] for name, weight in WEIGHTS.items())

        def sheet() -> Tensor:
            columns = batch["picture"], batch["masks"][:, :3], batch["hint"], plate, truth, found.backdrop
            greys = found.erased.sigmoid() * 0.5 + found.shadow.exp() * 0.5, shaded
            return torch.stack([*columns, *(grey.expand_as(plate) for grey in greys)], 1)[:8]

        return Outcome(loss, {name: value.detach() for name, value in figures.items()}, sheet)
