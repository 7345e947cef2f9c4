"""Reverse mode on the six sample shaders, timed beside other tools. Run `python -m benchmarks.run --help`."""
