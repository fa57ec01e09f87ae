"""The sizes at which the networks work."""

INPAINTING_SIDE, SHADOW_SIDE = 256, 128
