"""Getting one whole object out of SAM."""
