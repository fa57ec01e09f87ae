"""Segmenting the hands that hold the object."""
