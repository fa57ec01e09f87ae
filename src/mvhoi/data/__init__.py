"""Generated scenes of a hand turning a product, with exact poses, masks and true swaps."""
