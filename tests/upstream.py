"""The published layouts of other people's checkpoints, filled with seeded values."""

import json
import zlib

import numpy as np
import pytest
import torch
from helpers import CASES

UPSTREAM = CASES.parent / "upstream"
needs_upstream = pytest.mark.skipif(not UPSTREAM.is_dir(), reason="the upstream facts are not beside this checkout")


def manifest(name):
    return {key: tuple(shape) for key, shape in json.loads((UPSTREAM / f"manifests/{name}.json").read_text()).items()}


def _value(name, shape):
    z = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape)
    for ending, mean, spread in ((".gamma", 0.5, 0.1), (".self_scale", 10, 1), ("_freqs", 0, 3), (".bias", 0, 0.1)):
        if name.endswith(ending):
            return mean + spread * z
    if name.endswith(".scale") or (name.endswith(".weight") and len(shape) == 1):
        return 1 + 0.2 * z
    return z / np.sqrt(np.prod(shape[1:])) if name.endswith(".weight") else 0.5 * z


def seeded(*names):
    return {
        key: torch.from_numpy(_value(key, shape)).float() for name in names for key, shape in manifest(name).items()
    }


def golden(name):
    return {key: torch.from_numpy(value) for key, value in np.load(UPSTREAM / f"golden/{name}.npz").items()}


def shapes(network):
    return {key: tuple(value.shape) for key, value in network.state_dict().items()}
