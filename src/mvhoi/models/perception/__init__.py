"""Seeing hands and held objects in a window, with a small head on the features that SAM has computed."""
