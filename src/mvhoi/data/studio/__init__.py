"""Generated stills and clips of people holding products, with exact labels."""
