"""From IR to source text: kernels, their schedules, and one C-like emitter with targets as data."""
