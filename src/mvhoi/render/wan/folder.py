"""Finding a Wan-VACE model in diffusers' layout, and loading its parts."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import diffusers
import torch
import transformers
from diffusers.pipelines.wan.pipeline_wan_vace import prompt_clean
from huggingface_hub import cached_assets_path, snapshot_download, try_to_load_from_cache
from safetensors.torch import save
from torch import Tensor

from mvhoi.errors import InputError, MvhoiError
from mvhoi.media.files import read_text, whole_file
from mvhoi.render.wan.conditions import Codec
from mvhoi.render.wan.options import HABITS_FILE, Habits
from mvhoi.weights import Source, hub_name
from mvhoi.weights.tensors import read_tensors

INDEX = "model_index.json"
EXPERTS = "transformer", "transformer_2"  # Wan 2.2 has the second for low noise.
WEIGHED = "vae", "text_encoder", *EXPERTS


def precision(device: torch.device) -> torch.dtype:
    return torch.bfloat16 if device.type == "cuda" else torch.float32  # Some CPUs crawl on bfloat16.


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
        if not any((path / part).glob("*.safetensors" if part in WEIGHED else "*.json")):
            return f"{part}/*.safetensors" if part in WEIGHED else part
        if missing := [name for name in shards if not (path / part / name).is_file()]:
            return f"{part}/{missing[0]}"
    return None


def _downloaded(source: Source, parts: tuple[str, ...] | None) -> Path:
    name, file = hub_name(source)
    if file:
        raise InputError(f"{source} does not exist")
    if isinstance(cached := try_to_load_from_cache(name, INDEX), str) and not _lacking(Path(cached).parent, parts):
        return Path(cached).parent
    patterns = [f"{part}/*" for part in parts] if parts else ["*.safetensors", "*.model"]
    try:
        return Path(snapshot_download(name, allow_patterns=["*.json", *patterns]))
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
        for library in (diffusers.utils.logging, transformers.logging):
            library.set_verbosity_error()
            library.disable_progress_bar()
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
    def habits(self) -> Habits:
        file = self.path / HABITS_FILE
        return Habits.loads(read_text(file), file) if file.exists() else Habits()

    @property
    def is_large(self) -> bool:
        """Whether it is of the size that was trained on 720p."""
        return bool(self.config["num_attention_heads"] * self.config["attention_head_dim"] > 4000)

    @property
    def usual_size(self) -> int:
        return 512 if self.is_large else 384

    def weights_bytes(self, part: str) -> int:
        return sum(file.stat().st_size for file in (self.path / part).glob("*.safetensors"))

    def vae_fingerprint(self) -> str:
        """Latents that were made with one VAE mean nothing to a model with another."""
        digest = hashlib.sha256()
        for path in sorted((self.path / "vae").glob("*.safetensors")):
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest()

    def _whole(self, kind: Any, part: str, **options: Any) -> Any:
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
        return Codec(self._whole(diffusers.AutoencoderKLWan, "vae", torch_dtype=precision(device)).to(device))

    def transformer(self, part: str, dtype: torch.dtype) -> Any:
        return self._whole(diffusers.WanVACETransformer3DModel, part, torch_dtype=dtype)

    def scheduler(self) -> Any:
        name = self.index["scheduler"][1]
        if name not in ("UniPCMultistepScheduler", "FlowMatchEulerDiscreteScheduler"):
            raise InputError(f"{self.path} uses {name}; mvhoi runs UniPC and flow-matching Euler")
        return getattr(diffusers, name).from_pretrained(self.path / "scheduler")

    def text_states(self, texts: list[str], tokens: int, device: torch.device) -> Tensor:
        """(len(texts), tokens, width). The public encoder takes a while to load, so its answers are kept."""
        files = sorted(file for part in ("text_encoder", "tokenizer") for file in (self.path / part).iterdir())
        facts = texts, tokens, [(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        path = cached_assets_path("mvhoi", "prompts") / hashlib.sha256(repr(facts).encode()).hexdigest()[:32]
        with suppress(InputError, KeyError):
            return read_tensors(path)["states"].to(device)
        states = self._encoded(texts, tokens, device)
        with whole_file(path, overwrite=True) as partial:
            partial.write_bytes(save({"states": states.cpu().contiguous()}))
        return states

    @torch.no_grad()
    def _encoded(self, texts: list[str], tokens: int, device: torch.device) -> Tensor:
        fits = device.type == "cuda" and torch.cuda.mem_get_info(device)[0] > 1.2 * self.weights_bytes("text_encoder")
        # In float32 the public encoder would take 23 GB.
        dtype = torch.bfloat16 if self.weights_bytes("text_encoder") > 2**30 else torch.float32
        encoder = self._whole(transformers.UMT5EncoderModel, "text_encoder", dtype=dtype).to(device if fits else "cpu")
        tokenizer = transformers.AutoTokenizer.from_pretrained(self.path / "tokenizer")
        cleaned = list(map(prompt_clean, texts))
        words = tokenizer(cleaned, padding=True, max_length=tokens, truncation=True, return_tensors="pt").to(
            encoder.device
        )
        states = encoder(words.input_ids, words.attention_mask).last_hidden_state * words.attention_mask[..., None]
        return torch.nn.functional.pad(states, (0, 0, 0, tokens - states.shape[1])).to(device, torch.float32)
