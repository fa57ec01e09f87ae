"""Flow matching, weighted towards the hand and the product (Eq. 6 to 8)."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import torch
from peft import LoraConfig
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn import functional

from mvhoi.core.errors import InputError
from mvhoi.media.files import whole_file
from mvhoi.models.weights.tensors import within
from mvhoi.render.wan.conditions import signed
from mvhoi.render.wan.folder import INDEX, Folder
from mvhoi.render.wan.lora import FINE_TUNE_FILE
from mvhoi.render.wan.options import DEFAULTS_FILE, ModelDefaults
from mvhoi.render.wan.sampling import noised
from mvhoi.train.hardware import trains_in_bf16
from mvhoi.train.loop import Outcome, Task
from mvhoi.train.video.batches import Batch
from mvhoi.train.video.settings import VideoSettings

LORA_LAYERS = r"vace_blocks\.\d+\.(attn1\.to_(q|k|v|out\.0)|ffn\.net\.(0\.proj|2)|proj_(in|out))"
MODEL_FOLDER = "model"


def hoi_weights(masks: Tensor, eta: float) -> Tensor:
    """Eq. 7's rho for masks (B, ...) of 0 and 1. It is never below 1, and is 1 throughout for an empty mask."""
    share = masks.mean(tuple(range(1, masks.ndim)), keepdim=True)
    return 1 + (eta / share.clamp_min(1e-6) - 1).clamp_min(0) * masks


def video_loss(velocity: Tensor, target: Tensor, weights: Tensor) -> Tensor:
    """Eq. 8, which is Eq. 6 where the weights are 1."""
    return (weights * (velocity.float() - target).square()).mean()


class VideoTask(Task):
    def __init__(self, settings: VideoSettings, folder: Folder, defaults: ModelDefaults, device: torch.device) -> None:
        super().__init__()
        if len(folder.experts) > 1:
            raise InputError(f"{settings.model} has two transformers, and only a model with one can be trained")
        self._settings, self._folder, self._defaults = settings, folder, defaults
        self._codec, self._text = (
            folder.codec(device),
            folder.text_states([defaults.text], defaults.text_tokens, device),
        )
        frozen_in = torch.bfloat16 if trains_in_bf16(settings, device) and settings.learn != "all" else torch.float32
        self.transformer = folder.transformer(folder.experts[0], frozen_in)
        if settings.learn == "lora":
            self.transformer.add_adapter(
                LoraConfig(r=settings.rank, lora_alpha=settings.rank, target_modules=LORA_LAYERS)
            )
        for name, parameter in self.transformer.named_parameters():
            wanted = {"lora": ".lora_" in name, "context": name.startswith("vace_"), "all": True}[settings.learn]
            parameter.data = parameter.data.float() if wanted else parameter.data
            parameter.requires_grad_(wanted)
        if settings.gradient_checkpointing:
            self.transformer.enable_gradient_checkpointing()

    def blocks(self) -> list[nn.Module]:
        return [*self.transformer.vace_blocks, *self.transformer.blocks]

    def export(self, trained: Mapping[str, Tensor], folder: Path) -> None:
        """A file for `--lora` or, if everything is trained, a folder for `--model`."""
        tensors = {name.replace(".default.", "."): value.contiguous() for name, value in trained.items()}
        path, metadata = folder / FINE_TUNE_FILE, {"mvhoi": self._defaults.dumps()}
        if self._settings.learn == "all":
            model, part = folder / MODEL_FOLDER, self._folder.experts[0]
            for name in ("vae", "text_encoder", "tokenizer", "scheduler") * (not (model / INDEX).exists()):
                shutil.copytree(self._folder.path / name, model / name, dirs_exist_ok=True)
            self.transformer.save_config(model / part)
            (model / DEFAULTS_FILE).write_text(replace(self._defaults, random=False).dumps(), encoding="utf-8")
            shutil.copyfile(self._folder.path / INDEX, model / INDEX)
            path, tensors = model / part / "diffusion_pytorch_model.safetensors", within(tensors, "transformer.")
        with whole_file(path, overwrite=True) as partial:
            partial.write_bytes(save(tensors, metadata))

    def _sheet(self, batch: Batch, denoised: Tensor) -> Tensor:
        """A sample's stream, what the model would make of it in one step, and the truth."""
        rows = signed(batch.stream), *map(self._codec.decode, (denoised, batch.latents))
        return torch.cat(rows).transpose(1, 2)[:, :: batch.stream.shape[1] // 9 + 1] / 2 + 0.5

    def forward(self, batch: Batch, carry: None) -> Outcome:
        codec, shift, views = self._codec, self._settings.shift, batch.references.shape[2]
        control = codec.control(batch.stream, batch.masks, batch.references, batch.outside)
        clean = torch.cat([batch.references, batch.latents], 2)
        # Stratified noise levels, which steady the loss of a small batch.
        even = (torch.arange(len(clean)) + torch.rand(())).to(clean) / len(clean)
        sigma, noise = (shift * even / (1 + (shift - 1) * even)).view(-1, 1, 1, 1, 1), torch.randn_like(clean)
        latents, text = noised(clean, noise, sigma), self._text.expand(len(clean), -1, -1)
        velocity = self.transformer(latents, 1000 * sigma.flatten(), text, control_hidden_states=control).sample
        hoi = functional.avg_pool2d(codec.by_latent_frame(batch.hoi.transpose(0, 1).float()), codec.space)
        weights = hoi_weights((hoi.transpose(0, 1)[:, None] > 0.5).float(), self._settings.eta)
        loss = video_loss(velocity, noise - clean, functional.pad(weights, (0, 0, 0, 0, views, 0), value=1))
        denoised = (latents - sigma * velocity.detach())[:, :, views:]
        figures = {"unweighted": functional.mse_loss(velocity.detach().float(), noise - clean)}
        return Outcome(loss, figures, lambda: self._sheet(Batch(*(it[-1:] for it in batch)), denoised[-1:]))
