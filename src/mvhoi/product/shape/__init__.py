"""One fit of a product's body and its photos' cameras, to outlines and normals, with priors from its form."""
