"""The product's surface, by shape from silhouettes. Lengths are in product units, of which it is about two long."""
