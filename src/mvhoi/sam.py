"""SAM 2.1 on a small window, with its memory in the caller's hands.

The stock video tracker works at 1024 pixels and keeps every frame. Calling the network's parts directly lets one
encoder pass serve the object and the hands, and keeps memory flat.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from mvhoi.types import WINDOW, Array
from mvhoi.vit import IMAGENET_STATISTICS, standardised
from mvhoi.weights import hub_folder

MODEL = "facebook/sam2.1-hiera-tiny"
NO_POINT, OUTSIDE, INSIDE, TOP_LEFT, BOTTOM_RIGHT = -1, 0, 1, 2, 3  # SAM's point labels
GRID = WINDOW // 16

Features = list[Tensor]  # (1, C, S, S) at strides 4, 8 and 16


@dataclass(frozen=True, eq=False)
class Guess:
    """One mask that SAM proposes."""

    logits: Array  # (WINDOW / 4, WINDOW / 4) float32, positive inside
    quality: float  # its own estimate of the IoU
    presence: float  # the logit that the object is there at all
    token: Tensor


@dataclass(frozen=True, eq=False)
class Memory:
    """What SAM keeps of the object in one frame."""

    cells: Tensor  # (GRID * GRID, 1, 64)
    position: Tensor  # likewise
    pointer: Tensor  # (4, 1, 64)


class Sam:
    def __init__(self, device: torch.device) -> None:
        folder = hub_folder(MODEL, ("config.json", "model.safetensors"))
        from transformers import Sam2VideoConfig, Sam2VideoModel, logging  # Takes seconds, so only when needed.

        logging.set_verbosity_error()
        logging.disable_progress_bar()
        config = Sam2VideoConfig.from_pretrained(folder)
        config.image_size = config.prompt_encoder_config.image_size = WINDOW
        config.vision_config.backbone_feature_sizes = [[WINDOW // stride] * 2 for stride in (4, 8, 16)]
        config.memory_attention_rope_feat_sizes = [GRID, GRID]
        self._model = Sam2VideoModel.from_pretrained(folder, config=config, use_safetensors=True)
        self._model.to(device).eval().requires_grad_(False)
        self._device = device
        self._decoder_position = self._model.get_image_wide_positional_embeddings()
        self._position: Tensor | None = None

    @torch.inference_mode()
    def encode(self, window: Array) -> Features:
        pixels = standardised(torch.from_numpy(window).permute(2, 0, 1)[None] / 255, *IMAGENET_STATISTICS)
        encoded = self._model.get_image_features(pixels.to(self._device), return_dict=True)
        self._position = encoded.fpn_position_encoding[-1]
        return [
            level.permute(1, 2, 0).unflatten(2, (round(len(level) ** 0.5), -1)) for level in encoded.fpn_hidden_states
        ]

    def _decode(self, features: Features, points: Array, labels: Sequence[int], several: bool) -> list[Guess]:
        sparse, dense = self._model.prompt_encoder(
            input_points=torch.as_tensor(points, dtype=torch.float32, device=self._device)[None, None],
            input_labels=torch.tensor([[labels]], device=self._device),
            input_boxes=None,
            input_masks=None,
        )
        masks, quality, tokens, presence = self._model.mask_decoder(
            image_embeddings=features[-1],
            image_positional_embeddings=self._decoder_position,
            sparse_prompt_embeddings=sparse,
            dense_prompt_embeddings=dense,
            multimask_output=several,
            high_resolution_features=features[:-1],
        )[:4]
        return [
            Guess(mask.cpu().numpy(), float(score), float(presence), token)
            for mask, score, token in zip(masks[0, 0], quality[0, 0], tokens[0, 0], strict=True)
        ]

    @torch.inference_mode()
    def prompt(self, features: Features, points: Array, labels: Sequence[int], several: bool = True) -> list[Guess]:
        """The masks that points (P, 2) of the window may mean: three of growing reach, or one."""
        alone = features[-1] + self._model.no_memory_embedding.view(1, -1, 1, 1)
        return self._decode([*features[:-1], alone], points, labels, several)

    @torch.inference_mode()
    def follow(self, features: Features, prompted: Sequence[Memory], recent: Sequence[Memory]) -> Guess:
        """Find the remembered object. `recent` runs from the latest frame back."""
        model, memories = self._model, [*prompted, *recent]
        # The last time slot is that of prompted frames.
        slots = [-1] * len(prompted) + list(range(len(recent)))
        cell_positions = [
            memory.position + model.memory_temporal_positional_encoding[slot]
            for memory, slot in zip(memories, slots, strict=True)
        ]
        ages = torch.tensor([len(recent) + 1 if slot < 0 else slot + 1 for slot in slots], device=self._device)
        half = model.hidden_dim // 2
        phase = ages[:, None] / (model.config.max_object_pointers_in_encoder - 1)
        phase = phase / 10000 ** (2 * (torch.arange(half, device=self._device) // 2) / half)
        pointer_positions = model.temporal_positional_encoding_projection_layer(
            torch.cat([phase.sin(), phase.cos()], 1)
        )
        pointers = torch.cat([memory.pointer for memory in memories])
        conditioned = model.memory_attention(
            current_vision_features=features[-1].flatten(2).permute(2, 0, 1),
            current_vision_position_embeddings=self._position,
            memory=torch.cat([*(memory.cells for memory in memories), pointers]),
            memory_posision_embeddings=torch.cat([*cell_positions, pointer_positions.repeat_interleave(4, 0)[:, None]]),
            num_object_pointer_tokens=len(pointers),
        )
        conditioned = conditioned.reshape(GRID, GRID, -1).permute(2, 0, 1)[None]
        guesses = self._decode([*features[:-1], conditioned], np.zeros((1, 2)), [NO_POINT], several=True)
        return max(guesses, key=lambda guess: guess.quality)

    @torch.inference_mode()
    def remember(self, features: Features, mask: Array, guess: Guess) -> Memory:
        """The memory of a (WINDOW, WINDOW) mask in 0..1."""
        config = self._model.config
        drive = torch.as_tensor(mask, dtype=torch.float32, device=self._device)[None, None]
        drive = drive * config.sigmoid_scale_for_mem_enc + config.sigmoid_bias_for_mem_enc
        cells, position = (part.flatten(2).permute(2, 0, 1) for part in self._model.memory_encoder(features[-1], drive))
        return Memory(cells, position, self._model.object_pointer_proj(guess.token).view(4, 1, -1))


@cache
def load_sam(device: torch.device) -> Sam:
    return Sam(device)
