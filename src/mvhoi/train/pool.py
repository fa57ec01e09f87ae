"""A store of examples to draw batches from."""

import numpy as np
import torch

from mvhoi.core.types import Array

Batch = dict[str, torch.Tensor]


def stacked(examples: list[dict[str, Array]]) -> Batch:
    return {name: torch.from_numpy(np.stack([one[name] for one in examples])) for name in examples[0]}


class Pool:
    """The latest examples, on the device. A GPU learns from a still far faster than the cores can draw one."""

    def __init__(self, size: int) -> None:
        self._size, self._added, self._kept = size, 0, Batch()

    def add(self, batch: Batch) -> None:
        self._kept = self._kept or {name: new.new_empty(self._size, *new.shape[1:]) for name, new in batch.items()}
        first = next(iter(batch.values()))
        places = (self._added + torch.arange(len(first), device=first.device)) % self._size
        for name, new in batch.items():
            self._kept[name][places] = new
        self._added += len(first)

    def draw(self, count: int) -> Batch:
        """Later ones are likelier, since the early ones have had more turns."""
        ages = torch.rand(count, device=next(iter(self._kept.values())).device) ** 1.5 * min(self._added, self._size)
        places = (self._added - 1 - ages.long()) % self._size
        return {name: kept[places] for name, kept in self._kept.items()}
