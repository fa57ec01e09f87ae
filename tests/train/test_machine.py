import re

import cv2
import pytest
import torch

from mvhoi.core import devices
from mvhoi.core.errors import InputError
from mvhoi.train import hardware
from mvhoi.train.config import LoopSettings, read_settings
from mvhoi.train.loop import Outcome, Task, train
from mvhoi.train.mdop import command
from mvhoi.train.mdop.settings import MdopSettings
from mvhoi.train.run import Run

GPU, SETTINGS = torch.device("cuda"), LoopSettings(steps=3, batch=1, learning_rate=0.1)


class Line(Task):
    def __init__(self, _):
        super().__init__()
        self.slope = torch.nn.Parameter(torch.tensor([2.0]))

    def forward(self, batch, carry):
        return Outcome((self.slope * batch).square().sum(), {})

    def export(self, trained, folder):
        pass


def trained(folder, show):
    train(run := Run(folder, "line", SETTINGS), Line, lambda _: torch.ones(1), show)
    return run.load()["step"]


@pytest.fixture
def unusable_gpu(monkeypatch):
    """PyTorch lists it, and its first kernel fails."""
    ones = torch.ones

    def failing(*shape, device="cpu", **options):
        if torch.device(device).type == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available")
        return ones(*shape, device=device, **options)

    monkeypatch.setattr(devices, "_has_cuda_driver", lambda: True)
    monkeypatch.setattr(torch, "ones", failing)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)


def test_training_turns_to_the_cpu_from_an_unusable_gpu_and_says_so(tmp_path, capsys, unusable_gpu):
    assert trained(tmp_path, show=True) == 3
    assert re.search("note: .*no kernel image.*CPU", capsys.readouterr().err)


def test_one_of_several_processes_is_refused_its_unusable_gpu(monkeypatch, unusable_gpu):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "1")
    with pytest.raises(InputError, match="cuda:1"):
        hardware.training_device(print)


def test_piped_output_gets_lines_of_progress_unless_it_is_quiet(tmp_path, capsys):
    trained(tmp_path / "quiet", show=False)
    assert capsys.readouterr().err == ""
    trained(tmp_path / "shown", show=True)
    first, last = capsys.readouterr().err.splitlines()
    assert re.fullmatch(r"Training: 1 of 3, loss 4, \d:\d\d:\d\d left", first)
    assert re.fullmatch(r"Training: 3 of 3, loss 3\.\d+, 0:00:00 left", last)


@pytest.mark.parametrize(("allowed", "processes", "workers"), [(8, 1, 7), (16, 4, 3), (2, 4, 1), (256, 1, 32)])
def test_workers_follow_the_jobs_share_of_the_cores(monkeypatch, allowed, processes, workers):
    monkeypatch.setattr("os.cpu_count", lambda: 256)
    monkeypatch.setattr(cv2, "getNumberOfCPUs", lambda: allowed)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(processes))
    assert (hardware.default_workers(GPU), hardware.default_workers(torch.device("cpu"))) == (workers, 0)


@pytest.mark.parametrize(("capability", "expected"), [((7, 5), False), ((8, 0), True)])
def test_bf16_is_used_from_ampere_on(monkeypatch, capability, expected):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert hardware.trains_in_bf16(SETTINGS, GPU) == expected


def test_the_paper_config_starts_from_da3_1_1_and_resumes_a_run_from_the_first_da3(tmp_path, monkeypatch):
    starts, old = [], "depth-anything/DA3-LARGE"
    monkeypatch.setattr(command, "_starting_networks", lambda settings: starts.append(settings.start) or 1 / 0)
    Run(tmp_path / "old", "mdop", read_settings(MdopSettings, "mdop", "paper", {"start": old})).begin()
    for name in ("new", "old"):
        with pytest.raises(ZeroDivisionError):
            command.train_mdop("paper", tmp_path / name, {})
    assert starts == [f"{old}-1.1", old]
    with pytest.raises(InputError, match="holds a run with start"):
        command.train_mdop("paper", tmp_path / "old", {"start": f"{old}-1.1"})
