"""What a renderer is given, and what it must give."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from mvhoi.core.types import Patch, TargetPoses
from mvhoi.media.frame import Frame
from mvhoi.priors.protocol import SwapJob

Render = Callable[[Frame], Patch]


class Renderer(Protocol):
    """Paints the new product over the old object."""

    def open(self, job: SwapJob, target: TargetPoses) -> AbstractContextManager[Render]:
        """Give the function that edits a frame in which the old object is seen. Several threads call it at once.

        The context ends once every output is whole, or with the error that stopped the swap.
        """
