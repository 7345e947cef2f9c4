"""What the back ends for shaders share: arrays in storage blocks, launches in slices, and the limits of Mesa."""
