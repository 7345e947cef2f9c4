"""Trains a neural texture as a `torch.nn.Module`. The shader reads the module itself, as a struct."""

from pathlib import Path

import torch
from fit_splats import sunset
from fitting import progress
from pictures import save_comparison

import slangdiff as sd

SHADER = Path(__file__).with_name("neural_texture.slang")


class NeuralTexture(torch.nn.Module):
    def __init__(self, shader, cells):
        super().__init__()
        self.shader = shader
        self.features = torch.nn.Parameter(0.1 * torch.randn(cells, cells, 2))
        self.hidden, self.output = torch.nn.Linear(2, 16), torch.nn.Linear(16, 3)

    def forward(self, size):
        return self.shader.colour(self, sd.grid((size, size)), size)


def fit(texture, image, steps=400):
    optimiser = torch.optim.Adam(texture.parameters(), lr=0.04)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in (bar := progress(steps)):
        optimiser.zero_grad()
        loss = torch.nn.functional.mse_loss(texture(len(image)), image)
        loss.backward()
        optimiser.step()
        schedule.step()
        bar.set_postfix_str(f"loss {loss.item():.2e}", refresh=False)


def main():
    torch.manual_seed(0)
    image = torch.tensor(sunset(192), dtype=torch.float32)
    texture = NeuralTexture(sd.load(SHADER), cells=48)
    print(f"Fitting {sum(map(torch.numel, texture.parameters())):,} numbers to a picture of {image.numel():,}")
    before = texture(len(image)).detach()
    fit(texture, image)
    save_comparison("neural_texture", before.numpy(), texture(len(image)).detach().numpy(), image.numpy())


if __name__ == "__main__":
    main()
