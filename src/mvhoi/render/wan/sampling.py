"""From noise, or from a noised video, to a generated one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from diffusers import FlowMatchEulerDiscreteScheduler
from torch import Tensor

Velocity = Callable[[Tensor, Tensor], Tensor]  # of latents at a timestep


def noised(clean: Tensor, noise: Tensor, sigma: Tensor | float) -> Tensor:
    return (1 - sigma) * clean + sigma * noise


@dataclass(frozen=True, eq=False)
class Schedule:
    scheduler: Any  # the model's own
    steps: int
    noise: float  # the first sigma
    distilled: bool  # for a LoRA that was trained to jump to the end from each of a few even steps

    def begin(self, device: torch.device) -> Any:
        """A fresh scheduler, set to take exactly `steps` steps down from `noise`."""
        scheduler = type(self.scheduler).from_config(self.scheduler.config)
        if self.distilled:
            scheduler = FlowMatchEulerDiscreteScheduler(shift=5, stochastic_sampling=True)
        if self.noise == 1 and not self.distilled:
            scheduler.set_timesteps(self.steps, device=device)
        else:
            shift = scheduler.config.get("flow_shift") or scheduler.config["shift"]
            unshifted = self.noise / (shift - (shift - 1) * self.noise)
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
