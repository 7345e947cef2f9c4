"""Runs kernels from Python: modules and functions, argument binding, and devices."""
