"""Finding the held object and the hands in every frame."""
