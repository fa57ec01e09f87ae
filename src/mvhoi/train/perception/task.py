"""What the perception head learns from a batch of examples."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from mvhoi.core.types import WINDOW
from mvhoi.media.files import whole_file
from mvhoi.models.perception.dino import dino_from
from mvhoi.models.perception.network import Maps, PerceptionHead, save_head
from mvhoi.models.perception.percept import DINO_SIDE
from mvhoi.models.sam import sam_folder
from mvhoi.models.sam.encoder import Encode
from mvhoi.models.sam.parts import windowed_model
from mvhoi.models.weights import PERCEPTION_FILE, dino_weights
from mvhoi.models.weights.tensors import read_tensors, within
from mvhoi.train.errors import Figures
from mvhoi.train.hardware import has_bf16
from mvhoi.train.loop import Outcome, Task
from mvhoi.train.perception.augmentation import augmented
from mvhoi.train.perception.losses import box_loss, joint_loss, segmentation_loss, surface_loss
from mvhoi.train.perception.settings import PerceptionSettings
from mvhoi.train.pool import Batch, Pool

INPUTS = "picture", "fine", "middle", "coarse", "semantic"
COLOURS = (0, 0, 0), (1, 0.3, 0.3), (0.2, 1, 0.2), (1, 0.8, 0.5), (0.3, 0.3, 1), (0.1, 0.5, 0.5)  # Of each class.


def _sheet(picture: Tensor, maps: Maps, truth: Tensor) -> Tensor:
    """Rows of a picture, its classes as found and as they are, and its normals."""
    colours = truth.new_tensor(COLOURS)
    painted = [torch.einsum("bchw,ck->bkhw", shares, colours) for shares in (maps.classes.float().softmax(1), truth)]
    normals = functional.interpolate(functional.normalize(maps.surface[:, :3].float(), dim=1), scale_factor=2.0)
    return torch.stack([picture, *painted, normals / 2 + 0.5], 1)[:8]


class _Losses(nn.Module):
    """A module, so that it can be compiled: on a CPU, run step by step, it takes as long as the head."""

    def __init__(self, settings: PerceptionSettings) -> None:
        super().__init__()
        self._terms = (settings.surface, surface_loss), (settings.joints, joint_loss), (settings.box, box_loss)

    def forward(self, maps: Maps, batch: Batch) -> tuple[Tensor, Figures]:
        maps = Maps(*(one.float().contiguous() for one in maps))
        loss, figures = segmentation_loss(maps, batch)
        for weight, term in self._terms:
            part, its = term(maps, batch)
            loss, figures = loss + weight * part, figures | its
        return loss, {name: value.detach() for name, value in figures.items()}


class PerceptionTask(Task):
    def __init__(self, settings: PerceptionSettings, head: PerceptionHead, device: torch.device) -> None:
        super().__init__()
        self.head = head.train().requires_grad_().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        head.adapters.requires_grad_(settings.adapt)
        # In a tuple, the frozen networks stay out of the run's state.
        dino = dino_from(read_tensors(dino_weights()))
        self._frozen = Encode(windowed_model(sam_folder())).to(device), dino.to(device)
        self.losses = _Losses(settings)
        self._settings, self._pool = settings, Pool(min(settings.examples, settings.steps * settings.fresh))
        self._bf16 = settings.precision == "bf16" and has_bf16(device)

    def blocks(self) -> list[nn.Module]:
        return [self.head, self.losses]

    def export(self, trained: Mapping[str, Tensor], folder: Path) -> None:
        with whole_file(folder / PERCEPTION_FILE, overwrite=True) as partial:
            save_head(self.head.state_dict() | within(trained, "head."), partial)

    def _seen(self, examples: Batch) -> Batch:
        """Augmented, and with the two backbones' features in place of the full picture."""
        (sam, dino), batch = self._frozen, augmented(examples)
        window, adapted = batch["picture"], self.head.adapters.merged(dino)
        small = functional.interpolate(window, DINO_SIDE, mode="bilinear", antialias=True)
        with torch.autocast(window.device.type, torch.bfloat16, self._bf16):
            with torch.no_grad():
                features = [level[:, 0] for level in torch.vmap(sam)(255 * window.movedim(1, -1))]
            features.append(torch.func.functional_call(dino, adapted, small))
        half = functional.interpolate(window, WINDOW // 2, mode="area")
        return batch | dict(zip(INPUTS, (half, *features), strict=True))

    def _drawn(self, fresh: Batch) -> Batch:
        if self._settings.adapt:
            self._pool.add(fresh)
            return self._seen(self._pool.draw(self._settings.batch))
        self._pool.add({name: value.half() for name, value in self._seen(fresh).items() if name != "labels"})
        return {name: value.float() for name, value in self._pool.draw(self._settings.batch).items()}

    def forward(self, fresh: Batch, carry: None) -> Outcome:
        kind = fresh["picture"].device.type
        with torch.autocast(kind, enabled=False):
            batch = self._drawn(fresh)
            with torch.autocast(kind, torch.bfloat16, self._bf16):
                maps = self.head(*(batch[name].contiguous(memory_format=torch.channels_last) for name in INPUTS))
            loss, figures = self.losses(maps, batch)
        return Outcome(loss, figures, lambda: _sheet(batch["picture"], maps, batch["classes"]))
