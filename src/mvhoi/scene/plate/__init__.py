"""Clean plates: the scene without the old object."""
