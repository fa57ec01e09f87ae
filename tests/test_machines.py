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
from mvhoi.models import graphs
from mvhoi.models.graphs import sources
from mvhoi.models.graphs.part import Part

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
mvhoi.swap, windowed_model(sam_folder()), Part(torch.nn.Linear(4, 4), (torch.ones(1, 4),), int8=True).translated()
assert state() == before
"""


class Doubling(torch.nn.Module):
    def forward(self, x):
        return (2 * x,)


def doubling(device):
    (graph,) = graphs.load_graphs(["double"], lambda: {"double": Part(Doubling(), (torch.ones(2),))}, (), device)
    return graph(np.ones(2, np.float32))[0].tolist()


def test_the_library_leaves_its_hosts_malloc_environment_and_logging_alone():
    done = subprocess.run([sys.executable, "-c", HOST], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_onnx_runtime_keeps_no_telemetry(tmp_path):
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path), "ORT_DISABLE_TELEMETRY": "0"}
    subprocess.run([sys.executable, "-c", "import mvhoi.models.graphs"], env=os.environ | home, check=True)
    assert not any(tmp_path.iterdir())


def test_a_gpu_that_cannot_run_a_kernel_is_passed_over_unless_it_was_asked_for(job, monkeypatch):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging, ...")

    monkeypatch.setattr(devices, "find_library", lambda _: "libcuda.so")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    notes = []
    assert devices.pick_device(None, notes.append) == "cpu"
    assert notes == ["the GPU cannot be used (CUDA error: no kernel image is available), so the CPU is used instead"]
    with pytest.raises(mvhoi.InputError, match="not available here: CUDA error"):
        devices.pick_device("cuda")


@pytest.mark.parametrize("on_gpu", [lambda *_: 1 / 0, lambda *_: lambda _: 1 / 0, lambda *_: lambda x: [x * np.nan]])
def test_a_network_that_fails_on_the_gpu_moves_to_the_cpu(tmp_path, monkeypatch, caplog, on_gpu):
    monkeypatch.setattr(graphs, "cached_assets_path", lambda *_: tmp_path)
    monkeypatch.setattr(Part, "on", on_gpu)
    with caplog.at_level(logging.WARNING, "mvhoi"):
        assert doubling("cuda") == [2, 2]
    assert "the CPU is used instead" in caplog.text


def test_networks_and_kernels_run_where_nothing_can_be_cached(tmp_path, monkeypatch):
    def read_only(*_):
        raise PermissionError

    monkeypatch.setattr(graphs, "cached_assets_path", read_only)
    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", read_only)
    assert doubling("cpu") == [2, 2]
    assert kernel()(lambda x: x + 1)(1) == 2


def test_a_graph_is_known_by_all_the_code_and_libraries_behind_it(monkeypatch):
    entry = [sources.PACKAGE / "models/sam/parts.py"]
    assert {"vit.py", "types.py", "encoder.py", "recall.py", "part.py"} <= {
        it.name for it in sources.code_behind(entry)
    }
    before, version = graphs.graph_key(entry), graphs.version
    monkeypatch.setattr(graphs, "version", lambda name: "99" if name == "transformers" else version(name))
    assert graphs.graph_key(entry) != before
