"""Training the video model."""
