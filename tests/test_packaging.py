import os
import shutil
import subprocess
import sys
from pathlib import Path

from helpers import pictures

from mvhoi.evaluate.metrics.swap import changed

ROOT = Path(__file__).parents[1]
# With the network shut, and telling of any library that only the first run or an extra needs.
OFFLINE = """
import atexit, os, socket, sys
socket.socket.connect = None
atexit.register(lambda: print(*{"torch", "gradio", "diffusers"} & set(sys.modules), end=""))
import mvhoi.apps.cli
assert mvhoi.__file__.startswith(os.environ["PYTHONPATH"])
mvhoi.apps.cli.main()
"""


def test_a_built_wheel_swaps_offline_outside_the_checkout(job, brief, tmp_path):
    shutil.copytree(ROOT / "src/mvhoi", tmp_path / "copy/src/mvhoi", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path / "copy")
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile", "--target", tmp_path / "site"]
    subprocess.run([*install, tmp_path / "copy"], check=True)

    def files(folder):
        return {path.relative_to(folder) for path in folder.rglob("*.*")}

    assert files(tmp_path / "site/mvhoi") == files(tmp_path / "copy/src/mvhoi")
    click = "{},{}".format(*brief.click)
    command = [sys.executable, "-c", OFFLINE, "swap", brief.video, brief.photos, "--click", click, "-o", "new/out.mp4"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run(
        [*command, "--device", "cpu", "-q"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "new/out.mp4\n", "")
    assert changed(pictures(tmp_path / "new/out.mp4")[0], pictures(brief.video)[0])[brief.old].mean() > 0.8
