"""Reading videos, photos and masks, and writing videos."""
