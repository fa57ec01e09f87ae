"""The loop that trains either stage, on one CPU, one GPU or many nodes.

Every batch and every random draw follows from the seed, the step and the process's rank. So the weights, the
optimiser and the step are all that a run needs to carry on exactly where it was killed.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import send_to_device
from numpy.random import Generator
from torch import Tensor, nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.utils.data import DataLoader, Dataset
from torch.utils.tensorboard import SummaryWriter

from mvhoi.core.errors import MvhoiError
from mvhoi.core.progress import Progress
from mvhoi.train.config import LoopSettings
from mvhoi.train.hardware import default_workers, training_device, trains_in_bf16
from mvhoi.train.logbook import Logbook
from mvhoi.train.run import Run


@dataclass(frozen=True, eq=False)
class Outcome:
    loss: Tensor
    figures: dict[str, Tensor]  # scalars to plot
    pictures: Callable[[], Tensor] | None = None  # makes a sheet (rows, columns, 3, H, W) in 0..1
    carry: Any = None  # if set, the task wants another update on the same batch, and gets this back


class Task(nn.Module):
    """Its `forward(batch, carry)` gives an Outcome. Whatever requires a gradient is trained."""

    def export(self, trained: Mapping[str, Tensor], folder: Path) -> None:
        """Write the weights in the form that users load, given the trained values by their names in this task."""
        raise NotImplementedError

    def blocks(self) -> list[nn.Module]:
        """The repeated parts, which are compiled and sharded one by one."""
        raise NotImplementedError

    def optimiser(self, trained: list[nn.Parameter], weight_decay: float) -> torch.optim.Optimizer:
        return torch.optim.AdamW(trained, betas=(0.9, 0.95), weight_decay=weight_decay, fused=True)


@dataclass(frozen=True)
class _Batches(Dataset[Any]):
    make: Callable[[Generator], Any]
    seed: int
    rank: int

    def __getitem__(self, step: int) -> Any:
        try:
            return self.make(np.random.default_rng([self.seed, step, self.rank]))
        except MvhoiError as error:  # Raised in a worker, it would come back wrapped in a traceback.
            return error


def _one_thread(_: int) -> None:
    cv2.setNumThreads(0)


def _loader(batches: _Batches, steps: range, workers: int | None, accelerator: Accelerator) -> DataLoader[Any]:
    workers = default_workers(accelerator.device) if workers is None else workers
    return DataLoader(
        batches,
        batch_size=None,
        sampler=steps,
        num_workers=workers,
        pin_memory=accelerator.device.type != "cpu",
        worker_init_fn=_one_thread,
        multiprocessing_context="spawn" if workers else None,
    )


def _rate(settings: LoopSettings, step: int) -> float:
    return settings.learning_rate * min((step + 1) / (settings.warmup + 1), 1) * (1 - step / settings.steps)


class _Trainer:
    def __init__(self, run: Run, make_task: Callable[[torch.device], Task], device: torch.device) -> None:
        self.run, settings = run, run.settings
        self.accelerator = Accelerator(
            cpu=device.type == "cpu",
            mixed_precision="bf16" if trains_in_bf16(settings, device) else "no",
            kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
        )
        torch.manual_seed(settings.seed)
        self.task = make_task(self.accelerator.device)
        for block in self.task.blocks() if settings.compile else ():
            block.compile()
        if sharded := settings.fsdp and self.accelerator.num_processes > 1:
            # Each block moves to the device only as its share, so the whole need never fit there.
            mesh = init_device_mesh(self.accelerator.device.type, (self.accelerator.num_processes,))
            for part in (*self.task.blocks(), self.task):
                fully_shard(part, mesh=mesh)
        else:
            self.task.to(self.accelerator.device)
        self._trained = [parameter for parameter in self.task.parameters() if parameter.requires_grad]
        self.optimiser = self.task.optimiser(self._trained, settings.weight_decay)
        self.model = self.task if sharded else self.accelerator.prepare(self.task)

    def resume(self) -> int:
        """Load the saved state, if there is one, and return the step that comes next."""
        if (state := self.run.load()) is None:
            return 0
        options = StateDictOptions(full_state_dict=True, strict=False)
        saved = {"model_state_dict": state["weights"], "optim_state_dict": state["optimiser"]}
        set_state_dict(self.model, self.optimiser, **saved, options=options)
        return int(state["step"])

    def save(self, step: int) -> None:
        options = StateDictOptions(full_state_dict=True, cpu_offload=True, ignore_frozen_params=True)
        weights, optimiser = get_state_dict(self.model, self.optimiser, options=options)
        if self.accelerator.is_main_process:
            tensors = {name: value for name, value in weights.items() if isinstance(value, Tensor)}
            if not all(value.isfinite().all() for value in tensors.values()):
                raise MvhoiError(f"training diverged before step {step}; try a lower learning_rate")
            self.task.export(tensors, self.run.folder)
            self.run.save({"step": step, "weights": tensors, "optimiser": optimiser})
        self.accelerator.wait_for_everyone()

    def learn(self, batch: Any, step: int) -> list[Outcome]:
        settings, accelerator = self.run.settings, self.accelerator
        torch.manual_seed(np.random.default_rng([settings.seed, step, accelerator.process_index, 1]).integers(2**63))
        for group in self.optimiser.param_groups:
            group["lr"] = _rate(settings, step)
        batch, outcomes = send_to_device(batch, accelerator.device, non_blocking=True), list[Outcome]()
        while not outcomes or outcomes[-1].carry is not None:
            with accelerator.autocast():
                outcomes.append(self.model(batch, outcomes[-1].carry if outcomes else None))
            accelerator.backward(outcomes[-1].loss)
            for parameter in self._trained:  # So that a step never depends on which were used before a resume.
                parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            nn.utils.clip_grad_norm_(self._trained, settings.gradient_limit)
            self.optimiser.step()
            self.optimiser.zero_grad()
        return outcomes


def _plot(curves: SummaryWriter, outcomes: list[Outcome], step: int, with_pictures: bool) -> None:
    figures = defaultdict(list)
    for outcome in outcomes:
        for name, value in {"loss": outcome.loss, **outcome.figures}.items():
            figures[name].append(value.detach().float())
    for name, values in figures.items():
        curves.add_scalar(name, torch.stack(values).mean(), step)
    if with_pictures and (pictures := outcomes[-1].pictures) is not None:
        sheet = pictures().detach().float().clamp(0, 1).permute(2, 0, 3, 1, 4).flatten(3).flatten(1, 2)
        curves.add_image("samples", sheet, step)


def train(
    run: Run, make_task: Callable[[torch.device], Task], make_batch: Callable[[Generator], Any], show: bool
) -> None:
    """Train to the last step, from the start or from the state in the run's folder."""
    run.check()
    settings, device = run.settings, training_device(Progress(show).note)
    trainer = _Trainer(run, make_task, device)
    accelerator, first = trainer.accelerator, trainer.resume()
    show = show and accelerator.is_main_process
    progress, logbook = Progress(show), Logbook(show, "Training", first, settings.steps)
    if device.type == "cuda" and settings.precision == "bf16" and not trains_in_bf16(settings, device):
        progress.note("this GPU is too old for bf16, so training uses fp32")
    if first:
        progress.note(f"{run.folder} has done {first} of {settings.steps} steps")
    accelerator.wait_for_everyone()
    if accelerator.is_main_process:
        run.begin()
    curves = SummaryWriter(run.folder / "curves", purge_step=first + 1) if accelerator.is_main_process else None
    steps, batches = range(first, settings.steps), _Batches(make_batch, settings.seed, accelerator.process_index)
    with progress.bar("Training", len(steps)) as advance:
        for step, batch in zip(steps, _loader(batches, steps, settings.workers, accelerator), strict=True):
            if isinstance(batch, MvhoiError):
                raise batch
            outcomes, saving = trainer.learn(batch, step), (step + 1) % settings.save_every == 0 or step == steps[-1]
            if curves:
                _plot(curves, outcomes, step + 1, with_pictures=saving or step == 0)
                logbook.reached(step + 1, loss=outcomes[-1].loss.item())
            if saving:
                if curves:
                    curves.flush()
                trainer.save(step + 1)
            advance(1)
    if curves:
        curves.close()
    accelerator.end_training()
