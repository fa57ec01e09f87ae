"""Model-based bundle adjustment: a parametric shape and its poses, fitted to silhouettes and texture."""
