"""From a PyTorch definition and a file of weights to a graph in the cache, on a network of two layers."""

import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import onnx
import pytest
import torch
from export_graphs import weightless
from huggingface_hub import cached_assets_path
from onnxruntime.quantization import quantize_dynamic
from safetensors.torch import load_file, save_file
from torch import nn

from mvhoi.core.errors import InputError
from mvhoi.models.graphs import Network, store
from mvhoi.models.graphs.part import Part
from mvhoi.models.graphs.runtime import session
from mvhoi.models.graphs.store import stored_graph
from mvhoi.models.sam.encoder import Linear

ROWS = np.random.default_rng(0).normal(size=(5, 8)).astype(np.float32)


class Merged(nn.Module):
    def __init__(self, weights):
        super().__init__()
        self.first = Linear(weights["second"] @ weights["first"], 2 * weights["bias"])
        self.last = Linear(weights["second"])

    def forward(self, rows):
        return (self.last(self.first(rows).relu()[None]),)


def part_from(file, int8=False):
    return Part(Merged, (load_file(file),), (torch.zeros(2, 8),), growing=1, int8=int8)


def write_weights(file, seed=0, width=8):
    torch.manual_seed(seed)
    save_file({"first": torch.randn(8, width), "second": torch.randn(8, 8), "bias": torch.randn(8)}, file)


def traced_from(file, int8=False):
    ((_, model),) = weightless(Network(["toy"], lambda: [file], lambda it: {"toy": part_from(it, int8)}))
    return model.SerializeToString()


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "cached_assets_path", partial(cached_assets_path, assets_dir=tmp_path / "cache"))
    write_weights(path := tmp_path / "toy.safetensors")
    return path


def test_a_weightless_graph_follows_its_file_and_refuses_one_that_does_not_fit(file):
    save_file(load_file(file) | {"first": torch.zeros(8, 8), "second": torch.zeros(8, 8)}, file)  # As yet untrained.
    traced = traced_from(file)
    for seed in 0, 1:
        write_weights(file, seed)
        graph = stored_graph("toy", "", lambda: traced, [file])
        np.testing.assert_allclose(graph(ROWS), part_from(file).on("cpu")(ROWS), atol=1e-4)
    write_weights(file, width=7)
    with pytest.raises(InputError, match=r"first should be \(8, 8\)"):
        stored_graph("toy", "", lambda: traced, [file])
    file.write_bytes(b"cut short")
    with pytest.raises(InputError, match="cannot be read"):
        stored_graph("toy", "", lambda: traced, [file])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_our_quantiser_gives_what_onnx_runtimes_does(file, tmp_path):
    module, plain, theirs = Merged(load_file(file)), tmp_path / "plain.onnx", tmp_path / "theirs.onnx"
    torch.onnx.export(module, (torch.tensor(ROWS),), plain, input_names=["rows"], dynamo=False)
    quantize_dynamic(plain, theirs, ["MatMul"], per_channel=True, reduce_range=True)
    ours = stored_graph("toy", "", lambda: traced_from(file, int8=True), [file])(ROWS)
    np.testing.assert_allclose(ours, session(theirs, True)(ROWS), atol=1e-4)
    assert not np.allclose(ours, part_from(file).on("cpu")(ROWS), atol=1e-2)


def test_a_damaged_graph_is_made_again(file, tmp_path):
    traced = traced_from(file)
    before = stored_graph("toy", "", lambda: traced, [file])(ROWS)
    (kept,) = tmp_path.rglob("toy.onnx")
    kept.write_bytes(kept.read_bytes()[:99])
    assert np.array_equal(stored_graph("toy", "", lambda: traced, [file])(ROWS), before)
    onnx.load(kept)


def test_threads_and_processes_that_find_the_cache_empty_make_a_graph_once(file, tmp_path):
    traced, tally, ready = traced_from(file), tmp_path / "tally", multiprocessing.Barrier(4)

    def slowly():
        with tally.open("a") as marks:
            marks.write("x")
        time.sleep(0.2)
        return traced

    def use(*_):
        ready.wait(60)
        stored_graph("toy", "", slowly, [file], single_thread=True)(ROWS)

    others = [multiprocessing.get_context("fork").Process(target=use) for _ in range(2)]
    for other in others:
        other.start()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(use, range(2)))
    for other in others:
        other.join()
    assert ([other.exitcode for other in others], tally.read_text()) == ([0, 0], "x")


def test_pytorch_traces_and_loads_one_network_at_a_time(file):
    """Its exporter and transformers' loader keep their state in globals."""
    busy = threading.Lock()

    def alone(result):
        assert busy.acquire(blocking=False)
        time.sleep(0.1)
        busy.release()
        return result

    part = Part(lambda weights: alone(Merged(weights)), (load_file(file),), (torch.zeros(2, 8),))
    network = Network(["toy"], lambda: [file], lambda it: alone({"toy": part_from(it)}))
    with ThreadPoolExecutor(2) as pool:
        assert len({model.SerializeToString() for model in pool.map(Part.traced, [part] * 2)}) == 1
        assert len(list(pool.map(network._on_gpu, ["cpu"] * 2))) == 2
