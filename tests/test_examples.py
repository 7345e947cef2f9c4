"""The examples that fit something succeed when shortened, and their shaders pass `gradcheck`."""

import importlib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import slangdiff as sd

EXAMPLES = Path(__file__).parents[1] / "examples"
# Ranges in which something lit is in view, so that no derivative is zero.
IN_VIEW = {
    "texture": {"light": (0.1, 1), "finish": (0.1, 0.4)},
    "splats": {},
    "shape": {"balls": (0.1, 0.4), "softness": (0.1, 0.2)},
}


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


@pytest.fixture
def load(opencl):
    """These runs are too short to repay the longer build of the lanes schedule."""
    return lambda path, **defines: sd.load(path, device=opencl, schedule="items", defines=defines)


def test_the_material_is_recovered(example, load):
    demo = example("fit_material")
    material = demo.fit(load(demo.SHADER).brdf)
    for name, truth in demo.TRUTH.items():
        assert_allclose(material[name], truth, atol=0.01)


def test_the_textures_are_recovered(example, load):
    texture = example("fit_texture")
    # Roughness shows only in highlights, which must be broad for so few samples to catch them.
    finish = np.random.default_rng(0).uniform([-0.2, -0.2, 0.4], [0.2, 0.2, 0.7], (8, 8, 3))
    truth = texture.true_material(8) | {"finish": finish}
    fitted = texture.fit(load(texture.SHADER), truth, texture.plain_material(8), steps=300, samples=2000)
    tilt = np.degrees(2 * np.arctan(np.linalg.norm(texture.pixels(8), axis=-1)))  # of the ball at each texel
    is_seen, is_glossy = tilt < 80, tilt < 45  # past 45 degrees, a highlight needs a light behind the ball
    assert_allclose(fitted["albedo"][is_seen], truth["albedo"][is_seen], atol=0.02)
    assert_allclose(fitted["finish"][is_seen, :2], finish[is_seen, :2], atol=0.02)
    assert_allclose(fitted["finish"][is_glossy, 2], finish[is_glossy, 2], atol=0.02)


def test_splats_cut_the_error_in_an_image_thirtyfold(example, load):
    splats = example("fit_splats")
    shader, image, start = load(splats.SHADER, COUNT=48), splats.sunset(24), splats.scattered(48)
    fitted = splats.fit(shader, image, start, steps=200)
    before, after = (shader.error(splats.pixels(24), shader.prepare(each), image).mean() for each in (start, fitted))
    assert after < before / 30


def test_a_shape_of_two_balls_is_recovered(example, load):
    shape = example("fit_shape")
    truth = {"centre": [[-0.3, -0.1, 0.1], [0.35, 0.3, 0]], "radius": [0.4, 0.25], "colour": [[0.7] * 3, [0.4] * 3]}
    start = {"centre": [[-0.1, 0, 0], [0.25, 0.1, 0.1]], "radius": [0.3, 0.3], "colour": [[0.5] * 3] * 2}
    shader = load(shape.SHADER, COUNT=2)
    fitted = shape.fit(shader, lambda **view: shader.render(**view, balls=truth), start, steps=200, rays=256)
    for name in truth:
        assert_allclose(fitted[name], truth[name], atol=0.01)


def test_two_overlapping_triangles_are_recovered(example, load):
    triangles = example("fit_triangles")
    corners = np.array([[[-0.7, -0.5], [0.4, -0.6], [-0.1, 0.6]], [[-0.2, -0.3], [0.8, -0.1], [0.3, 0.7]]])
    truth = {"corners": corners, "colour": [[0.9, 0.2, 0.1], [0.1, 0.4, 0.9]]}
    shader = load(triangles.SHADER, COUNT=2)
    image = shader.paint.averaged("pixel", size=2 / 48, samples=4)(triangles.pixels(48), truth)
    start = {"corners": 0.7 * corners + 0.05, "colour": [[0.5] * 3] * 2}
    assert_allclose(triangles.fit(shader, image, start, steps=200)[-1]["corners"], corners, atol=0.05)


@pytest.mark.parametrize("name", IN_VIEW)
def test_the_shaders_pass_gradcheck(name):
    shader = sd.load(EXAMPLES / f"{name}.slang", device="interpreter", defines={"COUNT": 2})
    report = sd.gradcheck(shader.error, ranges={"pixel": (-0.1, 0.1)} | IN_VIEW[name], samples=2)
    assert report and "vacuous" not in str(report) and "skipped" not in str(report), report


def test_the_picture_has_three_panels_in_order(example, tmp_path, monkeypatch):
    pictures = example("pictures")
    monkeypatch.setattr(pictures, "BUILD", tmp_path)
    pictures.save_comparison("greys", *(np.full((64, 64, 3), grey) for grey in (0.2, 0.4, 1.5)))
    image = np.asarray(Image.open(tmp_path / "greys.png"))
    width = image.shape[1]
    assert image[30, width // 6 :: width // 3, 0].tolist() == [51, 102, 255] and (image[-1] == image[0]).all()
