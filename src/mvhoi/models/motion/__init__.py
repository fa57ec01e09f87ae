"""Motion encoders: from crops of the source object to one latent for every four frames."""
