"""Training the inpainter and the shadow network, on stills drawn with and without their product."""
