"""Anchors one after another, each drawn from the one before."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from mvhoi.core.types import LATENT, Anchor, Array
from mvhoi.models.mdop.adapters import LightAdapter
from mvhoi.models.mdop.checkpoints import Networks
from mvhoi.models.mdop.framing import channels_first
from mvhoi.models.mdop.model import Prediction
from mvhoi.models.mdop.stepping import step_for
from mvhoi.models.motion.light import MotionEncoder
from mvhoi.priors.mdop.drive import FARTHEST, Drive
from mvhoi.priors.mdop.steering import poses_of, steered
from mvhoi.product.matte.plain import alpha_on_white
from mvhoi.vision.image import to_bytes
from mvhoi.vision.rotations import rotvec_between

RESTART_AFTER = 2  # Anchors; each pass softens the picture, and after many the shape loses detail and tilts.


# A trustworthy picture of the product near a rotation, if there is one.
Restart = Callable[[Array], Anchor | None]


class Rollout:
    """MDOP with one product's photos (N, side, side, 3), taken at these azimuths."""

    def __init__(self, networks: Networks, photos: Array, azimuths: Array) -> None:
        self._mdop, self._encoder, self.config = networks.mdop, networks.encoder, networks.mdop.config
        self._device = self._mdop.backbone.cls_token.device
        with torch.inference_mode():
            pictures, angles = channels_first(photos)[None], torch.from_numpy(azimuths).float()
            references = self._mdop.references(pictures.to(self._device), angles.to(self._device))
        self._step, self._tokens = step_for(networks, references), references.tokens.cpu().numpy()

    @property
    def steerable(self) -> bool:
        """Whether it can be given a rotation in place of a latent, as the light form can."""
        return isinstance(self._mdop.adapter, LightAdapter)

    @torch.inference_mode()
    def step(self, state: Anchor, latent: Tensor, expected: Array | None = None) -> Anchor:
        """The paper's step: the anchor that follows a state under a latent (LATENT,)."""
        pixels = channels_first(state.picture[None, ..., :3]).numpy()
        prediction = Prediction(*map(torch.from_numpy, self._step(pixels, self._tokens, latent[None].cpu().numpy())))
        rgb, weights = to_bytes(prediction.rgb[0].movedim(0, -1).cpu().numpy()), prediction.weights[0].cpu().numpy()
        if prediction.alpha is None:
            return Anchor(np.dstack([rgb, alpha_on_white(rgb)]), None, weights)
        expected = next(each for each in (expected, state.rotation, np.eye(3)) if each is not None)
        alpha = to_bytes(prediction.alpha[0, 0].sigmoid().cpu().numpy())
        return Anchor(np.dstack([rgb, alpha]), poses_of(prediction, expected[None])[0], weights)

    @torch.inference_mode()
    def towards(self, state: Anchor, goal: Array, latent: Tensor | None = None) -> Anchor:
        """The anchor at a rotation. A given latent is used only if it stands for nearly that rotation."""
        assert isinstance(self._mdop.adapter, LightAdapter)
        assert isinstance(self._encoder, MotionEncoder)
        assert state.rotation is not None
        passes = int(Rotation.from_matrix(goal @ state.rotation.T).magnitude() // FARTHEST) + 1
        given = torch.zeros(1, LATENT, device=self._device) if latent is None else latent[None]
        read, forced = self._encoder.turn_of(given).double().cpu().numpy(), latent is None or passes > 1
        for left in range(passes, 0, -1):
            assert state.rotation is not None
            needed = rotvec_between(state.rotation[None], goal[None]) / left
            expected = Rotation.from_rotvec(needed[0]).as_matrix() @ state.rotation
            state = self.step(state, steered(self._mdop.adapter, given, read, needed, forced)[0], expected)
        return state

    def run(self, first: Anchor, drive: Drive, goals: Array | None, restart: Restart) -> Iterator[Anchor]:
        """An anchor for each of the K latents, steered to the rotations (K, 3, 3) if it can be.

        With no goals it is the paper's free rollout, in which each state is the last anchor.
        """
        state, age = first, 0
        for i, latent in enumerate(drive.latents):
            if goals is None or not self.steerable:
                for part in drive.halves.get(i, latent[None]):
                    state = self.step(state, part)
            else:
                assert state.rotation is not None
                far = Rotation.from_matrix(goals[i] @ state.rotation.T).magnitude() > FARTHEST
                if (age >= RESTART_AFTER or far) and (fresh := restart(goals[i])):
                    state, age = fresh, 0
                state, age = self.towards(state, goals[i], latent), age + 1
            yield state
