"""The measurements in docs/performance.md. Run `python -m benchmarks.run --help`."""
