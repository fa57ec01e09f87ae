"""Swap the product that a hand shows in a video. Names are imported on first use, so that `mvhoi --help` is quick."""

from contextlib import nullcontext
from importlib import import_module
from typing import TYPE_CHECKING, Any

from mvhoi.core.errors import needing_extra

if TYPE_CHECKING:
    from mvhoi.api.anchors import write_anchors
    from mvhoi.api.pipeline import Report, analyse_clip, preview, swap
    from mvhoi.api.products import build_product, export_product
    from mvhoi.api.project import swap_arguments
    from mvhoi.api.verdict import Problem
    from mvhoi.apps.batch.run import run_batch
    from mvhoi.core.edits import Edits, Keyframe
    from mvhoi.core.errors import InputError, MvhoiError
    from mvhoi.core.types import Anchor, Box, Patch, Poses, Product, TargetPoses, Track
    from mvhoi.media.frame import Frame
    from mvhoi.media.storage import load_product, load_track, save
    from mvhoi.priors.protocol import Prior, SwapJob
    from mvhoi.priors.rigid import RigidPrior
    from mvhoi.render.composite import CompositeRenderer
    from mvhoi.render.protocol import Renderer

__all__ = [
    "Anchor",
    "Box",
    "CompositeRenderer",
    "Edits",
    "Frame",
    "InputError",
    "Keyframe",
    "MvhoiError",
    "Patch",
    "Poses",
    "Prior",
    "Problem",
    "Product",
    "Renderer",
    "Report",
    "RigidPrior",
    "SwapJob",
    "TargetPoses",
    "Track",
    "analyse_clip",
    "build_product",
    "export_product",
    "load_product",
    "load_track",
    "preview",
    "run_batch",
    "save",
    "swap",
    "swap_arguments",
    "write_anchors",
]
# The lightest first, as each is imported until the name is found.
_MODULES = (
    "core.errors",
    "core.edits",
    "core.types",
    "media.frame",
    "media.storage",
    "api.products",
    "api.pipeline",
    "api.method",
    "api.project",
    "apps.batch.run",
    "api.anchors",
)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'mvhoi' has no attribute {name!r}")
    modules = (import_module(f"mvhoi.{module}") for module in _MODULES)
    with needing_extra("mdop") if name == "write_anchors" else nullcontext():
        return next(getattr(module, name) for module in modules if hasattr(module, name))
