import json
from dataclasses import replace

import pytest
import torch
from safetensors.torch import save_file
from upstream import golden, manifest, needs_upstream, seeded, shapes

from mvhoi.core.errors import InputError
from mvhoi.models import weights
from mvhoi.models.mdop import checkpoints
from mvhoi.models.mdop.checkpoints import BACKBONE, DISMO, load_networks, save_mdop, start_from_backbone
from mvhoi.models.mdop.config import PRESETS
from mvhoi.models.mdop.model import Mdop
from mvhoi.models.motion.dismo import DisMo
from mvhoi.models.motion.loading import light_encoder, load_encoder
from mvhoi.models.vit import IMAGENET_STATISTICS, standardised
from mvhoi.models.weights.tensors import within

CPU = torch.device("cpu")


def close(found, expected):
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


def empty(preset, **changes):
    with torch.device("meta"):
        return Mdop(replace(PRESETS[preset], **changes))


@pytest.fixture(scope="module")
def authors_file(tmp_path_factory):
    tensors = seeded("mdop_small_golden") | {DISMO + name: it for name, it in seeded("dismo_small_golden").items()}
    path = tmp_path_factory.mktemp("authors") / "ckpt.pt"
    torch.save({"model": tensors, "step": 103000}, path)
    return path


@needs_upstream
@pytest.mark.parametrize("size", ["small", "base", "large"])
def test_the_presets_have_the_shapes_of_depth_anything_3(size):
    mdop = empty(f"da3-{size}", coordinates=False)
    assert shapes(mdop.backbone) == within(manifest(f"da3_{size}_backbone"), BACKBONE)
    depth = {name: it for name, it in within(manifest(f"da3_{size}_head"), "model.head.").items() if "_aux" not in name}
    assert shapes(mdop.head) == depth | {
        "scratch.output_conv2.2.weight": (4, 32, 1, 1),
        "scratch.output_conv2.2.bias": (4,),
    }


@needs_upstream
def test_the_large_preset_and_dismo_have_the_shapes_of_the_authors_release():
    used = {name: it for name, it in manifest("mdop_large").items() if not checkpoints.UNUSED.search(name)}
    assert shapes(empty("da3-large", coordinates=False)) == {checkpoints._renamed(name): used[name] for name in used}
    with torch.device("meta"):
        assert shapes(DisMo()) == manifest("dismo_motion_extractor_large")


def test_layer_norms_have_their_upstream_epsilons():
    backbone = empty("da3-small").backbone
    block = backbone.blocks[4]
    assert (block.norm1.eps, block.norm2.eps) == (1e-6, 1e-6)
    assert (block.attn.q_norm.eps, block.attn.k_norm.eps, backbone.norm.eps) == (1e-5, 1e-5, 1e-5)


@needs_upstream
@torch.no_grad()
def test_a_depth_anything_3_checkpoint_gives_its_upstream_features(tmp_path, monkeypatch):
    tensors, expected = seeded("da3_small_backbone", "da3_small_head"), golden("da3_small")
    save_file(tensors, tmp_path / "model.safetensors")
    monkeypatch.setattr(weights, "hub_folder", lambda name, files: {"depth-anything/DA3-SMALL": tmp_path}[name])
    mdop = Mdop(PRESETS["da3-small"])
    start_from_backbone(mdop, "depth-anything/DA3-SMALL")
    tokens = mdop.backbone.apart(standardised(expected["images"] / 255, *IMAGENET_STATISTICS), leading=True)
    for tap, features in zip((5, 7, 9, 11), mdop.backbone.together(tokens, (3, 4), wanted=3).features, strict=True):
        close(features.flatten(3).mT, expected[f"feat_{tap}"])
    assert torch.equal(mdop.head.projects[0].weight, tensors["model.head.projects.0.weight"])

    compact = Mdop(PRESETS["compact"])
    start_from_backbone(compact, tmp_path)
    assert torch.equal(compact.backbone.blocks[7].attn.qkv.weight, tensors[f"{BACKBONE}blocks.7.attn.qkv.weight"])
    with pytest.raises(InputError, match=r"backbone.blocks.0.attn.proj.bias is \(384,\) and should be \(128,\)"):
        start_from_backbone(Mdop(PRESETS["tiny"]), tmp_path)
    with pytest.raises(InputError, match="is Depth Anything 3, not an MDOP"):
        load_networks(CPU, tmp_path)


@needs_upstream
def test_a_checkpoint_in_the_authors_naming_gives_their_anchors(authors_file):
    networks, expected = load_networks(CPU, authors_file), golden("mdop_small")
    assert isinstance(networks.encoder, DisMo)
    references = networks.mdop.references(expected["references"] / 255, torch.zeros(4))
    first = networks.mdop(expected["first_frame"] / 255, references, expected["motion"][:, 0])
    second = networks.mdop(first.rgb, references, expected["motion"][:, 4])
    close(torch.cat([first.rgb, second.rgb]), expected["rgb"])
    close(first.weights[0], expected["view_weights_0"][2].float())


@needs_upstream
def test_dismo_gives_its_upstream_latents(tmp_path):
    torch.save(seeded("dismo_small_golden"), tmp_path / "motion_extractor_large.pt")
    encoder, expected = load_encoder(CPU, tmp_path), golden("dismo_small")
    crops = (expected["frames"] / 255).repeat_interleave(8, 2).repeat_interleave(8, 3).movedim(-1, 2)
    close(encoder(crops, every=1), expected["motion"])
    close(encoder(crops[:, :9]), expected["motion"][:, ::4])
    with pytest.raises(InputError, match="takes the latents of the light motion encoder"):
        load_networks(CPU, None, tmp_path)
    with pytest.raises(InputError, match="serves only an MDOP"):
        light_encoder(CPU, tmp_path)


@needs_upstream
def test_the_authors_form_never_fetches_non_commercial_weights_by_itself(tmp_path):
    save_file(seeded("mdop_small_golden"), tmp_path / "theirs.safetensors")
    with pytest.raises(InputError, match=r"pass CompVis/DisMo \(non-commercial\) as --motion-encoder"):
        load_networks(CPU, tmp_path / "theirs.safetensors")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda it: it.pop("head.fuse.bias"), r"head.fuse.bias is missing and should be \(640,\)"),
        (lambda it: it.update(roles=torch.zeros(5, 128)), r"roles is \(5, 128\) and should be \(6, 128\)"),
        (lambda it: it.update(stray=torch.zeros(1)), r"stray is \(1,\) and should be absent"),
        (lambda it: it["roles"].fill_(torch.nan), "roles is not finite"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused_by_name_and_shape(tmp_path, change, message):
    tensors = Mdop(PRESETS["tiny"]).state_dict()
    change(tensors)
    save_mdop(tensors, PRESETS["tiny"], tmp_path / "mdop.safetensors")
    with pytest.raises(InputError, match=message):
        load_networks(CPU, tmp_path)


class Code:
    def __reduce__(self):
        return pytest.fail, ("a checkpoint ran code",)


def test_other_files_are_refused(tmp_path):
    torch.save({"model": Code()}, tmp_path / "code.pt")
    save_file({"x": torch.zeros(1)}, tmp_path / "other.safetensors")
    save_file({"x": torch.zeros(1)}, tmp_path / "later.safetensors", {"mvhoi": json.dumps({"version": 99})})
    for name, message in (
        (tmp_path / "code.pt", "free of code"),
        (tmp_path / "other.safetensors", "not an MDOP checkpoint"),
        (tmp_path / "later.safetensors", "upgrade"),
        (tmp_path / "absent.pt", "does not exist"),
        ("runs/mdop.safetensors", "does not exist"),
    ):
        with pytest.raises(InputError, match=message):
            load_networks(CPU, name)
