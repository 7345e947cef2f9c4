"""slangdiff with its arrays on the device, as a training loop has them."""

from collections.abc import Callable
from typing import Any

import numpy as np

import slangdiff as sd
from benchmarks.inputs import Inputs
from benchmarks.peers import Job, shader
from slangdiff.backends.cuda.arrays import CudaArray, Home
from slangdiff.backends.cuda.memory import CudaMemory
from slangdiff.runtime.memory import on_host
from slangdiff.runtime.selection import select


def to_card(home: Home, numbers: np.ndarray) -> CudaArray:
    array = home.empty(numbers.shape, numbers.dtype)
    CudaMemory([array]).assign(array, numbers)
    return array


def finish(home: Home) -> None:
    with home.device.card.current():
        home.device.card.wait(home.stream)


def prepare_cuda(name: str, inputs: Inputs) -> Job:
    home = Home(select(None, "cuda"))
    return _prepare(name, inputs, lambda numbers: to_card(home, numbers), lambda: finish(home))


def prepare_opencl(name: str, inputs: Inputs) -> Job:
    from pyopencl.array import to_device

    queue = select(None, "opencl").queue
    return _prepare(name, inputs, lambda numbers: to_device(queue, numbers), queue.finish)


def _prepare(name: str, inputs: Inputs, upload: Callable[[np.ndarray], Any], wait: Callable[[], None]) -> Job:
    function = sd.load(shader(name))[name]
    args = {key: upload(array) for key, array in inputs.args.items()}
    out = {key: upload(np.zeros_like(inputs.args[key])) for key in inputs.wrt}
    seeds = inputs.as_result(inputs.cotangent)
    cotangent = {key: upload(x) for key, x in seeds.items()} if isinstance(seeds, dict) else upload(seeds)

    def vjp() -> None:
        function.vjp(args, cotangent, wrt=inputs.wrt, out=out)
        wait()

    return Job(vjp, lambda: {key: on_host(array) for key, array in out.items()})
