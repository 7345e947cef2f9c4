"""The optimiser and the progress bar that the examples share."""

import numpy as np
from tqdm import trange


def progress(steps):
    return trange(1, steps + 1, ncols=80, bar_format="  {bar} {n_fmt}/{total_fmt} in {elapsed}{postfix}")


def minimise(objective, start, rates, steps, bounds=None):
    """Adam. `objective(values, progress)` gives the loss and its gradients; all else is a dict by parameter."""
    values = {name: np.array(value, np.float32) for name, value in start.items()}
    mean, square = dict.fromkeys(values, 0.0), dict.fromkeys(values, 0.0)
    bar = progress(steps)
    for step in bar:
        loss, gradients = objective(values, (step - 1) / steps)
        decay = 0.51 + 0.49 * float(np.cos(np.pi * step / steps))
        for name, value in values.items():
            mean[name] = 0.9 * mean[name] + 0.1 * gradients[name]
            square[name] = 0.99 * square[name] + 0.01 * gradients[name] ** 2
            change = mean[name] / (1 - 0.9**step) / (np.sqrt(square[name] / (1 - 0.99**step)) + 1e-8)
            value -= rates[name] * decay * change
            np.clip(value, *(bounds or {}).get(name, (-np.inf, np.inf)), out=value)
        bar.set_postfix_str(f"loss {loss:.2e}", refresh=False)
    return values
