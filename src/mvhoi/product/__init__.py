"""From photos to a Product: matte, cameras, mesh and texture."""
