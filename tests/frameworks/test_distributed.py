"""`DistributedDataParallel` works with a model that calls a shader. Run as a script, this file is one worker."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import slangdiff as sd

WORKERS = 2


def new_model(torch, poly):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(2, 1)
            self.coefficients = torch.nn.Parameter(torch.rand(3))

        def forward(self, x):
            return poly(self.layer(x)[:, 0], self.coefficients)

    torch.manual_seed(0)
    return Model()


def train(torch, model, inputs):
    """The gradients at each of three steps."""
    optimiser, history = torch.optim.SGD(model.parameters(), lr=0.1), []
    for _ in range(3):
        optimiser.zero_grad()
        (model(inputs) - inputs.prod(1)).square().mean().backward()
        history.append([parameter.grad.clone() for parameter in model.parameters()])
        optimiser.step()
    return history


def work(folder, rank):
    import torch

    poly, inputs = pickle.loads((folder / "job").read_bytes())
    torch.distributed.init_process_group("gloo", (folder / "store").as_uri(), rank=rank, world_size=WORKERS)
    model = torch.nn.parallel.DistributedDataParallel(new_model(torch, poly))
    torch.save(train(torch, model, inputs[rank::WORKERS]), folder / f"{rank}.pt")
    torch.distributed.destroy_process_group()


@pytest.mark.skipif(sys.platform not in ("linux", "darwin"), reason="needs the name of the loopback interface")
def test_two_processes_get_the_gradients_of_one_on_the_joint_batch(torch, opencl, tmp_path):
    poly = sd.load(Path(__file__).with_name("shaders.slang"), device=opencl).poly
    inputs = torch.rand(200, 2, generator=torch.Generator().manual_seed(1))
    alone = train(torch, new_model(torch, poly), inputs)
    formula = train(torch, new_model(torch, lambda x, c: c[0] + c[1] * x + c[2] * x**3), inputs)
    torch.testing.assert_close(alone, formula)

    (tmp_path / "job").write_bytes(pickle.dumps((poly, inputs)))
    loopback = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    environment = os.environ | loopback | {"SLANGDIFF_CACHE": str(tmp_path / "cache")}
    workers = [subprocess.Popen([sys.executable, __file__, tmp_path, str(k)], env=environment) for k in range(WORKERS)]
    try:
        assert [worker.wait(120) for worker in workers] == [0] * WORKERS
    finally:
        for worker in workers:
            worker.kill()
    for rank in range(WORKERS):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), alone)


if __name__ == "__main__":
    work(Path(sys.argv[1]), int(sys.argv[2]))
