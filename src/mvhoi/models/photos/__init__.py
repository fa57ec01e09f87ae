"""The networks that read a product's photos: its matte, its form and its kind."""
