"""Geometry, rasterising and image operations, with no networks and no files."""
