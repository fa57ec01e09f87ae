"""`mvhoi evaluate`: measuring results, ours and other methods'."""
