"""The networks that measures are defined on. Each maps uint8 pictures or clips to features."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import transformers
from huggingface_hub import cached_assets_path
from torch import Tensor
from torchmetrics.image.fid import FrechetInceptionDistance

from mvhoi.core.errors import MvhoiError
from mvhoi.core.types import Array
from mvhoi.evaluate.metrics.i3d import I3d
from mvhoi.media.identity import content_digest
from mvhoi.models.vit import IMAGENET_STATISTICS, standardised
from mvhoi.models.weights import dino_folder, hub_folder
from mvhoi.models.weights.quiet import NO_FETCHED_CODE, quiet_transformers
from mvhoi.models.weights.revisions import I3D, INCEPTION
from mvhoi.models.weights.tensors import load_whole, read_tensors

CLIP = "openai/clip-vit-base-patch32"
CLIP_STATISTICS = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
SIDE, CLIP_FRAMES, BATCH = 224, 16, 8

Features = Callable[[Array], Array]


def _batched(network: Callable[[Tensor], Tensor], device: str, batch: int = BATCH) -> Features:
    @torch.inference_mode()
    def features(pictures: Array) -> Array:
        parts = torch.from_numpy(pictures).movedim(-1, 1).split(batch)
        return torch.cat([network(part.to(device)) for part in parts]).double().cpu().numpy()

    return features


def _downloaded(pinned: tuple[str, str]) -> Path:
    url, digest = pinned
    path = cached_assets_path("mvhoi", "metrics") / url.rpartition("/")[2]
    if not path.exists() or content_digest(path) != digest:
        try:
            torch.hub.download_url_to_file(url, str(path), digest, progress=False)
        except OSError as error:
            raise MvhoiError(f"could not download {url}") from error
        except RuntimeError as error:
            raise MvhoiError(f"the download of {url} has the wrong SHA-256") from error
    return path


@quiet_transformers()
def _pretrained(kind: type, folder: Path, device: str) -> torch.nn.Module:
    return kind.from_pretrained(folder, weights_only=True, **NO_FETCHED_CODE).eval().to(device)  # type: ignore[attr-defined]


def dino(device: str) -> Features:
    """Of square pictures (N, S, S, 3), for S a multiple of 14: (N, tokens, D), the whole picture's and each patch's."""
    model = _pretrained(transformers.Dinov2Model, dino_folder(), device)
    return _batched(lambda x: model(standardised(x / 255, *IMAGENET_STATISTICS)).last_hidden_state, device)


def clip(device: str) -> Features:
    """Of pictures (N, 224, 224, 3)."""
    folder = hub_folder(CLIP, ("config.json", "pytorch_model.bin"))
    model = _pretrained(transformers.CLIPVisionModelWithProjection, folder, device)
    return _batched(lambda x: model(standardised(x / 255, *CLIP_STATISTICS)).image_embeds, device)


def inception(device: str) -> Features:
    """Of pictures of any size, resized as TensorFlow 1 did. torchmetrics antialiases, which gives another FID."""
    try:
        from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3
    except ImportError as error:
        raise MvhoiError("it needs torch-fidelity; install mvhoi with `pip install '.[fid]'`") from error
    model = FeatureExtractorInceptionV3("inception-v3-compat", ["2048"], str(_downloaded(INCEPTION))).eval().to(device)
    return _batched(lambda x: model(x)[0], device)


def i3d(device: str) -> Features:
    """Of clips (N, 16, 224, 224, 3)."""
    model, path = I3d(), _downloaded(I3D)
    counters = {name: it for name, it in model.state_dict().items() if name.endswith("num_batches_tracked")}
    load_whole(model, counters | read_tensors(path), path)  # The file is older than those counters.
    model.eval().to(device)
    return _batched(lambda x: model(x / 127.5 - 1), device, batch=1)


def cosines(first: Array, second: Array) -> Array:
    """(N, M) from features (N, D) and (M, D)."""
    first, second = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (first, second))
    return first @ second.T


class _Given(torch.nn.Identity):
    """Stands in torchmetrics for a network whose features are already computed."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.num_features = count


def frechet_distance(real: Array, made: Array) -> float:
    """Between Gaussians fitted to two sets of features (N, D): FID on Inception's, FVD on I3D's."""
    metric = FrechetInceptionDistance(_Given(real.shape[1]))
    for features, is_real in ((real, True), (made, False)):
        metric.update(torch.from_numpy(features), is_real)
    return float(metric.compute())
