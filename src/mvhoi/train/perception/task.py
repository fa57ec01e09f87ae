"""What the perception head learns from a batch of examples."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from mvhoi.core.types import WINDOW
from mvhoi.media.files import whole_file
from mvhoi.models.perception.dino import load_dino
from mvhoi.models.perception.network import Maps, PerceptionHead, save_head
from mvhoi.models.perception.percept import DINO_SIDE
from mvhoi.models.sam import sam_folder
from mvhoi.models.sam.encoder import Encode
from mvhoi.models.sam.parts import windowed_model
from mvhoi.models.weights import PERCEPTION_FILE, dino_folder
from mvhoi.models.weights.tensors import within
from mvhoi.train.loop import Outcome, Task
from mvhoi.train.perception.augmentation import augmented
from mvhoi.train.perception.examples import Batch, Pool
from mvhoi.train.perception.losses import box_loss, joint_loss, segmentation_loss, surface_loss
from mvhoi.train.perception.settings import PerceptionSettings

COLOURS = (0, 0, 0), (1, 0.3, 0.3), (0.2, 1, 0.2), (1, 0.8, 0.5), (0.3, 0.3, 1), (0.1, 0.5, 0.5)  # Of each class.


def _sheet(picture: Tensor, maps: Maps, truth: Tensor) -> Tensor:
    """Rows of a picture, its classes as found and as they are, and its normals."""
    colours = truth.new_tensor(COLOURS)
    painted = [torch.einsum("bchw,ck->bkhw", shares, colours) for shares in (maps.classes.softmax(1), truth)]
    normals = functional.interpolate(functional.normalize(maps.surface[:, :3], dim=1), scale_factor=2.0)
    return torch.stack([picture, *painted, normals / 2 + 0.5], 1)[:8]


class PerceptionTask(Task):
    def __init__(self, settings: PerceptionSettings, head: PerceptionHead, device: torch.device) -> None:
        super().__init__()
        self.head = head.train().requires_grad_().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        # In a tuple, the frozen networks stay out of the run's state.
        self._frozen = Encode(windowed_model(sam_folder())).to(device), load_dino(dino_folder()).to(device)
        self._settings, self._pool = settings, Pool(min(settings.examples, settings.steps * settings.fresh))
        self._bf16 = settings.precision == "bf16" and (
            torch.cpu._is_avx512_bf16_supported() if device.type == "cpu" else torch.cuda.is_bf16_supported(False)
        )

    def blocks(self) -> list[nn.Module]:
        return [self.head, *self._frozen]

    def export(self, trained: Mapping[str, Tensor], folder: Path) -> None:
        with whole_file(folder / PERCEPTION_FILE, overwrite=True) as partial:
            save_head(self.head.state_dict() | within(trained, "head."), partial)

    def _maps(self, window: Tensor, half: Tensor) -> Maps:
        sam, dino = self._frozen
        small = functional.interpolate(window, DINO_SIDE, mode="bilinear", antialias=True)
        adapted = self.head.adapters.merged(dino)
        with torch.autocast(window.device.type, torch.bfloat16, self._bf16):
            with torch.no_grad():
                features = [level[:, 0] for level in torch.vmap(sam)(255 * window.movedim(1, -1))]
            inputs = half, *features, torch.func.functional_call(dino, adapted, small)
            maps = self.head(*(one.contiguous(memory_format=torch.channels_last) for one in inputs))
        return Maps(*(one.float().contiguous() for one in maps))

    def forward(self, fresh: Batch, carry: None) -> Outcome:
        settings = self._settings
        self._pool.add(fresh)
        with torch.autocast(fresh["picture"].device.type, enabled=False):
            batch = augmented(self._pool.draw(settings.batch))
            half = functional.interpolate(batch["picture"], WINDOW // 2, mode="area")
            maps = self._maps(batch["picture"], half)
            loss, figures = segmentation_loss(maps, batch)
            for weight, term in (
                (settings.surface, surface_loss),
                (settings.joints, joint_loss),
                (settings.box, box_loss),
            ):
                part, its = term(maps, batch)
                loss, figures = loss + weight * part, figures | its
        return Outcome(loss, figures, lambda: _sheet(half, maps, batch["classes"]))
