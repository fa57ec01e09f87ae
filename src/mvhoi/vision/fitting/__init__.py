"""Shapes, how they project, and how they are fitted to pictures."""
