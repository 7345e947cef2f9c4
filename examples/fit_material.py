"""Translates a BRDF, checks its gradients, and recovers a material from its appearance by gradient descent."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from fitting import minimise

import slangdiff as sd

ROOT = Path(__file__).resolve().parents[1]
SHADER = ROOT / "shaders" / "brdf.slang"
TRUTH = {"albedo": [0.8, 0.35, 0.1], "roughness": 0.4, "metallic": 0.7}
GUESS = {"albedo": [0.5, 0.5, 0.5], "roughness": 0.8, "metallic": 0.2}


def translate(output: Path) -> None:
    output.parent.mkdir(exist_ok=True)
    subprocess.run([sys.executable, "-m", "slangdiff", "translate", SHADER, "-o", output], check=True)
    print(f"Wrote brdf, brdf_fwd and brdf_bwd to {output}: {len(output.read_text().splitlines())} lines of OpenCL C.")


def directions(rng: np.random.Generator, count: int, spread: float) -> np.ndarray:
    """Unit vectors around the z axis."""
    vectors = np.c_[rng.uniform(-spread, spread, (count, 2)), np.ones(count)]
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def fit(brdf, count: int = 4096, steps: int = 400) -> dict[str, np.ndarray]:
    """Descends the squared error. All samples share the material, so `vjp` sums its gradient over them."""
    rng = np.random.default_rng(0)
    scene = {name: directions(rng, count, spread) for name, spread in (("normal", 0.6), ("view", 0.5), ("light", 1.0))}
    observed = brdf(**TRUTH, **scene)

    def objective(material, _):
        colour, back = brdf.pullback(material | scene, wrt=material)
        residual = colour - observed
        return np.sum(residual**2) / count, back(2 * residual / count)

    return minimise(objective, GUESS, dict.fromkeys(GUESS, 0.03), steps, dict.fromkeys(GUESS, (0.02, 1.0)))


def main() -> int:
    print("1. Translate")
    translate(ROOT / "build" / "brdf.cl")

    print("\n2. Check the derivatives against finite differences")
    brdf = sd.load(SHADER).brdf
    report = sd.gradcheck(brdf)
    print(report)

    print("\n3. Recover a material")
    material = fit(brdf)
    print(f"\n  {'':10}{'guess':22}{'recovered':22}truth")
    for name in material:
        cells = (" ".join(f"{x:.3f}" for x in np.ravel(values[name])) for values in (GUESS, material, TRUTH))
        print(f"  {name:10}" + "".join(f"{cell:22}" for cell in cells).rstrip())
    recovered = all(np.allclose(material[name], TRUTH[name], atol=0.01) for name in TRUTH)
    return 0 if report and recovered else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except sd.Error as error:
        sys.exit(f"error: {error}")
