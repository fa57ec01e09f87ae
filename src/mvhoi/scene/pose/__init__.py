"""The old object's pose in every frame, by bundle adjustment."""
