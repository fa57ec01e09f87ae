"""Graphs that are ready to run, kept in the cache. Each is made once, however many threads and processes want it."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from huggingface_hub import cached_assets_path

from mvhoi.media.files import temporary_room, whole_file
from mvhoi.media.identity import cache_key, weights_digest
from mvhoi.models.graphs.runtime import BUILD, Graph, save_optimised, session

MAKERS = [Path(__file__).with_name(f"{name}.py") for name in ("filling", "quantising", "runtime")]


def stored_graph(
    name: str, key: str, traced: Callable[[], bytes], weights: Sequence[Path] = (), single_thread: bool = False
) -> Graph:
    """A traced graph, filled from the files of weights that it names. `key` must change whenever the trace would."""

    def make(path: Path) -> None:
        from mvhoi.models.graphs.filling import filled

        save_optimised(filled(traced(), weights), path)

    key = cache_key(MAKERS, BUILD, key, [*map(weights_digest, weights)])
    with suppress(Exception):  # The cache is read-only or full. Any other error comes again below.
        path = cached_assets_path("mvhoi", "graphs", key) / f"{name}.onnx"
        with suppress(Exception):  # It is missing or damaged, which the runtime tells with errors of many kinds.
            return session(path, single_thread)
        with FileLock(path.with_suffix(".lock")):
            with suppress(Exception):  # Whoever held the lock may have made it.
                return session(path, single_thread)
            with whole_file(path, overwrite=True) as partial:
                make(partial)
        return session(path, single_thread)
    with tempfile.TemporaryDirectory() as folder, temporary_room():
        make(path := Path(folder, "graph.onnx"))
        return session(path, single_thread)
