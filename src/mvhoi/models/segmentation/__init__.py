"""Segmenting one whole object: SAM proposes masks, and the perception head says which is all of a product."""
