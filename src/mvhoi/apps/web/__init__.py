"""The local pages: `mvhoi serve` and `mvhoi study`."""
