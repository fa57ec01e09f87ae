"""Renderers paint the new product into a frame."""
