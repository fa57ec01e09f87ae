"""The networks, their weights and their runtime."""
