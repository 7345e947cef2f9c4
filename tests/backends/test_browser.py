"""A browser has its own compiler of WGSL, which is stricter than wgpu's. These run in headless Chromium."""

import functools
import json
import os
import re
import shutil
import signal
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from pendulum import slopes

from slangdiff.cli import main

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
FLAGS = """
    --headless --no-sandbox --enable-logging=stderr --disable-background-networking --disable-component-update
    --enable-unsafe-webgpu --use-webgpu-adapter=swiftshader
"""
LOGGED = re.compile(r'CONSOLE\W+\d+\W*\] "(.*)", source:', re.DOTALL)
PATIENCE_SECONDS = 300

VALIDATOR = """<script type="module">
    const device = await (await navigator.gpu.requestAdapter()).requestDevice(), faults = [];
    for (const name of %s) {
        const module = device.createShaderModule({ code: await (await fetch(name)).text() });
        faults.push(...(await module.getCompilationInfo()).messages.map((x) => `${name}:${x.lineNum}: ${x.message}`));
    }
    console.log(JSON.stringify(faults));
</script>"""

AWKWARD = """
    struct Cell { uint8_t flag; int16_t offset; float weight; };
    RWStructuredBuffer<Cell> cells;
    RWStructuredBuffer<int> counts;
    uniform bool flags[3];
    uniform float2x2 m;
    groupshared float room[8];
    groupshared int most;
    [numthreads(8, 1, 1)] void f(uint3 id : SV_DispatchThreadID, uint lane : SV_GroupIndex) {
        for (int k = 0; k < counts[id.x]; k++) {
            room[lane] = k;
            InterlockedMax(most, k);
            GroupMemoryBarrierWithGroupSync();
            InterlockedAdd(cells[0].weight, room[7 - lane]);
        }
        int old;
        counts[2] = WaveActiveSum(counts[lane]);
        InterlockedCompareExchange(counts[1], 2, most, old);
        float x = cells[lane].weight, y = flags[lane] ? m[0][1] : 3.4028235e38, zero = 0;
        int i = old; uint u = lane; int8_t c = int8_t(x); uint16_t s = uint16_t(y);
        i = (i / int(x) % i << i >> i) + abs(i) + firstbithigh(i) + countbits(i) + (c / c % c << c) + abs(c);
        u = (u / uint(x) % u << u >> u) + firstbithigh(u) + (s / s % s >> s) + -s + -u;
        x = pow(x, y) + asin(x) + acos(x) + atan(x) + sinh(x) + cosh(x) + tanh(x) + asinh(x) + acosh(x) + atanh(x);
        cells[lane].flag += uint8_t(u);
        cells[lane].offset = int16_t(i + x % y + log(zero) + x / zero);
    }
"""


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def logged_by(page):
    """The first thing that the page writes to the console."""
    if not shutil.which("chromium"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=page.parent)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = ["chromium", *FLAGS.split(), f"--user-data-dir={page.parent / 'profile'}"]
        command += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost"]
        command += [f"http://localhost:{server.server_port}/{page.name}"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as browser:
            stop = functools.partial(os.killpg, browser.pid, signal.SIGKILL)
            (timer := threading.Timer(PATIENCE_SECONDS, stop)).start()
            output = ""
            while not (found := LOGGED.search(output)) and (line := browser.stderr.readline()):
                output += line
            timer.cancel()
            stop()
        server.shutdown()
    assert found, output
    return found[1]


def test_the_example_page_shows_the_slopes_of_the_pendulum(tmp_path):
    files = ["-o", str(tmp_path / "pendulum.wgsl"), "--reflect", str(tmp_path / "pendulum.json")]
    assert main(["translate", str(ROOT / "shaders" / "pendulum.slang"), "-t", "wgsl", "--mode", "bwd", *files]) == 0
    text = logged_by(Path(shutil.copy(ROOT / "examples" / "pendulum.html", tmp_path)))
    # WGSL allows `sin` and `cos` an error of 2^-11.
    assert_allclose([float(x) for x in re.findall(r"slope = (\S+)", text)], slopes(100), atol=2**-11, err_msg=text)


def test_a_browser_accepts_what_translate_writes_without_warnings(tmp_path):
    (awkward := tmp_path / "awkward.slang").write_text(AWKWARD)
    jobs = [[x] for x in (awkward, *(ROOT / "shaders" / f"{x}.slang" for x in ("brdf", "mlp", "bilinear")))]
    jobs += [[awkward, "-O0"]]
    jobs += [[ROOT / "tests" / "emit" / "signatures.slang", "-fapply", "-fchoose", "-fshade", "--functions-only"]]
    names = [f"{job[0].stem}_{k}.wgsl" for k, job in enumerate(jobs)]
    for job, name in zip(jobs, names, strict=True):
        assert main(["translate", *map(str, job), "-t", "wgsl", "-o", str(tmp_path / name)]) == 0
    (tmp_path / "validator.html").write_text(VALIDATOR % json.dumps(names))
    assert logged_by(tmp_path / "validator.html") == "[]"
