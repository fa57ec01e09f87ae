"""MDOP's network and its checkpoints."""
