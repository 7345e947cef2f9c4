"""Shaders on several processes and devices. Each case runs in processes of its own: this file, as a script."""

import importlib
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import slangdiff as sd

EXAMPLES = Path(__file__).parents[2] / "examples"
WORKERS = 2
DISTANCES = np.linspace(0, 3, 200, dtype=np.float32)
FALLOFF = 1 / (1 + DISTANCES**2)
OBSERVED = 2 * np.exp(-0.5 * DISTANCES) * FALLOFF


def run_worker(folder, rank):
    import torch

    sys.path.insert(0, str(EXAMPLES))
    fit, glow = importlib.import_module("train_distributed").fit, pickle.loads(Path(folder, "job").read_bytes())
    torch.distributed.init_process_group("gloo", Path(folder, "store").as_uri(), rank=int(rank), world_size=WORKERS)
    samples = torch.from_numpy(DISTANCES), torch.from_numpy(OBSERVED)
    error = FALLOFF - OBSERVED  # at the start, when the power is 1 and there is no fog
    slopes = np.mean(2 * error * [FALLOFF, -DISTANCES * FALLOFF], axis=1)
    assert_allclose(fit(glow, *samples, steps=1), [1, 0] - 0.5 * slopes, rtol=1e-5)
    assert_allclose(fit(glow, *samples), [2, 0.5], atol=1e-3)
    torch.distributed.destroy_process_group()


@pytest.mark.skipif(sys.platform not in ("linux", "darwin"), reason="needs the name of the loopback interface")
@pytest.mark.slow
def test_two_processes_get_the_gradients_of_one_on_the_joint_batch(torch, opencl, tmp_path):
    (tmp_path / "job").write_bytes(pickle.dumps(sd.load(EXAMPLES / "glow.slang", device=opencl).glow))
    loopback = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    environment = os.environ | loopback | {"SLANGDIFF_CACHE": str(tmp_path / "cache")}
    commands = ([sys.executable, __file__, "run_worker", tmp_path, str(k)] for k in range(WORKERS))
    workers = [subprocess.Popen(command, env=environment) for command in commands]
    try:
        assert [worker.wait(600) for worker in workers] == [0] * WORKERS
    finally:
        for worker in workers:
            worker.kill()


def run_shards():
    import jax
    from jax.sharding import AxisType, NamedSharding, PartitionSpec

    from slangdiff.jax import wrap

    jax.config.update("jax_num_cpu_devices", 2)
    glow, split = wrap(sd.load(EXAMPLES / "glow.slang", device="interpreter").glow), PartitionSpec("data")
    for kind in (AxisType.Auto, AxisType.Explicit):
        with jax.set_mesh(mesh := jax.make_mesh((2,), ("data",), (kind,))):
            distances = jax.device_put(DISTANCES[::50], NamedSharding(mesh, split))
            sharded = jax.shard_map(lambda x, p: glow(x, p, 0.0), in_specs=(split, PartitionSpec()), out_specs=split)
            for function in (sharded, lambda x, power: glow(x, power, 0.0)):
                slope = jax.grad(lambda x, power, function=function: function(x, power).sum(), 1)
                assert_allclose([slope(distances, 3.0), jax.jit(slope)(distances, 3.0)], FALLOFF[::50].sum(), 1e-6)


@pytest.mark.slow
def test_the_gradient_of_an_argument_that_shards_share_is_their_sum(jax):
    subprocess.run([sys.executable, __file__, "run_shards"], check=True)


@pytest.mark.slow
def test_the_sharded_example_recovers_the_lamp(jax, opencl):
    said = subprocess.run([sys.executable, EXAMPLES / "train_sharded.py"], check=True, capture_output=True, text=True)
    assert "power 2.000 (truly 2), fog 0.500" in said.stdout


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
