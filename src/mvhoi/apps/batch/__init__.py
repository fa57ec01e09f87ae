"""`mvhoi batch`: many swaps from one table."""
