"""A stand-in for a CUDA GPU. The CPU does the sums, but tensors say where they are, and may not mix."""

import threading

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU = torch.device("cuda:0")
FIELDS = {"device": GPU, "is_cuda": True, "is_cpu": False}
CROSSING = {"copy_", "type_as", "to", "expand_as", "view_as", "__set__", "_has_compatible_shallow_copy_type"}


def _on_gpu(value):
    return getattr(value, "_on_gpu", False)


def _is_device(value):
    return isinstance(value, torch.device) or (isinstance(value, str) and value.startswith(("cuda", "cpu")))


class PretendGpu(TorchFunctionMode):
    steps = 0  # Calls that ran there.

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        if name == "__get__" and function.__self__.__name__ in FIELDS and _on_gpu(args[0]):
            return FIELDS[function.__self__.__name__]
        if name in ("device", "_parse_to"):
            return function(*args, **kwargs)
        tensors = [one for one in tree_leaves((args, kwargs)) if isinstance(one, Tensor)]
        there = any(map(_on_gpu, tensors))
        if there and name in ("numpy", "__array__"):
            raise TypeError("a tensor on the GPU must be copied to the CPU first")
        if name in ("__getitem__", "__setitem__"):  # Indices may stay on the CPU.
            checked = [args[0], *filter(_on_gpu, tensors)]
        else:
            checked = [] if name in CROSSING else tensors
        if there and any(one.ndim and not _on_gpu(one) for one in checked):
            raise RuntimeError(f"{name} was given tensors on both the CPU and the GPU")
        if name == "__set__" and function.__self__.__name__ == "data":
            args[0]._on_gpu = _on_gpu(args[1])
        wanted = kwargs.get("device") or ("cpu" if name == "cpu" else None)
        if name in ("to", "type_as") and len(args) > 1:
            if _is_device(args[1]):
                wanted, args = args[1], (args[0], "cpu", *args[2:])
            elif isinstance(args[1], Tensor):
                wanted = GPU if _on_gpu(args[1]) else "cpu"
        if kwargs.get("device") is not None and torch.device(kwargs["device"]).type == "cuda":
            kwargs["device"] = "cpu"
        there = there if wanted is None else torch.device(wanted).type == "cuda"
        result = function(*args, **kwargs)
        if wanted is not None and any(result is one and _on_gpu(one) != there for one in tensors):
            result = result.clone()
        for one in tree_leaves(result):
            if isinstance(one, Tensor) and not any(one is given for given in tensors):
                one._on_gpu = there
        PretendGpu.steps += there
        return result


def pretend(monkeypatch):
    """The mode to enter. Threads that start meanwhile enter their own."""
    run = threading.Thread.run

    def within(thread):
        with PretendGpu():
            run(thread)

    monkeypatch.setattr(threading.Thread, "run", within)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (2**36, 2**36))
    monkeypatch.setattr(torch.cuda, "get_per_process_memory_fraction", lambda _: 1.0)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))
    monkeypatch.setattr(PretendGpu, "steps", 0)
    return PretendGpu()
