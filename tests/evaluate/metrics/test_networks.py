import hashlib

import numpy as np
import pytest
import torch
import transformers
from torchmetrics.image.fid import NoTrainInceptionV3

from mvhoi.core.errors import MvhoiError
from mvhoi.evaluate.metrics import networks
from mvhoi.evaluate.metrics.i3d import I3d


def test_i3d_loads_a_file_in_the_public_ones_format_and_names(tmp_path, monkeypatch):
    blocks = [f"Mixed_{stage}{letter}" for stage, letters in ((3, "bc"), (4, "bcdef"), (5, "bc")) for letter in letters]
    units = ["Conv3d_1a_7x7", "Conv3d_2b_1x1", "Conv3d_2c_3x3"]
    units += [f"{block}.{branch}" for block in blocks for branch in ("b0", "b1a", "b1b", "b2a", "b2b", "b3b")]
    values = "conv3d.weight", "bn.weight", "bn.bias", "bn.running_mean", "bn.running_var"
    own = I3d().state_dict()
    saved = {f"{unit}.{value}": own[f"{unit}.{value}"] for unit in units for value in values}
    saved |= {"logits.conv3d.weight": torch.zeros(400, 1024, 1, 1, 1), "logits.conv3d.bias": torch.arange(400.0)}
    torch.save(saved, tmp_path / "rgb_imagenet.pt", _use_new_zipfile_serialization=False)
    monkeypatch.setattr(networks, "_downloaded", lambda _: tmp_path / "rgb_imagenet.pt")
    np.testing.assert_allclose(networks.i3d("cpu")(np.zeros((1, 16, 224, 224, 3), np.uint8))[0], np.arange(400))


def test_fid_resizes_as_tensorflow_1_did(tmp_path, monkeypatch):
    extractors = pytest.importorskip("torch_fidelity.feature_extractor_inceptionv3")
    with monkeypatch.context() as patch:  # For random weights, and no download.
        patch.setattr(torch, "load", lambda *_, **__: {})
        patch.setattr(torch.nn.Module, "load_state_dict", lambda *_, **__: None)
        blank = extractors.FeatureExtractorInceptionV3("blank", ["2048"], "unread")
    gains = {name: 6**0.5 if name.endswith("conv.weight") else 1 for name in blank.state_dict()}
    torch.save({name: value * gains[name] for name, value in blank.state_dict().items()}, path := tmp_path / "own.pth")
    monkeypatch.setattr(networks, "_downloaded", lambda _: path)
    noise = np.random.default_rng(0).integers(256, size=(1, 598, 598, 3), dtype=np.uint8)
    # At half size it takes every other pixel, where antialiasing would average the noise away.
    expected = NoTrainInceptionV3("plain", ["2048"], str(path))(torch.from_numpy(noise[:, ::2, ::2]).movedim(-1, 1))
    np.testing.assert_allclose(networks.inception("cpu")(noise), expected, rtol=1e-3, atol=1e-3 * float(expected.std()))


def test_a_download_is_kept_only_with_its_pinned_content(tmp_path, monkeypatch):
    monkeypatch.setattr(networks, "cached_assets_path", lambda *_: tmp_path)
    (source := tmp_path / "upstream/weights.pt").parent.mkdir()
    pinned = source.as_uri(), hashlib.sha256(b"right").hexdigest()
    source.write_bytes(b"wrong")
    with pytest.raises(MvhoiError, match="wrong SHA-256"):
        networks._downloaded(pinned)
    source.write_bytes(b"right")
    (tmp_path / "weights.pt").write_bytes(b"cut")
    assert networks._downloaded(pinned).read_bytes() == b"right"
    source.unlink()
    assert networks._downloaded(pinned).read_bytes() == b"right"


def test_loading_leaves_the_hosts_logging_alone(tmp_path, monkeypatch, caplog):
    config = transformers.Dinov2Config(hidden_size=8, num_hidden_layers=1, num_attention_heads=1, image_size=28)
    transformers.Dinov2Model(config).save_pretrained(tmp_path)
    monkeypatch.setattr(networks, "hub_folder", lambda *_: tmp_path)
    with caplog.at_level("INFO", "transformers"):
        networks.dino("cpu")
        assert transformers.logging.get_verbosity() == transformers.logging.INFO
