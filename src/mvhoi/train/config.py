"""Training settings: a TOML file or a shipped one, checked by type."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from mvhoi.core.errors import InputError
from mvhoi.media.files import read_text

SHIPPED_CONFIGS = Path(__file__).with_name("configs")


class LoopSettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    steps: int = Field(ge=1)  # batches that each process draws
    batch: int = Field(ge=1)  # samples for each process
    learning_rate: float = Field(gt=0)  # it falls evenly to zero after the warm-up
    warmup: int = Field(0, ge=0)
    weight_decay: float = Field(0.01, ge=0)
    gradient_limit: float = Field(1.0, gt=0)
    seed: int = Field(0, ge=0)
    precision: Literal["bf16", "fp32"] = "bf16"  # on a GPU; a CPU always uses fp32
    # These may change when a run is resumed.
    workers: int | None = Field(None, ge=0)  # processes that make batches; by default none on a CPU
    save_every: int = Field(200, ge=1)
    compile: bool = False
    fsdp: bool = False  # shard the weights over the processes, instead of giving each a copy


FREE_TO_CHANGE = {"workers", "save_every", "compile", "fsdp"}
Settings = TypeVar("Settings", bound=LoopSettings)


def parsed_setting(text: str) -> tuple[str, Any]:
    """`key=value`, where the value is TOML or else plain text."""
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, not {text!r}")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), value


def _read(stage: str, config: str) -> dict[str, Any]:
    shipped = {path.stem.removeprefix(f"{stage}-"): path for path in sorted(SHIPPED_CONFIGS.glob(f"{stage}-*.toml"))}
    if config not in shipped and not Path(config).is_file():
        raise InputError(f"{config} is neither a file nor one of the configs {', '.join(shipped)}")
    try:
        values = _normalised(tomllib.loads(read_text(shipped.get(config, Path(config)))))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{config} is not TOML: {error}") from error
    if (base := values.pop("base", None)) is None:
        return values
    if str(base) not in shipped:
        raise InputError(f"base in {config} must be one of {', '.join(shipped)}")
    return _read(stage, base) | values


def _normalised(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key.casefold().replace("-", "_"): value for key, value in values.items()}


def read_settings(kind: type[Settings], stage: str, config: str, changes: Mapping[str, Any]) -> Settings:
    try:
        return kind.model_validate(_read(stage, config) | _normalised(changes))
    except ValidationError as error:
        first = error.errors()[0]
        cause = "there is no such setting" if first["type"] == "extra_forbidden" else first["msg"]
        where = ".".join(map(str, first["loc"])) or config
        raise InputError(f"{where}: {cause.removeprefix('Value error, ')}") from error
