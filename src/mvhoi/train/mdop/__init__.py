"""Training MDOP and its motion encoder."""
