"""From cut-out photos to a closed, painted surface."""
