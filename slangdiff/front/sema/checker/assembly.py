"""Inline assembly that only calls a function of C's maths library, which is how shaders get at `log1p` and `expm1`."""

from __future__ import annotations

import re

from slangdiff.front.sema.checker import calls, conversions, names, numeric
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.meanings import Found, Overloads
from slangdiff.front.sema.model.scopes import Scope
from slangdiff.front.sema.model.world import Lacking
from slangdiff.front.syntax import ast

_CALL = re.compile(r"\s*(\w+?)f?\s*\(\s*(?:\$0|\(\$0\))\s*\)\s*")

# The prelude's name for each function that means the same in C and in Slang, or that only C has.
_FUNCTIONS = {
    **{name: name for name in ("sqrt", "rsqrt", "exp", "exp2", "exp10", "log", "log2", "log10")},
    **{name: name for name in ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh")},
    **{name: f"__{name}" for name in ("log1p", "expm1")},
}


def returned(scope: Scope, node: ast.Assembly) -> tree.Stmt:
    frame, call, span = scope.frame, _CALL.fullmatch(node.text), node.span
    assert frame
    parameters = frame.function.syntax.parameters if frame.function else []
    if call and call[1] in _FUNCTIONS and parameters and not frame.this:
        operand = names.as_value(names.resolve(scope, ast.Name(span, parameters[0].name)), span)
        if operand.type == frame.result and numeric.is_of(scope, operand.type, numeric.FLOATS):
            found = [Found(symbol, {}) for symbol in scope.world.library.find(_FUNCTIONS[call[1]])]
            value = calls.call(scope, Overloads(call[1], span, found), [operand], span)
            return tree.Return(span, conversions.coerce(scope, value, frame.result))
    raise Lacking("inline assembly", span)
