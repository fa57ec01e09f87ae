"""Swap the product that a hand shows in a video. Names are imported on first use, so that `mvhoi --help` is quick."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mvhoi.anchors import write_anchors
    from mvhoi.batch.run import run_batch
    from mvhoi.errors import InputError, MvhoiError
    from mvhoi.pipeline import Report, analyse_clip, build_product, preview, swap
    from mvhoi.storage import load_product, load_track, save
    from mvhoi.types import Product, Track

__all__ = [
    "InputError",
    "MvhoiError",
    "Product",
    "Report",
    "Track",
    "analyse_clip",
    "build_product",
    "load_product",
    "load_track",
    "preview",
    "run_batch",
    "save",
    "swap",
    "write_anchors",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'mvhoi' has no attribute {name!r}")
    modules = (
        import_module(f"mvhoi.{module}")
        for module in ("errors", "types", "storage", "pipeline", "batch.run", "anchors")
    )
    return next(getattr(module, name) for module in modules if hasattr(module, name))
