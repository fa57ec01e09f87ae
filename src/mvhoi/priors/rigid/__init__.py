"""The geometric prior: fit the old object's poses over the clip, and stand the new product in its place."""
