"""PyTorch's tracers see a call as one operator."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import slangdiff as sd

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.script")  # PyTorch's own use of it


@pytest.fixture
def m():
    """A new one each time, so that the tracer is the first to look up and lower each function."""
    return sd.load(Path(__file__).with_name("shaders.slang"), device="interpreter")


def new_model(torch, lit):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.power, self.tint = torch.nn.Parameter(torch.tensor(2.0)), torch.nn.Parameter(torch.tensor([1.0, 3.0]))

        def forward(self, x):
            return lit(self, x.sin())

    return Model()


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_a_training_step_compiles_whole_and_once_for_any_length(torch, m, backend):
    model = new_model(torch, lambda lamp, x: m["poly"](m.lit(lamp, x=x), [0.0, 1.0, 0.5]))
    formula = new_model(torch, lambda lamp, x: (y := lamp.power * lamp.tint[1] * x) + 0.5 * y**3)
    loss = torch.compile(lambda x: model(x).square().mean(), fullgraph=True, dynamic=True, backend=backend)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for x in (torch.rand(5), torch.rand(7)):
            ours = torch.autograd.grad(loss(x), [*model.parameters()])
            torch.testing.assert_close(ours, torch.autograd.grad(formula(x).square().mean(), [*formula.parameters()]))


@dataclass
class Ray:
    origin: object
    speed: object
    bounces: int = 1


@pytest.mark.slow
def test_every_kind_of_argument_and_result_is_traced(torch, m):
    nn = torch.nn
    lamps = nn.ModuleList([new_model(torch, None), new_model(torch, None)])
    lamp = nn.ParameterDict({"power": torch.tensor(5.0), "tint": torch.tensor([1.0, 7.0])})
    coefficients, table = nn.ParameterList([*torch.rand(3)]), np.float32([3, 5])

    def everything(x, scale):
        position = x[:2].clone()
        m.step(sd.inplace(position), [scale, x[0]])
        return (
            m.advance(Ray(x[:2], scale), [1.0, 2.0]),
            m.two_lamps(lamps, x) + m.lit(lamp, scale) + m.poly(x, coefficients, _result=torch.empty(3)),
            m.exposed(x, 1, exposure=scale, table=table) + m.look_up(x, 2, scale),
            torch.func.vmap(torch.func.grad(m.poly), (0, None))(x, x),
            m.in_row(x.expand(2, 1, 3), sd.grid(3), x) + m.look_up(x, sd.call_id(), x),
            position,
        )

    compiled, x = torch.compile(everything, fullgraph=True, backend="aot_eager"), torch.rand(3)
    for scale in (0.25, 0.75):
        torch.testing.assert_close(compiled(x, scale), everything(x, scale))


@pytest.mark.filterwarnings("error:Dynamo does not know")  # it has strayed into the compiler
@pytest.mark.slow
def test_what_writes_to_a_buffer_runs_between_graphs(torch, m):
    def write(x, cells):
        m.fill.dispatch(2, cells=cells, exposure=3.0)
        return m.noting(x + 1, 0, cells=cells) * cells.sum() + m.poly.vjp((2.0, [0.0, 0.0, 1.0]), 1.0)["x"]

    assert torch.compile(write, backend="eager")(torch.tensor(1.0), torch.zeros(2)) == 4 * (2 + 3) + 12


def test_opcheck_passes_on_structs_tensors_out_parameters_and_shared_arguments(torch, m):
    from torch.fx.experimental.proxy_tensor import make_fx

    def both(origin, speed, trail):
        return m.advance({"origin": origin, "speed": speed, "bounces": 1}, trail), m.gather(origin, 1, speed)

    def check(operands, key):
        operands = [x.detach().requires_grad_(x.is_floating_point()) for x in operands]
        checked.append(torch.library.opcheck(call, (operands, key)))
        return call(operands, key)

    graph = make_fx(both)(*(inputs := [torch.rand(shape, dtype=torch.float64) for shape in [(3, 2), (), (2,)]]))
    call, checked = torch.ops.slangdiff.call.default, []
    for node in graph.graph.find_nodes(op="call_function", target=call):
        node.target = check
    torch.fx.Interpreter(graph).run(*inputs)
    assert [set(results.values()) for results in checked] == [{"SUCCESS"}] * 2


@pytest.mark.parametrize("strict", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_an_exported_program_runs_and_differentiates_at_any_length(torch, m, strict):
    shapes = [{0: torch.export.Dim("length")}]
    program = torch.export.export(new_model(torch, m.lit), (torch.rand(5),), dynamic_shapes=shapes, strict=strict)
    x = torch.rand(9, requires_grad=True)
    torch.testing.assert_close(torch.autograd.grad(program.module()(x).sum(), x)[0], 6 * x.cos())


@pytest.mark.slow
def test_a_saved_program_brings_its_shader_to_another_process(torch, m, tmp_path):
    torch.export.save(torch.export.export(new_model(torch, m.lit), (torch.rand(5),)), tmp_path / "lamp.pt2")
    script = "import torch, slangdiff.torch; x = torch.rand(5); y = torch.export.load('lamp.pt2').module()(x)\n"
    subprocess.run([sys.executable, "-c", script + "assert torch.allclose(y, 6 * x.sin())"], cwd=tmp_path, check=True)
