"""MDOP's weights on disk: our own files, the authors', and DINOv2's or Depth Anything 3's to start training from."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor

from mvhoi.core.errors import InputError
from mvhoi.models.mdop.config import PRESETS, MdopConfig
from mvhoi.models.mdop.heads import AuthorsHead
from mvhoi.models.mdop.model import Mdop
from mvhoi.models.motion.light import MotionEncoder
from mvhoi.models.motion.loading import Encoder, encoder_from, load_encoder
from mvhoi.models.motion.reader import MotionReader
from mvhoi.models.motion.runtime import load_reader
from mvhoi.models.perception.dino import in_our_layout
from mvhoi.models.weights import MDOP_FILE, MOTION_FILE, PICKLED, SHIPPED, Source, find_weights
from mvhoi.models.weights.tensors import load_whole, read_tensors, save_halved, within

VERSION = 1
USUAL_FILES = "model.safetensors", MDOP_FILE
BACKBONE, DISMO = "model.backbone.pretrained.", "model.object_motion_tokenizer.motion_extractor."
DINOV2_KEY = "embeddings.cls_token"
AUTHORS_NAMES = {
    BACKBONE: "backbone.",
    "model.object_motion_tokenizer.decoder.": "adapter.",
    "model.rgb_head.": "head.",
}
UNUSED = re.compile(rf"model\.cam_(enc|dec)\.|_aux\.|{re.escape(DISMO)}")  # Weights that anchors do not need.


@dataclass(frozen=True, eq=False)
class Networks:
    """An MDOP and the encoder whose latents it takes."""

    mdop: Mdop
    encoder: Encoder
    shipped: bool = False

    @property
    def pose_reader(self) -> MotionReader:
        """DisMo gives no rotations, so it leaves the fitting of poses to the shipped encoder."""
        if isinstance(self.encoder, MotionEncoder) and not self.shipped:
            return self.encoder.reader()
        return load_reader(str(self.mdop.backbone.cls_token.device))


def save_mdop(tensors: Mapping[str, Tensor], config: MdopConfig, path: Path) -> None:
    save_halved(tensors, path, {"mvhoi": json.dumps({"kind": "mdop", "version": VERSION, "config": asdict(config)})})


def _own_config(path: Path) -> MdopConfig:
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["mvhoi"])
        if header["version"] > VERSION:
            raise InputError(f"{path} was saved by a later mvhoi (format {header['version']}); upgrade to open it")
        config = MdopConfig(**header["config"])
        return replace(config, taps=tuple(config.taps), head_stages=tuple(config.head_stages))
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not an MDOP checkpoint") from error


def _authors_config(tensors: Mapping[str, Tensor], path: Path) -> MdopConfig:
    width = tensors[f"{BACKBONE}cls_token"].shape[-1]
    for config in PRESETS.values():
        if (config.form, config.width) == ("authors", width):
            return replace(config, coordinates=False)
    raise InputError(f"{path} is {width} wide, which is no size of Depth Anything 3")


def _renamed(name: str) -> str:
    return next((ours + name.removeprefix(its) for its, ours in AUTHORS_NAMES.items() if name.startswith(its)), name)


def _holds_depth(tensors: Mapping[str, Tensor]) -> bool:
    return f"{BACKBONE}cls_token" in tensors and not within(tensors, "model.rgb_head.")


def is_backbone(source: Source) -> bool:
    """Whether it is DINOv2 or Depth Anything 3, which training can start from, and not an MDOP."""
    tensors = read_tensors(find_weights(source, USUAL_FILES))
    return DINOV2_KEY in tensors or _holds_depth(tensors)


def _mdop_from(tensors: Mapping[str, Tensor], path: Path) -> Mdop:
    if _holds_depth(tensors):
        raise InputError(f"{path} is Depth Anything 3, not an MDOP; `mvhoi train mdop` can start from it")
    if f"{BACKBONE}cls_token" in tensors:
        config = _authors_config(tensors, path)
        tensors = {_renamed(name): value for name, value in tensors.items() if not UNUSED.search(name)}
    elif path.suffix in PICKLED:
        raise InputError(f"{path} is not an MDOP checkpoint")
    else:
        config = _own_config(path)
    with torch.device("meta"):
        mdop = Mdop(config)
    load_whole(mdop, tensors, path)
    return mdop.eval().requires_grad_(False)


def load_networks(device: str, mdop: Source | None = None, encoder: Source | None = None) -> Networks:
    """By default the shipped pair. Unless one is named, the encoder is the one saved in or beside the checkpoint."""
    path = find_weights(mdop or SHIPPED, USUAL_FILES)
    tensors = read_tensors(path)
    model = _mdop_from(tensors, path)
    light = model.config.form == "light"
    if encoder is not None:
        motion = load_encoder(device, encoder)
    elif inside := within(tensors, DISMO):
        motion = encoder_from(inside, path)
    elif mdop is not None and not Path(mdop).exists() and light:
        motion = load_encoder(device, Path(*Path(mdop).parts[:2]))
    elif (path.parent / MOTION_FILE).is_file():
        motion = load_encoder(device, path.parent)
    else:
        wanted = f"the {MOTION_FILE} that it was trained with" if light else "CompVis/DisMo (non-commercial)"
        raise InputError(f"{path} comes without its motion encoder; pass {wanted} as --motion-encoder")
    if light != isinstance(motion, MotionEncoder):
        raise InputError(f"{path} takes the latents of {'the light motion encoder' if light else 'DisMo'} only")
    return Networks(model.to(device), motion.to(device), mdop is None and encoder is None)


def _dinov2_backbone(mdop: Mdop, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """It has no camera tokens and no norms on queries and keys, so those stay as they began."""
    theirs = in_our_layout(tensors)
    # Its first position already holds the class token.
    ours = {"pos_embed": theirs.pop("position"), "cls_token": torch.zeros_like(mdop.backbone.cls_token)}
    ours |= {name.replace("patches.", "patch_embed.proj."): value for name, value in theirs.items()}
    return mdop.backbone.state_dict() | ours


def start_from_backbone(mdop: Mdop, source: Source) -> None:
    """Take DINOv2 small, or Depth Anything 3's backbone and, for the authors' head, all but its head's last layer."""
    path = find_weights(source, USUAL_FILES)
    tensors, cells = read_tensors(path), mdop.config.learnt_cells
    backbone = _dinov2_backbone(mdop, tensors) if DINOV2_KEY in tensors else within(tensors, BACKBONE)
    positions = backbone.get("pos_embed", torch.empty(0))
    if positions.ndim == 3 and cells != (theirs := math.isqrt(positions.shape[1] - 1)):
        first, grid = positions.float().tensor_split([1], 1)
        grid = torch.nn.functional.interpolate(grid.mT.unflatten(2, (theirs, -1)), cells, mode="bicubic")
        backbone["pos_embed"] = torch.cat([first, grid.flatten(2).mT], 1)
    taken = {f"backbone.{name}": value for name, value in backbone.items()}
    fresh: tuple[str, ...] = ("adapter.", "head.", "roles")
    if isinstance(mdop.head, AuthorsHead) and DINOV2_KEY not in tensors:
        fresh = ("adapter.", "head.extra.", "head.scratch.output_conv2.2.")
        taken |= {
            f"head.{name}": value for name, value in within(tensors, "model.head.").items() if "_aux." not in name
        }
    load_whole(mdop, taken | {name: it for name, it in mdop.state_dict().items() if name.startswith(fresh)}, path)
