"""Where networks' weights come from, and the device that they run on."""

import re
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors.torch import load_file, save
from torch import Tensor, nn

from mvhoi.errors import InputError, MvhoiError

SHIPPED = Path(__file__).parent
MOTION_FILE, MDOP_FILE = "motion.safetensors", "mdop.safetensors"
PICKLED = (".pt", ".pth", ".ckpt", ".bin")
HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:/(.+))?")

Source = str | PathLike[str]  # a path, `owner/name` on the hub, or `owner/name/file`


def hub_folder(name: str, files: tuple[str, ...]) -> Path:
    """The folder that holds these files of a public model. Once they are cached, the network is left alone."""
    paths = [try_to_load_from_cache(name, file) for file in files]
    if not all(isinstance(path, str) for path in paths):
        try:
            paths = [hf_hub_download(name, file) for file in files]
        except Exception as error:  # The hub's client raises its transport's errors as well as its own.
            raise MvhoiError(f"could not download {name} from huggingface.co ({type(error).__name__})") from error
    return Path(str(paths[0])).parents[files[0].count("/")]


def hub_name(source: Source) -> tuple[str, str | None]:
    """The repository and the file that a missing path names. A mistyped path is not sent to the hub."""
    path = Path(source)
    match = HUB_NAME.fullmatch(path.as_posix())
    if not match or Path(path.parts[0]).exists() or (not match[2] and path.suffix in (*PICKLED, ".safetensors")):
        raise InputError(f"{source} does not exist")
    return match[1], match[2]


def find_weights(source: Source, usual: Sequence[str]) -> Path:
    """The file meant by a source. A folder or a repository is searched for the usual names."""
    path = Path(source)
    if path.is_dir():
        if found := [path / name for name in usual if (path / name).is_file()]:
            return found[0]
        raise InputError(f"{path} holds no {' or '.join(usual)}")
    if path.exists():
        return path
    name, file = hub_name(source)
    *earlier, last = sorted([file] if file else usual, key=lambda one: not _is_cached(name, one))
    for file in earlier:
        try:
            return hub_folder(name, (file,)) / file
        except MvhoiError:
            continue
    return hub_folder(name, (last,)) / last


def _is_cached(name: str, file: str) -> bool:
    return isinstance(try_to_load_from_cache(name, file), str)


def read_tensors(path: Path) -> dict[str, Tensor]:
    """A safetensors file, or a PyTorch one that holds no code."""
    try:
        saved: Any = (
            torch.load(path, "cpu", weights_only=True, mmap=True) if path.suffix in PICKLED else load_file(path)
        )
        saved = next((saved[key] for key in ("model", "state_dict") if isinstance(saved.get(key), Mapping)), saved)
    except Exception as error:  # Unpickling raises errors of many kinds.
        raise InputError(f"{path} cannot be read as safetensors, or as PyTorch weights free of code") from error
    return {str(name): value for name, value in saved.items() if isinstance(value, Tensor)}


def within(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}


def load_whole(network: nn.Module, tensors: Mapping[str, Tensor], source: Source) -> None:
    """Load every value of a network, or none."""
    own = network.state_dict()
    wanted, given = ({name: tuple(value.shape) for name, value in each.items()} for each in (own, tensors))
    if wrong := [name for name in sorted(wanted.keys() | given.keys()) if wanted.get(name) != given.get(name)]:
        name, others = wrong[0], f" (and {len(wrong) - 1} more differ)" * (len(wrong) > 1)
        raise InputError(
            f"{source} does not fit {type(network).__name__}: "
            f"{name} is {given.get(name, 'missing')} and should be {wanted.get(name, 'absent')}{others}"
        )
    if broken := [name for name, value in tensors.items() if not value.isfinite().all()]:
        raise InputError(f"{source} is damaged: {broken[0]} is not finite")
    network.load_state_dict({name: tensors[name].to(own[name].dtype, copy=True) for name in own}, assign=True)


def save_halved(tensors: Mapping[str, Tensor], path: Path, metadata: dict[str, str] | None = None) -> None:
    """Write safetensors in float16."""
    halved = {name: value.half() if value.is_floating_point() else value for name, value in tensors.items()}
    path.write_bytes(save({name: value.contiguous().cpu() for name, value in halved.items()}, metadata))


def pick_device(name: str | None) -> torch.device:
    """The named device, or else a CUDA GPU if there is one."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"device {name!r} is not available here") from error
    return device
