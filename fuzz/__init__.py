"""Random programs, and the checks that the compiler must pass on each. `docs/testing.md` says how to run them."""
