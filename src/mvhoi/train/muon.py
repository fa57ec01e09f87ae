"""Muon: Nesterov momentum, orthogonalised, for a network's hidden matrices, and AdamW for the rest."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

LEAST_HIDDEN = 64  # Rows and columns. A narrower matrix is an embedding or a head.
MOMENTUM = 0.95
NEWTON_SCHULZ, ITERATIONS = (3.4445, -4.775, 2.0315), 5
ADAM_RMS = 0.2  # That of a usual AdamW update, which ours are scaled to, so that one learning rate serves both.


def orthogonalised(matrices: Tensor) -> Tensor:
    """(N, rows, columns) with all singular values brought near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    x, (a, b, c) = x.bfloat16() if x.is_cuda else x, NEWTON_SCHULZ
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.float()


class Muon(torch.optim.AdamW):
    """Matrices of one shape are stacked, as PyTorch's own Muon, which takes no convolutions, would launch far more."""

    def __init__(self, trained: list[nn.Parameter], weight_decay: float) -> None:
        super().__init__(trained, betas=(0.9, 0.95), weight_decay=weight_decay, fused=True)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,), stacks = self.param_groups, defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None and weight.ndim > 1 and min(weight.shape[:2]) >= LEAST_HIDDEN:
                if not self.state[weight]:
                    self.state[weight].update(step=torch.zeros(()), exp_avg=torch.zeros_like(weight))
                stacks[weight.shape].append(weight)
        for weights in stacks.values():
            gradients, momenta = [it.grad for it in weights], [self.state[it]["exp_avg"] for it in weights]
            torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
            torch._foreach_lerp_(gradients, momenta, MOMENTUM)
            updates = orthogonalised(torch.stack(gradients).flatten(2)).contiguous()
            rate = group["lr"] * ADAM_RMS * max(updates.shape[1:]) ** 0.5
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(weights, updates.view(-1, *weights[0].shape).unbind(), alpha=-rate)
            for weight in weights:
                weight.grad = None  # So AdamW passes over it.
        return super().step(closure)
