"""Priors say how the new product lies in each frame."""
