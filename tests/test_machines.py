"""Machines that are not as they should be, and programs that import mvhoi."""

import logging
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from numba.core import caching

import mvhoi
from mvhoi.core import devices
from mvhoi.core.kernels import kernel
from mvhoi.models.graphs import sources, store
from mvhoi.models.graphs.part import Part
from mvhoi.models.landmarks import LANDMARKS, SIDE

HOST = """
import ctypes, logging, os, sys, tempfile
import cv2, torch, transformers
class Libc(ctypes.CDLL):
    def mallopt(self, *_): sys.exit("malloc was changed")
ctypes.CDLL = Libc
def state():
    hub = transformers.logging
    own = {name: value for name, value in os.environ.items() if not name.startswith(("TORCH", "KMP"))}
    root = logging.root
    return own, root.handlers[:], root.manager.disable, hub.get_verbosity(), hub.is_progress_bar_enabled()
before = state()
import mvhoi
from mvhoi.models.graphs.part import Part
from mvhoi.models.sam import sam_folder
from mvhoi.models.sam.parts import windowed_model
mvhoi.swap, windowed_model(sam_folder())
Part(torch.nn.Sequential, (torch.nn.Linear(4, 4),), (torch.ones(1, 4),)).traced()
assert state() == before
"""


def joints(device):
    return LANDMARKS.load(device)[0](np.full((SIDE, SIDE, 3), 99, np.uint8))[0]


def test_the_library_leaves_its_hosts_malloc_environment_and_logging_alone():
    done = subprocess.run([sys.executable, "-c", HOST], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_onnx_runtime_keeps_no_telemetry(tmp_path):
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path), "ORT_DISABLE_TELEMETRY": "0"}
    subprocess.run([sys.executable, "-c", "import mvhoi.models.graphs"], env=os.environ | home, check=True)
    assert not any(tmp_path.iterdir())


def test_a_gpu_that_cannot_run_a_kernel_is_passed_over_unless_it_was_asked_for(monkeypatch):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging, ...")

    monkeypatch.setattr(devices, "_has_cuda_driver", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    notes = []
    assert devices.pick_device(None, notes.append) == "cpu"
    assert notes == ["the GPU cannot be used (CUDA error: no kernel image is available), so the CPU is used instead"]
    with pytest.raises(mvhoi.InputError, match="not available here: CUDA error"):
        devices.pick_device("cuda")


def test_a_gpu_without_its_extra_is_passed_over_unless_it_was_asked_for(monkeypatch):
    monkeypatch.setattr(devices, "_has_cuda_driver", lambda: True)
    monkeypatch.setitem(sys.modules, "torch", None)
    notes = []
    assert devices.pick_device(None, notes.append) == "cpu"
    assert notes == ["the CPU is used; to use the GPU, install mvhoi with `pip install '.[gpu]'`"]
    with pytest.raises(mvhoi.InputError, match=r"'cuda' needs torch; .*\[gpu\]"):
        devices.pick_device("cuda")


@pytest.mark.parametrize("on_gpu", [lambda *_: 1 / 0, lambda *_: lambda _: 1 / 0, lambda *_: lambda x: [x * np.nan]])
def test_a_network_that_fails_on_the_gpu_moves_to_the_cpu(monkeypatch, caplog, on_gpu):
    monkeypatch.setattr(Part, "on", on_gpu)
    with caplog.at_level(logging.WARNING, "mvhoi"):
        assert np.array_equal(joints("cuda"), joints("cpu"))
    assert "the CPU is used instead" in caplog.text


def test_networks_and_kernels_run_where_nothing_can_be_cached(monkeypatch):
    def read_only(*_):
        raise PermissionError

    usual = joints("cpu")
    monkeypatch.setattr(store, "cached_assets_path", read_only)
    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", read_only)
    assert np.array_equal(joints("cpu"), usual)
    assert kernel()(lambda x: x + 1)(1) == 2


def test_a_graph_that_is_traced_on_first_use_is_known_by_all_the_code_behind_it():
    behind = sources.code_behind(sources.PACKAGE / "models/mdop/stepping.py")
    assert {"vit.py", "types.py", "backbone.py", "part.py"} <= {it.name for it in behind}
