"""The public calls, and the files that they write."""
