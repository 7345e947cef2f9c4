"""CUDA C, and the cards that run it."""
