"""WGSL, and the WebGPU devices that run it."""

NUMBER_BINDING = 9  # of the block of ints, after the eight storage blocks and the uniform block
