"""Mapping the photos onto the product's mesh."""
