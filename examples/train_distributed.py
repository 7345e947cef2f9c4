"""Recovers a lamp and its fog with PyTorch's `DistributedDataParallel`. Each process has a share of the samples.

torchrun --standalone --nproc-per-node 2 examples/train_distributed.py
"""

from pathlib import Path

import torch
import torch.distributed as distributed

import slangdiff as sd

SHADER = Path(__file__).with_name("glow.slang")


class Lamp(torch.nn.Module):
    def __init__(self, glow):
        super().__init__()
        self.glow = glow
        self.power, self.fog = torch.nn.Parameter(torch.tensor(1.0)), torch.nn.Parameter(torch.tensor(0.0))

    def forward(self, distance):
        return self.glow(distance, self.power, self.fog)


def fit(glow, distances, observed, steps=150):
    """Every process calls this, once it has joined the group."""
    share = slice(distributed.get_rank(), None, distributed.get_world_size())
    lamp = torch.nn.parallel.DistributedDataParallel(Lamp(glow))
    optimiser = torch.optim.SGD(lamp.parameters(), lr=0.5, momentum=0.8)
    for _ in range(steps):
        optimiser.zero_grad()
        (lamp(distances[share]) - observed[share]).square().mean().backward()
        optimiser.step()
    return lamp.module.power.item(), lamp.module.fog.item()


def main():
    distributed.init_process_group("gloo")
    glow, distances = sd.load(SHADER).glow, torch.linspace(0, 3, 10_000)
    power, fog = fit(glow, distances, glow(distances, 2.0, 0.5))
    if distributed.get_rank() == 0:
        print(f"power {power:.3f} (truly 2), fog {fog:.3f} (truly 0.5)")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
