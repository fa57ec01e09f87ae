"""Where networks' weights come from."""

import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from mvhoi.core.errors import InputError, MvhoiError
from mvhoi.models.weights.revisions import revision_of

SHIPPED = Path(__file__).parent
MOTION_FILE, MDOP_FILE = "motion.safetensors", "mdop.safetensors"
PERCEPTION_FILE, LANDMARKS_FILE = "perception.safetensors", "landmarks.safetensors"
MATTE_FILE, FORM_FILE = "matte.safetensors", "form.safetensors"
PICKLED = (".pt", ".pth", ".ckpt", ".bin")
HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:/(.+))?")

Source = str | PathLike[str]  # a path, `owner/name` on the hub, or `owner/name/file`


def cached_file(name: str, file: str) -> Path | None:
    path = try_to_load_from_cache(name, file, revision=revision_of(name))
    return Path(path) if isinstance(path, str) else None


def hub_folder(name: str, files: tuple[str, ...]) -> Path:
    """The folder that holds these files of a public model. Once they are cached, the network is left alone."""
    paths = [cached_file(name, file) for file in files]
    if not all(paths):
        try:
            paths = [Path(hf_hub_download(name, file, revision=revision_of(name))) for file in files]
        except Exception as error:  # The hub's client raises its transport's errors as well as its own.
            raise MvhoiError(f"could not download {name} from huggingface.co ({type(error).__name__})") from error
    return Path(str(paths[0])).parents[files[0].count("/")]


def dino_folder() -> Path:
    return hub_folder("facebook/dinov2-small", ("config.json", "model.safetensors"))


def dino_weights() -> Path:
    return dino_folder() / "model.safetensors"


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
    *earlier, last = sorted([file] if file else usual, key=lambda one: not cached_file(name, one))
    for file in earlier:
        try:
            return hub_folder(name, (file,)) / file
        except MvhoiError:
            continue
    return hub_folder(name, (last,)) / last
