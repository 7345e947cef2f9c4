"""The examples in the manual run, and so does the neural texture."""

import importlib
import re
from pathlib import Path

import pytest

import slangdiff as sd


def test_the_examples_hold(torch, jax, monkeypatch):
    monkeypatch.setenv("SLANGDIFF_DEVICE", "interpreter")
    page = (Path(__file__).parents[2] / "docs" / "frameworks.md").read_text()
    script = "".join(re.findall(r"^```python\n(.*?)^```", page, re.M | re.S))
    assert "assert" in script
    exec(script, {})


@pytest.mark.slow
def test_the_neural_texture_cuts_the_error_in_a_picture_thirtyfold(torch, opencl, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    example = importlib.import_module("fit_neural_texture")
    torch.manual_seed(0)
    image = torch.tensor(example.sunset(24), dtype=torch.float32)
    texture = example.NeuralTexture(sd.load(example.SHADER, device=opencl, schedule="items"), cells=12)
    before = (texture(24) - image).square().mean()
    example.fit(texture, image, steps=200)
    assert (texture(24) - image).square().mean() < before / 30
