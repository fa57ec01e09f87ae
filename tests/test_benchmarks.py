from importlib import import_module
from pathlib import Path

import pytest

SCRIPTS = sorted(path.stem for path in (Path(__file__).parents[1] / "benchmarks").glob("*.py"))


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_benchmark_still_fits_the_package_and_says_what_it_is(name):
    assert import_module(name).__doc__


def test_gpu_steps_outlast_a_failure_and_a_hang_and_only_those_are_run_again(tmp_path, monkeypatch):
    gpu = import_module("gpu")
    monkeypatch.setattr(gpu, "LIMIT", 0.5)
    # Training is stopped once, after it has saved, and ends at its second start.
    script = f"""cd '{tmp_path}'; echo $0 >> ran; case $0 in swap) exit 3;; video) exec sleep 9;;
        mdop) [ -d mdop ] || {{ mkdir mdop; touch mdop/state.pt; exec sleep 9; }};; esac"""
    assert gpu.run(["swap", "video", "mdop", "speed-14b"], tmp_path, ["sh", "-c", script]) == ["swap", "video"]
    assert gpu.run(["swap", "mdop", "speed-14b"], tmp_path, ["sh", "-c", script]) == ["swap"]
    assert (tmp_path / "ran").read_text().split() == ["swap", "video", "mdop", "mdop", "speed-14b", "swap"]
    assert "| The rest of `video` | not measured: it was stopped" in (tmp_path / "results.md").read_text()
