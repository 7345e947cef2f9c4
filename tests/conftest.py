"""Fixtures for every test.

`interpret(source, **options)` loads source text to run on the IR interpreter, which builds nothing: prefer it.
`opencl` is the default OpenCL device, and `on_opencl(source, **options)` loads source text to run there.
`opengl` and `on_glsl` are the same for the target `glsl`, and `webgpu` and `on_wgsl` for `wgsl`.
`cuda` and `on_cuda` are the same for `cuda`, on a card if there is one, and otherwise on the `emulator`.
`anywhere(source, **options)` repeats a test on the interpreter, on OpenCL in both schedules, on OpenGL and on CUDA.

Tests that run on OpenCL get the marker `opencl`, by their fixtures or their parameters.
"""

import functools
import os
import shutil

import pytest

import slangdiff as sd

os.environ["SLANGDIFF_CACHE"] = "off"  # here and in every process that a test starts: the user's cache is not ours


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if {"opencl", "items", "lanes"} & {x for x in (*item.fixturenames, *parameters) if isinstance(x, str)}:
            item.add_marker(pytest.mark.opencl)


@pytest.fixture(scope="session")
def opencl():
    """A pyopencl device. With no driver the test is skipped, or in CI fails."""
    from slangdiff.runtime import selection

    choice = os.environ.get("SLANGDIFF_DEVICE")
    try:
        return selection.select(0 if choice == "interpreter" else choice).queue.device
    except sd.DeviceError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


def best_device(target):
    """With no driver the test is skipped, or in CI fails."""
    from slangdiff.runtime import selection

    try:
        return selection.select(0, target)
    except sd.DeviceError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


@pytest.fixture(scope="session")
def new_queue(opencl):
    """Makes a queue in a context of its own. That is kept, since on Intel's driver a queue does not keep it usable."""
    import pyopencl as cl

    contexts = []
    return lambda: contexts.append(cl.Context([opencl])) or cl.CommandQueue(contexts[-1])


@pytest.fixture(scope="session")
def opengl():
    return best_device("glsl")


@pytest.fixture(scope="session")
def webgpu():
    return best_device("wgsl")


@pytest.fixture(scope="session")
def on_wgsl(webgpu):
    return functools.partial(sd.loads, target="wgsl", device=0)


@pytest.fixture(scope="session")
def emulator():
    from slangdiff.runtime import selection

    if not shutil.which(os.environ.get("CXX", "c++")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the CUDA emulator needs a C++ compiler")
    return selection.select("emulator", "cuda")


@pytest.fixture(scope="session")
def cuda(request):
    """What to give as `device`."""
    from slangdiff.runtime import selection

    try:
        selection.select(0, "cuda")
    except sd.DeviceError:
        return request.getfixturevalue("emulator").name
    return 0


@pytest.fixture(scope="session")
def on_cuda(cuda):
    return functools.partial(sd.loads, target="cuda", device=cuda)


@pytest.fixture(scope="session")
def on_glsl(opengl):
    return functools.partial(sd.loads, target="glsl", device=0)


@pytest.fixture(scope="session")
def interpret():
    return functools.partial(sd.loads, device="interpreter")


@pytest.fixture(scope="session")
def on_opencl(opencl):
    return functools.partial(sd.loads, device=opencl)


@pytest.fixture(
    scope="session", params=["interpreter", "items", "lanes", "glsl", pytest.param("cuda", marks=pytest.mark.slow)]
)
def anywhere(request):
    if request.param == "interpreter":
        return request.getfixturevalue("interpret")
    if request.param in ("glsl", "cuda"):
        return request.getfixturevalue(f"on_{request.param}")
    return functools.partial(request.getfixturevalue("on_opencl"), schedule=request.param)
