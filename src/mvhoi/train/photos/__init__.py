"""Training the networks that read a product's photos."""
