"""Small networks, whose layers are written in many of the ways in which people multiply a matrix and a vector."""

from __future__ import annotations

from collections.abc import Callable
from random import Random
from typing import Any

import numpy as np

from fuzz.large.pieces import Parameter, Piece

_WIDTHS = (3, 8, 9, 11, 16, 19)
# The ReLU's argument is odd, and so never on the kink.
_ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "{}": lambda x: x,
    "max(2 * {} + 1, 0.0)": lambda x: (2 * x + 1).relu(),
    "({0} > 0 ? {0} : -{0})": lambda x: x.where(x > 0, -x),
}
# `W` is a weight, `B` a bias, and `ROWS` and `COLUMNS` are the heads of loops over `i` and `j`.
_NESTS = [
    "ROWS {\nfloat s = B;\nCOLUMNS s += W * x[j];\ny[i] = ACTIVE(s);\n}",
    "ROWS {\nfloat s = 0;\nCOLUMNS s = fma(x[j], W, s);\ns += B;\ny[i] = ACTIVE(s);\n}",
    "ROWS {\nfloat s = B, t = 0;\nCOLUMNS { s -= W * x[j]; t += x[j] * W; }\ns += 2 * t;\ny[i] = ACTIVE(s);\n}",
    "ROWS {\ny[i] = B;\nCOLUMNS y[i] += W * x[j];\ny[i] = ACTIVE(y[i]);\n}",
    "ROWS y[i] = B;\nCOLUMNS ROWS y[i] += x[j] * W;\nROWS y[i] = ACTIVE(y[i]);",
    "ROWS y[i] = B;\nCOLUMNS {\nfloat v = x[j];\nROWS y[i] += v * W;\n}\nROWS y[i] = ACTIVE(y[i]);",
]
_TRIANGLE = "ROWS {\nfloat s = B;\nCOLUMNS s += j <= i ? W * x[j] : 0.0;\ny[i] = ACTIVE(s);\n}"
_MUL = "vector<float, IN> v;\nCOLUMNS v[j] = x[j];\nlet u = PRODUCT;\nROWS y[i] = u[i] + B;\nROWS y[i] = ACTIVE(y[i]);"

Layer = Callable[[Any], Any]
# How a layer `@` takes `x` to `y`, given the integer `n`. The last needs a square one.
_USES: dict[str, Callable[[Layer, Any, Any], Any]] = {
    "y = @(x);": lambda layer, x, n: layer(x),
    "if (n > 0) y = @(x);": lambda layer, x, n: layer(x) * (n > 0),
    "y = @(x);\nCOLUMNS x[j] -= n;\nlet z = @(x);\nROWS y[i] -= 2 * z[i];": (
        lambda layer, x, n: layer(x) - 2 * layer(x - n)
    ),
    "y = x;\nfor (int k = 0; k < n; k++) y = @(y);": lambda layer, x, n: layer(layer(x)).where(
        n > 1, layer(x).where(n > 0, x)
    ),
}


def _loop(rng: Random, counter: str, count: int) -> str:
    if rng.random() < 0.15:
        return f"for (int {counter} = {count - 1}; {counter} >= 0; {counter}--)"
    return f"for (int {counter} = 0; {counter} < {count}; {counter}++)"


class _Layer:
    def __init__(self, rng: Random, number: int, columns: int) -> None:
        self.name, self.columns, self.use = f"w{number}", columns, rng.choice(list(_USES))
        self.rows = rows = columns if "y = x" in self.use else rng.choice(_WIDTHS)
        self.activation, self.nest = rng.choice(list(_ACTIVATIONS)), rng.choice([*_NESTS, _TRIANGLE, _MUL])
        self.is_transposed = rng.random() < 0.5
        (first, a), (second, b) = [("i", rows), ("j", columns)][:: -1 if self.is_transposed else 1]
        more, wider = rng.choice((0, 0, 2, -1)), rng.choice((0, 0, 1, -1))  # a tensor need not fit the loops
        stride = rng.choice((b, b, b + 1, 1, -1, 0))  # rows may overlap, as in a convolution
        start = max(-stride, 0) * (a - 1)
        self.places = start + stride * np.arange(a)[:, None] + np.arange(b)  # in a flat array
        length = int(self.places.max()) + 1
        stores = [
            (f"matrix<float, {a}, {b}> @", (a, b), f"w[{first}][{second}]"),
            (f"float @[{a}][{b}]", (a, b), f"w[{first}][{second}]"),
            *[(f"float @[{length}]", (length,), f"w[{start} + {first} * {stride} + {second}]")] * 2,
            ("DiffTensorView @", (a + more, b + wider), f"w[{first}, {second}]"),
            ("DiffTensor<float, 2> @", (a + more, b + wider), f"w[{first}, {second}]"),
        ]
        declaration, shape, self.weight = stores[0] if self.nest is _MUL else rng.choice(stores)
        self.weights = Parameter(self.name, declaration, shape, (-1, 0, 1), sharing=0.9)
        self.has_bias = rng.random() < 0.4  # which is then the first column, so that the weights are read twice
        self.heads = {"ROWS": _loop(rng, "i", rows), "COLUMNS": _loop(rng, "j", columns)}

    def spelled(self, text: str) -> str:
        words = self.heads | {f"ACTIVE({x})": self.activation.format(x) for x in ("s", "y[i]")}
        words |= {"PRODUCT": "mul(v, w)" if self.is_transposed else "mul(w, v)", "IN": str(self.columns)}
        words |= {"W": self.weight, "B": self.weight.replace("j", "0") if self.has_bias else "1.0"}
        for word, meaning in words.items():
            text = text.replace(word, meaning)
        return text

    def function(self) -> str:
        parameters = f"float x[{self.columns}], {self.weights.declaration.replace('@', 'w')}"
        body = f"float y[{self.rows}];\n{self.spelled(self.nest)}\nreturn y;"
        return f"[Differentiable] float[{self.rows}] ${self.name}({parameters}) {{\n{body}\n}}\n"

    def statements(self, given: str, result: str) -> str:
        use = self.spelled(self.use).replace("@(x)", "@(x, #)").replace("@(y)", "@(y, #)")
        use = use.replace("@", f"${self.name}").replace("#", self.name)
        inner = f"float x[{self.columns}] = {given};\nfloat y[{self.rows}] = {{}};\n{use}\n{result} = y;"
        return f"float {result}[{self.rows}];\n{{\n{inner}\n}}"

    def value(self, args: Any, x: Any) -> Any:
        from torch.nn.functional import pad

        w, (a, b) = getattr(args, self.name), self.places.shape
        if self.weights.is_tensor:
            w = pad(w, (0, b - w.shape[1], 0, a - w.shape[0]))[None]
        elif len(self.weights.shape) == 1:
            w = w[:, self.places]
        w = w.mT if self.is_transposed else w
        bias, w = w[..., 0] if self.has_bias else 1, w.tril() if self.nest is _TRIANGLE else w
        activation = _ACTIVATIONS[self.activation]
        return _USES[self.use](lambda x: activation((w * x[:, None]).sum(2) + bias), x, args.n[:, None])


def write(rng: Random) -> Piece:
    layers = [_Layer(rng, 0, rng.choice(_WIDTHS[1:]))]
    if rng.random() < 0.4:
        layers.append(_Layer(rng, 1, layers[0].rows))
    lines = [layer.statements(f"h{k}", f"h{k + 1}") for k, layer in enumerate(layers)]
    last = f"h{len(layers)}[i]"
    lines += ["float total = 0;", layers[-1].spelled(f"ROWS total += {last} * ({last} + i);"), "return total;"]

    def value(args: Any) -> Any:
        x = args.h0
        for layer in layers:
            x = layer.value(args, x)
        return (x * (x + x.new_tensor(range(layers[-1].rows)))).sum(1)

    first = Parameter("h0", f"float @[{layers[0].columns}]", (layers[0].columns,), has_infinities=True)
    parameters = [first, Parameter("n", "int @", values=(0, 1, 1, 2)), *(layer.weights for layer in layers)]
    return Piece(parameters, "\n".join(lines), value, "".join(layer.function() for layer in layers))
