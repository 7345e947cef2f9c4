"""Programs of the kinds that kernels treat specially, each written twice: in Slang, and in PyTorch as the reference."""
