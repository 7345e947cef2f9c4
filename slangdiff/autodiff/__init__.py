"""Automatic differentiation from IR to IR, so that it nests. `derivatives` is the way in."""
