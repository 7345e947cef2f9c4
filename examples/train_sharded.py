"""Recovers a lamp and its fog with `jax.shard_map`. Each device runs the shader on its own share of the samples."""

from pathlib import Path

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

import slangdiff as sd
import slangdiff.jax

SHADER = Path(__file__).with_name("glow.slang")


def main():
    jax.config.update("jax_num_cpu_devices", 2)  # a machine with no accelerators stands in for two
    mesh = jax.make_mesh((jax.device_count(),), ("samples",), (jax.sharding.AxisType.Auto,))
    split, shared = PartitionSpec("samples"), PartitionSpec()
    whole = slangdiff.jax.wrap(sd.load(SHADER).glow)
    glow = jax.shard_map(whole, mesh=mesh, in_specs=(split, shared, shared), out_specs=split)

    distances = jnp.linspace(0, 3, 200 * jax.device_count())
    observed = whole(distances, 2.0, 0.5)
    gradient = jax.jit(jax.grad(lambda lamp: jnp.mean((glow(distances, *lamp) - observed) ** 2)))
    lamp, velocity = jnp.array([1.0, 0.0]), 0.0
    for _ in range(150):
        velocity = 0.8 * velocity + gradient(lamp).block_until_ready()
        lamp -= 0.5 * velocity
    print(f"power {lamp[0]:.3f} (truly 2), fog {lamp[1]:.3f} (truly 0.5), on {jax.device_count()} devices")


if __name__ == "__main__":
    main()
