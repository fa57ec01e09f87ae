"""A Wan-VACE model with its LoRAs, ready to generate a segment."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mvhoi.core.errors import InputError, MvhoiError
from mvhoi.core.progress import Progress
from mvhoi.core.types import Array
from mvhoi.media.identity import weights_digest
from mvhoi.models.weights import Source, find_weights
from mvhoi.models.weights.tensors import read_tensors
from mvhoi.render.wan.attention import EnhancedAttention, view_bias
from mvhoi.render.wan.conditions import signed
from mvhoi.render.wan.folder import Folder
from mvhoi.render.wan.lora import FINE_TUNE_FILE, defaults_in, merge, noise_level
from mvhoi.render.wan.memory import free_memory
from mvhoi.render.wan.options import DEFAULTS_FILE, WanOptions
from mvhoi.render.wan.precision import precision
from mvhoi.render.wan.sampling import DISTILLED_SHIFT, VACE_SHIFT, Schedule, shift_of
from mvhoi.render.wan.speed import TextAttention, to_fp8

FOUR_STEP = "lightx2v/Wan2.1-Distill-Loras/wan2.1_t2v_14b_lora_rank64_lightx2v_4step.safetensors"
DISTILLED = re.compile(r"4.?step|distill|self.?forcing|dmd|lightx2v|causvid", re.IGNORECASE)
FEW_STEPS = 8  # With no more steps than this, a third party's LoRA is taken to be distilled.
FULL_FRAME_PIXELS = {False: 480 * 832, True: 720 * 1280}  # by whether the model is large
VAE_BYTES = 3 * 2**30  # The GPU memory that the VAE needs with tiling.


@dataclass(frozen=True, eq=False)
class Request:
    """One segment of T frames. Pictures are uint8."""

    stream: Array  # (T, H, W, 3), masked
    masks: Array  # (T, H, W) bool, where to generate
    references: Array  # (N, H, W, 3)
    weights: Array  # (T, N), Eq. 3's w
    start: Array  # (T, H, W, 3), what a noised start is made from
    seed: int


def needs_offloading(free: int, weights: int, tokens: int, width: int, hints: int) -> bool:
    """Whether a transformer's blocks must be streamed to the GPU. Sizes are in bytes, at two for a value."""
    # The context branch's hints are all held at once, beside about 24 tensors of a block's own.
    return weights + max(2 * tokens * width * (hints + 24), VAE_BYTES) > free


def _lora_file(source: Source, folder: Folder) -> Path:
    if source == "four-step" and not folder.is_large:
        raise InputError("no four-step LoRA of a clear licence is known for this model; name a file with --lora")
    return find_weights(FOUR_STEP if source == "four-step" else source, (FINE_TUNE_FILE,))


class WanModel:
    def __init__(self, options: WanOptions, frame_size: tuple[int, int], processor: str, log: Progress) -> None:
        device = torch.device(processor)
        self.options, self._device, folder = options, device, Folder.find(options.model)
        files = [_lora_file(source, folder) for source in options.loras]
        self.codec = folder.codec(device)
        self._experts = [folder.transformer(part, precision(device)) for part in folder.experts]
        self.attention = EnhancedAttention(self._experts[0].config.attention_head_dim, precision(device), device)
        loras = [(weights_digest(file), self._merge(file, log)) for file in files]
        own = {file: defaults_in(file) for file in files}
        self.defaults = defaults = next(filter(None, reversed(own.values())), folder.defaults)
        third_party = [file.name for file, its in own.items() if its is None]
        steps = int(options.steps or (4 if any(map(DISTILLED.search, third_party)) else defaults.steps))
        scheduler, distilled = folder.scheduler(), bool(third_party) and steps <= FEW_STEPS
        ours = any(own.values()) or (folder.path / DEFAULTS_FILE).exists()
        shift = options.shift or (DISTILLED_SHIFT if distilled else shift_of(scheduler) if ours else VACE_SHIFT)
        self.schedule = Schedule(scheduler, steps, options.noise, float(shift), distilled)
        usual_guidance = 1 if self.schedule.distilled else defaults.guidance
        self.guidance = usual_guidance if options.guidance is None else options.guidance
        text = defaults.text if options.text is None else options.text
        texts = [text, options.negative_text]
        self._texts = folder.text_states(texts, defaults.text_tokens, device).to(precision(device))
        self._boundary = 1000 * (folder.index.get("boundary_ratio") or 0)
        self.skeleton = options.skeleton or defaults.skeleton
        if options.skeleton and ours and not defaults.skeleton and not defaults.random:
            log.note("--skeleton is given, but this model was trained without skeletons")
        self.size = self._size(folder, frame_size)
        self._text_attention = TextAttention()
        self._place()

        chosen = {"text": text, "steps": steps, "guidance": self.guidance, "shift": shift, "size": self.size}
        named = {"model": Path(options.model).name, "lora": [it.name for it in files]}
        self.settings = asdict(options) | chosen | named | {"skeleton": self.skeleton}
        weights = folder.fingerprint("vae", "text_encoder", "tokenizer", "scheduler", *folder.experts), loras
        sampling = texts, defaults.text_tokens, distilled, self._boundary, options.noise, options.alpha, options.fp8
        self._identity = repr((weights, chosen, sampling)).encode()
        if folder.defaults.random:
            log.note(f"{options.model} has random weights, so the result is noise")
        if device.type == "cpu":
            log.note("the wan renderer is running on a CPU, where the public models take hours for a few seconds")

    def _merge(self, file: Path, log: Progress) -> str | None:
        """Merge a LoRA into every transformer, or into the Wan 2.2 expert that its name says. Returns that level."""
        experts, level, tensors = self._experts, None, read_tensors(file)
        if len(experts) > 1:
            level = noise_level(file)
            experts = {"high": experts[:1], "low": experts[1:], None: experts}[level]
            log.note(f"{file.name} goes to " + (f"the {level}-noise transformer" if level else "both transformers"))
        for expert in experts:
            merge(expert, tensors, file)
        return level

    def _size(self, folder: Folder, frame_size: tuple[int, int]) -> tuple[int, int]:
        """The width and height that are generated."""
        side, unit = self.options.size or self.defaults.size, self.codec.space * self._experts[0].config.patch_size[1]
        wanted = np.full(2, side or folder.usual_size)
        if self.options.full_frame:
            pixels = side**2 if side else FULL_FRAME_PIXELS[folder.is_large]
            wanted = np.array(frame_size) * np.sqrt(pixels / np.prod(frame_size))
        width, height = np.maximum(np.rint(wanted / unit), 1).astype(int) * unit
        return int(width), int(height)

    def _place(self) -> None:
        config, device, offloading = self._experts[0].config, self._device, False
        if self.options.fp8 and device.type == "cuda" and torch.cuda.get_device_capability(device) < (8, 9):
            raise InputError("--fp8 needs a GPU of compute capability 8.9 or later, such as an RTX 4090 or an H100")
        for expert in self._experts if self.options.fp8 else ():
            to_fp8(expert)
        if device.type == "cuda":
            free, patch = free_memory(device), self.codec.space * config.patch_size[1]
            tokens = (
                np.prod(self.size) // patch**2 * (self.defaults.frames // self.codec.time + 1 + self.options.references)
            )
            weights = sum(parameter.nbytes for expert in self._experts for parameter in expert.parameters())
            width = config.num_attention_heads * config.attention_head_dim
            offloading = needs_offloading(free, weights, int(tokens), width, len(config.vace_layers))
            if free < weights * (not offloading) + VAE_BYTES * np.prod(self.size) / 256**2:
                self.codec.vae.enable_tiling()
        for expert in self._experts:
            self.attention.install(expert)
            if offloading:
                expert.enable_group_offload(device, num_blocks_per_group=1, use_stream=True, low_cpu_mem_usage=True)
            else:
                expert.to(device)
                self._text_attention.install(expert, self._texts)
            if self.options.compile:  # It fuses the norms, the rotary and FP8's casts.
                expert.compile_repeated_blocks()

    def fingerprint(self, request: Request) -> str:
        """The same for two requests only if this model would generate the same video for both."""
        digest = hashlib.sha256(self._identity + repr((request.seed, request.stream.shape)).encode())
        for array in (request.stream, request.masks, request.references, request.weights.round(2), request.start):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:32]

    def predict_velocity(self, prompt: int, control: Tensor, latents: Tensor, timestep: Tensor) -> Tensor:
        """One pass of the transformer, with the prompt (0) or the negative one (1)."""
        expert: Any = self._experts[-1 if timestep < self._boundary else 0]
        text, self._text_attention.prompt = self._texts[prompt], torch.tensor([prompt], device=self._device)
        inputs = latents.to(text.dtype), timestep[None], text[None]
        return expert(*inputs, control_hidden_states=control.to(text.dtype)).sample.float()

    def _guided_velocity(self, *given: Tensor) -> Tensor:
        """Classifier-free guidance, away from the negative prompt."""
        positive = self.predict_velocity(0, *given)
        if self.guidance <= 1:
            return positive
        return torch.lerp(self.predict_velocity(1, *given), positive, float(self.guidance))

    @torch.no_grad()
    def generate(self, request: Request, advance: Callable[[float], None] = lambda _: None) -> Array:
        """(T, H, W, 3) float32 in 0..1."""
        codec, alpha = self.codec, self.options.alpha
        stream, masks, start = (torch.from_numpy(it)[None] for it in (request.stream, request.masks, request.start))
        try:
            references = codec.references(request.references)
            control = codec.control(stream, masks, references)
            clean = control[:, : references.shape[1]]
            if self.schedule.noise < 1:
                clean = torch.cat([references, codec.encode(signed(start))], 2)
            weights = codec.by_latent_frame(torch.from_numpy(request.weights).to(clean))
            self.attention.bias = view_bias(weights, alpha) if alpha else None
            latents = self.schedule.run(lambda *at: self._guided_velocity(control, *at), clean, request.seed, advance)
            video = codec.decode(latents[:, :, len(request.references) :])
        except torch.OutOfMemoryError as error:
            raise MvhoiError("the GPU ran out of memory; try a smaller --size") from error
        if not video.isfinite().all():
            raise MvhoiError("the video model gave values that are not numbers; check its weights and LoRAs")
        return (video[0].movedim(0, -1) / 2 + 0.5).cpu().numpy()
