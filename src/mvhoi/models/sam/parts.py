"""SAM 2.1's network as four steps from tensors to tensors, on a small window."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import Sam2VideoConfig, Sam2VideoModel

from mvhoi.core.types import WINDOW
from mvhoi.models.graphs.part import Part
from mvhoi.models.sam.encoder import Encode
from mvhoi.models.sam.recall import DEPTH, GRID, Recall
from mvhoi.models.weights.quiet import NO_FETCHED_CODE, quiet_transformers


class _Step(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model


class Decode(_Step):
    def forward(
        self, fine: Tensor, middle: Tensor, coarse: Tensor, alone: Tensor, points: Tensor, labels: Tensor
    ) -> tuple[Tensor, ...]:
        """Four masks' logits, qualities and pointers, and the object's presence. `alone` is 1 with no memory."""
        model, decoder = self.model, self.model.mask_decoder
        sparse, dense = model.prompt_encoder(points[None, None], labels[None, None], None, None)
        asked = torch.cat([decoder.obj_score_token.weight, decoder.iou_token.weight, decoder.mask_tokens.weight])
        tokens, cells = decoder.transformer(
            point_embeddings=torch.cat([asked[None, None], sparse], 2),
            image_embeddings=coarse + dense + alone * model.no_memory_embedding.view(1, -1, 1, 1),
            image_positional_embeddings=model.get_image_wide_positional_embeddings(),
            attention_similarity=None,
        )
        tokens, cells = tokens[0, 0], cells.transpose(2, 3).reshape(coarse.shape)
        cells = decoder.activation(decoder.upscale_layer_norm(decoder.upscale_conv1(cells) + middle))
        cells = decoder.activation(decoder.upscale_conv2(cells) + fine)[0]
        readers = torch.stack([mlp(tokens[2 + i]) for i, mlp in enumerate(decoder.output_hypernetworks_mlps)])
        logits = (readers @ cells.flatten(1)).reshape(-1, 4 * GRID, 4 * GRID)
        pointers = model.object_pointer_proj(tokens[2:6])
        return logits, decoder.iou_prediction_head(tokens[1]), pointers, decoder.pred_obj_score_head(tokens[0])


class Remember(_Step):
    def forward(self, coarse: Tensor, mask: Tensor) -> tuple[Tensor]:
        """The cells (GRID * GRID, 64) that stand for a (WINDOW, WINDOW) mask in 0..1."""
        config = self.model.config
        drive = mask[None, None] * config.sigmoid_scale_for_mem_enc + config.sigmoid_bias_for_mem_enc
        return (self.model.memory_encoder(coarse, drive)[0][0].flatten(1).T,)


@quiet_transformers()
def windowed_model(folder: Path) -> Any:
    config = Sam2VideoConfig.from_pretrained(folder)
    config.image_size = config.prompt_encoder_config.image_size = WINDOW
    config.vision_config.backbone_feature_sizes = [[WINDOW // stride] * 2 for stride in (4, 8, 16)]
    config.memory_attention_rope_feat_sizes = [GRID, GRID]
    return (
        Sam2VideoModel.from_pretrained(folder, config=config, use_safetensors=True, **NO_FETCHED_CODE)
        .eval()
        .requires_grad_(False)
    )


def sam_parts(folder: Path) -> dict[str, Part]:
    model = windowed_model(folder)
    fine, middle, coarse = (
        torch.zeros(1, size, GRID * zoom, GRID * zoom) for size, zoom in ((32, 4), (64, 2), (256, 1))
    )
    numbers = torch.ones(3, dtype=torch.int64)
    asking, kept = ((torch.zeros(3, depth), numbers, torch.zeros(3)) for depth in (256, DEPTH))
    window, prompt = torch.zeros(WINDOW, WINDOW, 3, dtype=torch.uint8), (torch.ones(1), torch.zeros(3, 2), numbers)
    memories = *kept, numbers, torch.zeros(2, 256), torch.ones(2)
    return {
        "encode": Part(Encode, (model,), (window,), int8=True),
        "decode": Part(Decode, (model,), (fine, middle, coarse, *prompt), growing=2),
        "recall": Part(Recall, (model,), (*asking, *memories), growing=9, int8=True),
        "remember": Part(Remember, (model,), (coarse, torch.zeros(WINDOW, WINDOW)), int8=True),
    }
