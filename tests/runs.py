"""Reading a training run, and launching one on two processes."""

import os
import socket
import subprocess
import sys

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def curves(folder):
    return EventAccumulator(str(folder / "curves")).Reload()


def curve(folder, name):
    return [event.value for event in curves(folder).Scalars(name)]


def on_two_processes(stage, config, folder, settings):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = str(server.getsockname()[1])
    options = [f"--set={name}={value}" for name, value in settings.items()]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    return [
        subprocess.Popen(
            [sys.executable, "-m", "mvhoi", "train", stage, config, "-o", folder, *options],
            env=os.environ | shared | {"RANK": rank, "LOCAL_RANK": rank, "CUDA_VISIBLE_DEVICES": ""},
        )
        for rank in "01"
    ]
