"""The networks that take an object out of a picture, and say how another shades it."""
