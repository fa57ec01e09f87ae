"""The renderer that needs no network: it draws the product from its photos' own pixels."""
