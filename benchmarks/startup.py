"""What the caches save: the processor time of a whole process that loads a shader and takes one gradient."""

import os
import subprocess
import sys
import tempfile

from benchmarks.peers import shader
from benchmarks.timing import cpu_seconds

CALLS = {
    "brdf": "f.vjp((ones((64, 3)), ones(64), ones(64), *ones((3, 64, 3))), 1.0)",
    "gaussian": "f.vjp((*ones((2, 64, 3)), ones((64, 4)), ones((64, 16, 3)), eye(3), ones(3), ones(2)), {'conic': 1})",
}


def seconds(name: str, **variables: str) -> float:
    path = shader(name)
    script = f"import slangdiff; from numpy import eye, ones; f = slangdiff.load({str(path)!r}).{name}; {CALLS[name]}"
    before = cpu_seconds()
    subprocess.run([sys.executable, "-c", script], env=os.environ | variables, check=True)
    return cpu_seconds() - before


def main() -> None:
    print(f"{'':10}{'no cache':>12}{'the driver':>12}{'both':>12}")
    for name in CALLS:
        with tempfile.TemporaryDirectory() as folder:
            both = {"POCL_CACHE_DIR": f"{folder}/pocl", "SLANGDIFF_CACHE": f"{folder}/ours"}
            times = [seconds(name, **both)]
            for variables in (both | {"SLANGDIFF_CACHE": "off"}, both):
                times.append(min(seconds(name, **variables) for _ in range(3)))
        print(f"{name:10}" + "".join(f"{time:10.2f} s" for time in times))


if __name__ == "__main__":
    main()
