"""Where networks' weights come from, and the device that they run on."""

from pathlib import Path

import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors import SafetensorError
from safetensors.torch import load_file

from mvhoi.errors import InputError, MvhoiError

MOTION_ENCODER = Path(__file__).with_name("motion.safetensors")


def hub_folder(name: str, files: tuple[str, ...]) -> Path:
    """The folder that holds these files of a public model. Once they are cached, the network is left alone."""
    paths = [try_to_load_from_cache(name, file) for file in files]
    if not all(isinstance(path, str) for path in paths):
        try:
            paths = [hf_hub_download(name, file) for file in files]
        except Exception as error:  # The hub's client raises its transport's errors as well as its own.
            raise MvhoiError(f"could not download {name} from huggingface.co ({type(error).__name__})") from error
    return Path(str(paths[0])).parent


def load_into(network: torch.nn.Module, path: Path) -> None:
    """Load a safetensors file whole, or not at all."""
    try:
        tensors = load_file(path)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path} cannot be read as safetensors weights") from error
    wanted = {name: tuple(tensor.shape) for name, tensor in network.state_dict().items()}
    given = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
    for name in sorted(wanted.keys() | given.keys()):
        if wanted.get(name) != given.get(name):
            raise InputError(
                f"{path} does not fit {type(network).__name__}: "
                f"{name} is {given.get(name, 'missing')} and should be {wanted.get(name, 'absent')}"
            )
    network.load_state_dict(tensors)


def pick_device(name: str | None) -> torch.device:
    """The named device, or else a CUDA GPU if there is one."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"device {name!r} is not available here") from error
    return device
