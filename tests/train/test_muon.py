import torch
from torch import nn

from mvhoi.train.muon import Muon


def test_hidden_matrices_move_as_in_pytorchs_muon_and_the_rest_as_in_adamw():
    torch.manual_seed(0)
    ours = [nn.Parameter(torch.zeros(shape)) for shape in ((96, 64), (96, 64), (3, 64), (64,))]
    theirs = [nn.Parameter(weight.detach().clone()) for weight in ours]
    optimisers = (
        Muon(ours, 0.1),
        torch.optim.AdamW(theirs[2:], betas=(0.9, 0.95), weight_decay=0.1),
        torch.optim.Muon(theirs[:2], weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(3):
        for first, second in zip(ours, theirs, strict=True):
            first.grad = torch.randn_like(first)
            second.grad = first.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    for first, second in zip(ours, theirs, strict=True):
        assert (first - second).norm() < 0.03 * second.norm()  # PyTorch's works in bfloat16.
