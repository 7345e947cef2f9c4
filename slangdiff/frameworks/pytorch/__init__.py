"""Calls with PyTorch's tensors."""
