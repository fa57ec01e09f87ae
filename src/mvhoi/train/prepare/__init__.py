"""From videos to training samples."""
