"""A run's folder: its settings, and the state from which it resumes."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from mvhoi.core.errors import InputError
from mvhoi.media.files import read_text, remove_abandoned, whole_file
from mvhoi.train.config import FREE_TO_CHANGE, LoopSettings

VERSION = 1
RECORD, STATE = "run.json", "state.pt"


@dataclass(frozen=True)
class Run:
    folder: Path
    stage: str
    settings: LoopSettings

    def recorded(self) -> LoopSettings | None:
        """The settings of the run that the folder holds. Anything but an empty folder or such a run is refused."""
        if not (self.folder / RECORD).exists():
            if self.folder.exists() and (not self.folder.is_dir() or any(self.folder.glob("[!.]*"))):
                raise InputError(f"{self.folder} is neither empty nor a training run; choose another folder")
            return None
        try:
            record = json.loads(read_text(self.folder / RECORD))
            if record["version"] > VERSION:
                raise InputError(f"{self.folder} was saved by a later mvhoi; upgrade to resume it")
            if record["stage"] != self.stage:
                raise InputError(f"{self.folder} holds a run of `train {record['stage']}`")
            return type(self.settings).model_validate(record["settings"])
        except InputError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{self.folder / RECORD} is damaged") from error

    def check(self) -> None:
        """Refuse a folder that holds anything but this same run."""
        if (before := self.recorded()) is None:
            return
        for name, value in self.settings:
            if name not in FREE_TO_CHANGE and value != getattr(before, name):
                held = f"{name} = {getattr(before, name)}"
                raise InputError(f"{self.folder} holds a run with {held}, not {value}; choose another folder")

    def begin(self) -> None:
        remove_abandoned(self.folder)
        record = {"version": VERSION, "stage": self.stage, "settings": self.settings.model_dump(mode="json")}
        with whole_file(self.folder / RECORD, overwrite=True) as partial:
            partial.write_text(json.dumps(record, indent=2), encoding="utf-8")

    def load(self) -> dict[str, Any] | None:
        path = self.folder / STATE
        try:
            return torch.load(path, "cpu", weights_only=True) if path.exists() else None
        except Exception as error:  # Unpickling raises errors of many kinds.
            raise InputError(f"{path} is damaged") from error

    def save(self, state: dict[str, Any]) -> None:
        with whole_file(self.folder / STATE, overwrite=True) as partial, partial.open("wb") as file:
            torch.save(state, file)
