import numpy as np
import onnx
import pytest
import torch
from export_graphs import NETWORKS, weightless
from helpers import iou
from transformers.models.sam2_video.modeling_sam2_video import get_1d_sine_pe

from mvhoi.core.types import WINDOW, Box
from mvhoi.models import sam as sams
from mvhoi.models.graphs import Network, graph_file
from mvhoi.models.motion.loading import light_encoder
from mvhoi.models.motion.runtime import load_reader
from mvhoi.models.sam import BOTTOM_RIGHT, TOP_LEFT, Sam
from mvhoi.models.sam.encoder import Encode
from mvhoi.models.sam.parts import windowed_model
from mvhoi.models.sam.recall import GRID, Recall
from mvhoi.models.segmentation.proposals import corners_of
from mvhoi.models.vit import IMAGENET_STATISTICS, standardised
from mvhoi.vision.crops import crop, window_round


def split(model):
    """A graph without its own constants, and those. Another CPU may round the tables of sines in another way."""
    tensors = [*model.graph.initializer, *(it.t for node in model.graph.node for it in node.attribute if it.t.raw_data)]
    values = [onnx.numpy_helper.to_array(tensor) for tensor in tensors]
    for tensor in tensors:
        tensor.ClearField("raw_data")
    return model.SerializeToString(), values


@pytest.mark.parametrize("network", NETWORKS, ids=lambda network: network.names[0])
def test_the_shipped_graphs_are_current(network):
    """If not, run `make graphs` with the releases of constraints.txt."""
    for name, traced in weightless(network):
        (graph, values), (its_graph, its_values) = split(onnx.load(graph_file(name))), split(traced)
        assert hash(graph) == hash(its_graph), name  # Their difference would take long to print.
        for value, its in zip(values, its_values, strict=True):
            np.testing.assert_allclose(value, its, rtol=1e-5, atol=1e-4 * (value.size > 1), err_msg=name)


def test_the_shipped_graphs_are_all_listed_and_hold_no_weights_and_no_paths():
    files = set(graph_file("any").parent.iterdir())
    assert files == {graph_file(name) for network in NETWORKS for name in network.names}
    assert sum(file.stat().st_size for file in files) < 4e6
    assert not any(b".py" in split(onnx.load(file))[0] for file in files)


def test_the_rearranged_encoder_and_memory_equal_those_of_transformers():
    model, rng = windowed_model(sams.sam_folder()), torch.manual_seed(0)
    window = torch.randint(256, (WINDOW, WINDOW, 3), dtype=torch.uint8, generator=rng)
    pixels = standardised(window.permute(2, 0, 1)[None] / 255, *IMAGENET_STATISTICS)
    stock, ours = model.get_image_features(pixels, return_dict=True), Encode(model)(window)
    for level, its in zip(ours, stock.fpn_hidden_states, strict=True):
        torch.testing.assert_close(level[0].flatten(1).T, its[:, 0], atol=1e-3, rtol=1e-3)

    kept, position = (each[0].flatten(1).T for each in model.memory_encoder(ours[-1], pixels[:, :1]))
    pointer, cells = torch.randn(1, 256, generator=rng), stock.fpn_hidden_states[-1]
    time = model.temporal_positional_encoding_projection_layer(get_1d_sine_pe(torch.tensor([2 / 15]), 256))
    its = model.memory_attention(
        cells,
        torch.cat([kept, pointer.reshape(4, 64)])[:, None],
        stock.fpn_position_encoding[-1],
        torch.cat([position + model.memory_temporal_positional_encoding[1, 0], time.expand(4, 64)])[:, None],
        num_object_pointer_tokens=4,
    )
    every = torch.arange(GRID**2), torch.zeros(GRID**2)
    (recalled,) = Recall(model)(cells[:, 0], *every, kept, *every, 1 + 0 * every[0], pointer, torch.tensor([2.0]))
    torch.testing.assert_close(recalled, its.reshape(recalled.shape), atol=1e-3, rtol=1e-3)


def test_translated_sam_agrees_with_pytorchs_for_any_number_of_memories(sam, job, monkeypatch):
    monkeypatch.setattr(Network, "load", Network._on_gpu)
    first, later = job.scene.shot(0), job.scene.shot(6)
    box = window_round(first.product, Box(0, 0, *job.scene.size))
    mask, masks = crop(first.product.astype(np.float32), box, WINDOW) > 0.5, []
    for network in (sam, Sam("cpu")):
        features, next_features = (network.encode(crop(shot.picture, box, WINDOW)) for shot in (first, later))
        (guess,) = network.prompt(features, corners_of(mask), [TOP_LEFT, BOTTOM_RIGHT], several=False)
        memory = network.remember(features, mask, guess)
        followed = [
            network.follow(next_features, [memory] * 1 + [memory] * (count > 2), [memory] * min(count, 2), mask)[0]
            for count in (0, 3)
        ]
        masks.append([one.logits > 0 for one in (guess, *followed)])
    assert min(map(iou, *masks)) > 0.96


def test_the_translated_encoder_equals_pytorchs():
    crops, pairs = np.random.default_rng(0).random((11, 4, 96, 96), np.float32), np.c_[np.arange(9), np.arange(9) + 2]
    (orientations, turns, _), (its_orientations, its_turns, _) = (
        each.read(crops, pairs) for each in (load_reader("cpu"), light_encoder("cpu").reader())
    )
    np.testing.assert_allclose(turns, its_turns, atol=1e-4)
    np.testing.assert_allclose(orientations.up, its_orientations.up, atol=1e-4)
