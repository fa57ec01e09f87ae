"""From noise, or from a noised video, to a generated one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from diffusers import FlowMatchEulerDiscreteScheduler
from torch import Tensor

Velocity = Callable[[Tensor, Tensor], Tensor]  # of latents at a timestep
VACE_SHIFT = 16.0  # Wan's own for VACE. The public folders' schedulers hold text-to-video's, which is 3.
DISTILLED_SHIFT = 5.0  # What the few-step LoRAs were trained at.


def noised(clean: Tensor, noise: Tensor, sigma: Tensor | float) -> Tensor:
    return (1 - sigma) * clean + sigma * noise


def shift_of(scheduler: Any) -> float:
    return float(scheduler.config[_shift_key(scheduler)])


def _shift_key(scheduler: Any) -> str:
    return "shift" if isinstance(scheduler, FlowMatchEulerDiscreteScheduler) else "flow_shift"


@dataclass(frozen=True, eq=False)
class Schedule:
    scheduler: Any  # the model's own
    steps: int
    noise: float  # the first sigma
    shift: float  # s, which moves each even sigma to s * sigma / (1 + (s - 1) * sigma)
    distilled: bool  # for a LoRA that was trained to jump to the end from each of a few even steps

    def begin(self, device: torch.device) -> Any:
        """A fresh scheduler, set to take exactly `steps` steps down from `noise`."""
        scheduler = type(self.scheduler).from_config(self.scheduler.config, **{_shift_key(self.scheduler): self.shift})
        if self.distilled:
            scheduler = FlowMatchEulerDiscreteScheduler(shift=self.shift, stochastic_sampling=True)
        if self.noise == 1 and not self.distilled:
            scheduler.set_timesteps(self.steps, device=device)
        else:
            unshifted = self.noise / (self.shift - (self.shift - 1) * self.noise)
            scheduler.set_timesteps(sigmas=np.linspace(unshifted, 0, self.steps + 1)[:-1], device=device)
        scheduler.set_begin_index(0)
        return scheduler

    def run(self, velocity: Velocity, start: Tensor, seed: int, advance: Callable[[float], None]) -> Tensor:
        """`start` is the clean latents to begin near; from noise alone, only their shape counts."""
        generator, scheduler = torch.Generator().manual_seed(seed), self.begin(start.device)
        latents = noised(start, torch.randn(start.shape, generator=generator).to(start), self.noise)
        seeded = {"generator": generator} if isinstance(scheduler, FlowMatchEulerDiscreteScheduler) else {}
        for timestep in scheduler.timesteps:
            latents = scheduler.step(velocity(latents, timestep), timestep, latents, **seeded).prev_sample
            advance(1 / self.steps)
        return latents
