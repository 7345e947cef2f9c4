"""OpenCL C, and the devices that run it."""
