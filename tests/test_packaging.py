"""What a plain install holds and can do. `.ci/wheel` makes a real one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from helpers import pictures

from mvhoi.evaluate.metrics.swap import changed

ROOT = Path(__file__).parents[1]
# With the network shut, and without the extras' libraries.
PLAIN = """
import shlex, socket, sys
class Absent:
    def find_spec(self, name, *_):
        if name in ("torch", "transformers", "diffusers", "fastapi"):
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Absent())
socket.socket.connect = None
from mvhoi.apps.cli import main
from mvhoi.core.kernels import FORESEEN
for line in sys.argv[1:]:
    sys.argv[1:] = shlex.split(line)
    try:
        main()
    except SystemExit as end:
        print(end.code or 0)
for kernel, usual in FORESEEN.items():
    assert set(kernel.signatures) <= {usual}, f"{kernel} is called with other types than its usual ones"
"""


def run_plain(folder, *lines):
    environment = os.environ | {"HF_ASSETS_CACHE": str(folder / "cache")}
    command = [sys.executable, "-c", PLAIN, *lines]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    return done.stdout.split(), done.stderr.splitlines()


def test_a_wheel_holds_every_file_of_the_package(tmp_path):
    shutil.copytree(ROOT / "src/mvhoi", tmp_path / "copy/src/mvhoi", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path / "copy")
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile", "--target", tmp_path / "site"]
    subprocess.run([*install, tmp_path / "copy"], check=True)

    def files(folder):
        return {path.relative_to(folder) for path in folder.rglob("*.*")}

    assert files(tmp_path / "site/mvhoi") == files(tmp_path / "copy/src/mvhoi")


def test_a_first_swap_needs_no_extra_and_no_network(job, brief, tmp_path):
    """The `job` has downloaded the public weights."""
    line = "swap '{}' '{}' --click {},{} -o new/out.mp4 --device cpu -q".format(brief.video, brief.photos, *brief.click)
    assert run_plain(tmp_path, line) == (["new/out.mp4", "0"], [])
    assert changed(pictures(tmp_path / "new/out.mp4")[0], pictures(brief.video)[0])[brief.old].mean() > 0.8


def test_a_command_that_needs_pytorch_names_its_extra(brief, tmp_path):
    swap = f"swap '{brief.video}' '{brief.photos}' -o out.mp4 --device cpu -q"
    extras = {
        f"{swap} --prior mdop": "mdop",
        f"{swap} --motion-encoder own.safetensors": "mdop",
        f"{swap} --renderer wan": "wan",
        "anchors test.csv -o anchors": "mdop",
        "evaluate out.mp4": "evaluate",
        "prepare -o samples": "train",
        "train mdop tiny -o run": "train",
    }
    statuses, errors = run_plain(tmp_path, *extras)
    assert statuses == ["1"] * len(extras)
    assert [error.partition("; ")[2] for error in errors] == [
        f"install mvhoi with `pip install '.[{extra}]'`" for extra in extras.values()
    ]
