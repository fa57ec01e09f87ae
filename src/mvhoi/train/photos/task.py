"""What a photo network learns from a batch of examples. The backbones see each example only once."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from mvhoi.media.files import whole_file
from mvhoi.models.perception.dino import adapted_dino
from mvhoi.models.perception.network import load_head
from mvhoi.models.perception.percept import DINO_SIDE
from mvhoi.models.photos.impression import NORMALS
from mvhoi.models.photos.parts import FILES, save_network
from mvhoi.models.sam import sam_folder
from mvhoi.models.sam.encoder import Encode
from mvhoi.models.sam.parts import windowed_model
from mvhoi.models.weights import SHIPPED, dino_weights
from mvhoi.models.weights.tensors import read_tensors, within
from mvhoi.train.hardware import has_bf16
from mvhoi.train.loop import Outcome, Task
from mvhoi.train.photos.losses import form_loss, matte_loss
from mvhoi.train.photos.settings import PhotosSettings
from mvhoi.train.pool import Batch, Pool

INPUTS = {"matte": ("window", "fine", "middle", "coarse", "semantic"), "form": ("cutout", "semantic", "held")}
LOSSES = {"matte": matte_loss, "form": form_loss}


class PhotosTask(Task):
    def __init__(self, settings: PhotosSettings, network: nn.Module, device: torch.device) -> None:
        super().__init__()
        self.network = network.train().requires_grad_().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        # In a tuple, the frozen networks stay out of the run's state.
        dino = adapted_dino(read_tensors(dino_weights()), load_head(SHIPPED).adapters)
        self._frozen = Encode(windowed_model(sam_folder())).to(device), dino.to(device)
        self._settings, self._pool = settings, Pool(min(settings.examples, settings.steps * settings.fresh))
        self._bf16 = settings.precision == "bf16" and has_bf16(device)

    def blocks(self) -> list[nn.Module]:
        return [self.network]

    def export(self, trained: Mapping[str, Tensor], folder: Path) -> None:
        kind = self._settings.network
        with whole_file(folder / FILES[kind], overwrite=True) as partial:
            save_network(self.network.state_dict() | within(trained, "network."), kind, partial)

    @torch.no_grad()
    def _seen(self, examples: Batch) -> Batch:
        (sam, dino), picture = self._frozen, examples.pop("picture").float()
        window = picture.movedim(-1, 1) / 255
        semantic = dino(functional.interpolate(window[:, :3], DINO_SIDE, mode="bilinear", antialias=True))
        if self._settings.network == "matte":
            inputs = [window, *(level[:, 0] for level in torch.vmap(sam)(picture)), semantic]
        else:
            inputs = [functional.interpolate(window, 2 * NORMALS, mode="bilinear", antialias=True), semantic]
        examples |= dict(zip(INPUTS[self._settings.network], inputs, strict=False))
        return {name: value.half() for name, value in examples.items()}

    def forward(self, fresh: Batch, carry: None) -> Outcome:
        kind, device = self._settings.network, fresh["picture"].device.type
        with torch.autocast(device, torch.bfloat16, self._bf16):
            self._pool.add(self._seen(fresh))
            batch = {name: value.float() for name, value in self._pool.draw(self._settings.batch).items()}
            outputs = self.network(
                *(batch[name].contiguous(memory_format=torch.channels_last) for name in INPUTS[kind])
            )
        with torch.autocast(device, enabled=False):
            loss, figures = LOSSES[kind](tuple(one.float().contiguous() for one in outputs), batch)

        def sheet() -> Tensor:
            shown = batch[INPUTS[kind][0]][:, :3]
            found = functional.interpolate(outputs[0].float().tanh() / 2 + 0.5, shown.shape[2:])
            return torch.stack([shown, found.expand_as(shown)], 1)[:8]

        return Outcome(loss, figures, sheet)
