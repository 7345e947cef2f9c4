"""The examples in the manual run."""

import re
from pathlib import Path


def test_the_examples_hold(torch, jax, monkeypatch):
    monkeypatch.setenv("SLANGDIFF_DEVICE", "interpreter")
    page = (Path(__file__).parents[2] / "docs" / "frameworks.md").read_text()
    script = "".join(re.findall(r"^```python\n(.*?)^```", page, re.M | re.S))
    assert "assert" in script
    exec(script, {})
