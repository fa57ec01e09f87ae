"""Finding a Wan-VACE model in diffusers' layout, and loading its parts."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import diffusers
import torch
import transformers
from diffusers.pipelines.wan.pipeline_wan_vace import prompt_clean
from huggingface_hub import cached_assets_path, snapshot_download
from safetensors.torch import save
from torch import Tensor

from mvhoi.core.errors import InputError, MvhoiError
from mvhoi.media.files import read_text, whole_file
from mvhoi.media.identity import cache_key, weights_digest
from mvhoi.models.weights import Source, cached_file, hub_name
from mvhoi.models.weights.quiet import NO_FETCHED_CODE, quiet_transformers
from mvhoi.models.weights.revisions import revision_of
from mvhoi.models.weights.tensors import read_tensors
from mvhoi.render.wan.conditions import Codec
from mvhoi.render.wan.memory import free_memory
from mvhoi.render.wan.options import DEFAULTS_FILE, ModelDefaults

INDEX = "model_index.json"
EXPERTS = "transformer", "transformer_2"  # Wan 2.2 has the second for low noise.
PARTS_WITH_WEIGHTS = "vae", "text_encoder", *EXPERTS
LOADED_SUFFIXES = ".safetensors", ".json", ".model"
LARGE_WIDTH = 4000  # Channels, between the 1.3B model's 1,536 and the 14B's 5,120.
HEADROOM = 1.2  # Times its weights, the GPU memory that the text encoder needs with its activations.


@contextmanager
def _quiet() -> Iterator[None]:
    """Both libraries' logging is off while a part loads, and is then put back as the host had it."""
    logging = diffusers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with quiet_transformers():
            yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(read_text(path)))
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged") from error


def _lacking(path: Path, parts: tuple[str, ...] | None) -> str | None:
    """The first thing that these parts, or all, need and that is not there."""
    if not (path / INDEX).is_file():
        return INDEX
    named = [part for part, kind in _json(path / INDEX).items() if isinstance(kind, list) and kind[0]]
    for part in parts or named:
        shards = [name for index in (path / part).glob("*.index.json") for name in _json(index)["weight_map"].values()]
        if not any((path / part).glob("*.safetensors" if part in PARTS_WITH_WEIGHTS else "*.json")):
            return f"{part}/*.safetensors" if part in PARTS_WITH_WEIGHTS else part
        if missing := [name for name in shards if not (path / part / name).is_file()]:
            return f"{part}/{missing[0]}"
    return None


def _downloaded(source: Source, parts: tuple[str, ...] | None) -> Path:
    name, file = hub_name(source)
    if file:
        raise InputError(f"{source} does not exist")
    if (cached := cached_file(name, INDEX)) and not _lacking(cached.parent, parts):
        return cached.parent
    patterns = [f"{part}/*" for part in parts] if parts else ["*.safetensors", "*.model"]
    try:
        return Path(snapshot_download(name, revision=revision_of(name), allow_patterns=["*.json", *patterns]))
    except Exception as error:  # The hub's client raises its transport's errors as well as its own.
        raise MvhoiError(f"could not download {name} from huggingface.co ({type(error).__name__})") from error


@dataclass(frozen=True)
class Folder:
    path: Path

    @classmethod
    def find(cls, source: Source, parts: tuple[str, ...] | None = None) -> Self:
        """A folder, or a hub repository, of which only the given parts are fetched."""
        path = Path(source) if Path(source).exists() else _downloaded(source, parts)
        if lacking := _lacking(path, parts):
            raise InputError(f"{source} is not a whole Wan-VACE model in diffusers' layout: it has no {lacking}")
        folder = cls(path)
        if not folder.experts or folder.index[folder.experts[0]][1] != "WanVACETransformer3DModel":
            raise InputError(f"{source} is not a Wan-VACE model")
        return folder

    @property
    def index(self) -> dict[str, Any]:
        return _json(self.path / INDEX)

    @property
    def experts(self) -> list[str]:
        return [part for part in EXPERTS if (self.index.get(part) or [None])[0]]

    @property
    def config(self) -> dict[str, Any]:
        return _json(self.path / self.experts[0] / "config.json")

    @property
    def defaults(self) -> ModelDefaults:
        file = self.path / DEFAULTS_FILE
        return ModelDefaults.loads(read_text(file), file) if file.exists() else ModelDefaults()

    @property
    def is_large(self) -> bool:
        """Whether it is of the size that was trained on 720p."""
        return bool(self.config["num_attention_heads"] * self.config["attention_head_dim"] > LARGE_WIDTH)

    @property
    def usual_size(self) -> int:
        return 512 if self.is_large else 384

    def weights_bytes(self, part: str) -> int:
        return sum(file.stat().st_size for file in (self.path / part).glob("*.safetensors"))

    def fingerprint(self, *parts: str) -> str:
        """Of the content of these parts: weights, configs and vocabularies."""
        files = sorted(
            file for part in parts for file in (self.path / part).glob("[!.]*") if file.suffix in LOADED_SUFFIXES
        )
        return cache_key([], [(file.relative_to(self.path).as_posix(), weights_digest(file)) for file in files])

    def vae_fingerprint(self) -> str:
        """Latents that were made with one VAE mean nothing to a model with another."""
        shards, digest = sorted((self.path / "vae").glob("*.safetensors")), hashlib.sha256()
        if len(shards) == 1:
            return weights_digest(shards[0])
        for path in shards:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest()

    @_quiet()
    def _load_strictly(self, kind: Any, part: str, **options: Any) -> Any:
        """The libraries would fill in missing weights with random ones."""
        try:
            network, report = kind.from_pretrained(
                self.path / part, use_safetensors=True, output_loading_info=True, **options
            )
        except Exception as error:  # Damage shows as errors of many kinds.
            raise InputError(f"{self.path / part} cannot be loaded: {str(error).strip().splitlines()[0]}") from error
        if missing := sorted(report["missing_keys"]):
            raise InputError(f"{self.path / part} lacks the weights {missing[0]}")
        return network.eval().requires_grad_(False)

    def codec(self, device: torch.device) -> Codec:
        """In float32 on every device, as Wan runs it."""
        return Codec(self._load_strictly(diffusers.AutoencoderKLWan, "vae", torch_dtype=torch.float32).to(device))

    def transformer(self, part: str, dtype: torch.dtype) -> Any:
        return self._load_strictly(diffusers.WanVACETransformer3DModel, part, torch_dtype=dtype)

    @_quiet()
    def scheduler(self) -> Any:
        name = self.index["scheduler"][1]
        if name not in ("UniPCMultistepScheduler", "FlowMatchEulerDiscreteScheduler"):
            raise InputError(f"{self.path} uses {name}; mvhoi runs UniPC and flow-matching Euler")
        return getattr(diffusers, name).from_pretrained(self.path / "scheduler")

    def text_states(self, texts: list[str], tokens: int, device: torch.device) -> Tensor:
        """(len(texts), tokens, width). The public encoder takes a while to load, so its outputs are cached."""
        key = cache_key([], self.fingerprint("text_encoder", "tokenizer"), texts, tokens)
        try:
            path = cached_assets_path("mvhoi", "prompts") / key
        except (OSError, ValueError):  # The cache cannot be written.
            return self._encoded(texts, tokens, device)
        with suppress(InputError, KeyError):
            return read_tensors(path)["states"].to(device)
        states = self._encoded(texts, tokens, device)
        with suppress(InputError, OSError), whole_file(path, overwrite=True) as partial:
            partial.write_bytes(save({"states": states.cpu().contiguous()}))
        return states

    @_quiet()
    @torch.no_grad()
    def _encoded(self, texts: list[str], tokens: int, device: torch.device) -> Tensor:
        size = self.weights_bytes("text_encoder")
        fits = device.type == "cuda" and free_memory(device) > HEADROOM * size
        dtype = torch.bfloat16 if size > 2**30 else torch.float32  # In float32 the public encoder would take 23 GB.
        encoder = self._load_strictly(transformers.UMT5EncoderModel, "text_encoder", dtype=dtype, **NO_FETCHED_CODE)
        encoder = encoder.to(device if fits else "cpu")
        tokenizer = transformers.AutoTokenizer.from_pretrained(self.path / "tokenizer")
        cleaned = list(map(prompt_clean, texts))
        words = tokenizer(cleaned, padding=True, max_length=tokens, truncation=True, return_tensors="pt").to(
            encoder.device
        )
        states = encoder(words.input_ids, words.attention_mask).last_hidden_state * words.attention_mask[..., None]
        return torch.nn.functional.pad(states, (0, 0, 0, tokens - states.shape[1])).to(device, torch.float32)
