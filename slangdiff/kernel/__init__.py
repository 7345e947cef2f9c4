"""From a function to a kernel, IR to IR."""
