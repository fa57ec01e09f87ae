"""Cutting a product out of its photos."""
