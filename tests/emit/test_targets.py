"""A target is a record and a folder of templates, even if its language is not like C."""

import ast
from dataclasses import replace
from pathlib import Path

from slangdiff import emit
from slangdiff.backends.opencl.target import OPENCL
from slangdiff.emit.bindings import Pointers
from slangdiff.emit.expressions import ZERO, Name, index, linear, operate, variable, whole
from slangdiff.emit.standalone import Unit, translate
from slangdiff.emit.targets import C_LIKE, POINTERS, Spelling, Target, call
from slangdiff.front.lower import Lowering
from slangdiff.front.sema.program import check_text
from slangdiff.ir.types import BOOL, F32, I32
from slangdiff.pipeline import Pipeline

TEMPLATES = {
    "module.toy.j2": "{% for function in functions %}{{ function }}\n{% endfor %}",
    "function.toy.j2": """
        {% from "statements.j2" import block %}
        {% macro declare(x) %}
        {% set type = "array<%s, %d>" % (x.type, x.shape[0]) if x.shape else x.type %}
        {{ x.name }}: {{ "ptr<function, %s>" % type if x.is_reference else type }}
        {%- endmacro %}
        fn {{ function.name }}({% for x in function.parameters %}{{ declare(x) | trim }}, {% endfor %})
        {{- " -> " ~ function.result if function.result != "void" }} {
        {{ block(function.body) }}
        }
    """,
    "statements.j2": """
        {% macro block(statements) %}
        {% for s in statements %}
        {% if s.kind == "Declare" %}
        {{ "let" if s.is_constant else "var" }} {{ s.name }}: {{ s.type }}{{ " = " ~ s.value if s.value }};
        {% elif s.kind == "DeclareArray" %}
        var {{ s.name }}: array<{{ s.type }}, {{ s.length }}>;
        {% elif s.kind == "Assign" %}
        {{ s.target }} {{ s.operator }} {{ s.value }};
        {% elif s.kind == "Repeat" %}
        for (var {{ s.counter }} = 0; {{ s.counter }} < {{ s.count }}; {{ s.counter }}++) {
        {{ block(s.body) }}
        }
        {% elif s.kind == "Branch" %}
        if {{ s.condition }} { {{ block(s.then) }} } else { {{ block(s.otherwise) }} }
        {% elif s.kind != "Comment" %}
        {{ "return " if s.kind == "Return" }}{{ s.value }};
        {% endif %}
        {% endfor %}
        {% endmacro %}
    """,
}
SHADER = """
    struct Pair { float2 v; int n; };
    void bump(inout float a[3], int k) { a[k] += 1.0; }
    float f(inout Pair p, inout float a[3], bool twice) {
        float own[3] = { 1.0, 2.0, 3.0 };
        bump(own, p.n);
        float y = select(twice, 2.0, float(p.n));
        for (int i = 0; i < p.n; i++) y *= own[i];
        p.v = float2(y, a[0]);
        a[1] = y;
        return y;
    }
"""


def translated(target, source=SHADER):
    program = check_text(source)
    export = Lowering(program).export(program.find("f"))
    return translate(Pipeline(optimize=False), [Unit(export, {"primal": export})], target, with_kernels=False).source


def unlike_c(folder):
    for name, text in TEMPLATES.items():
        (folder / name).write_text(text)
    spellings = {"select": Spelling("select({2}, {1}, {0})"), "cast": call("{type}"), "construct": call("{type}")}
    spellings |= {"group": Spelling("i32(group.x)"), "lane": Spelling("i32(lane.x)")}
    return Target(
        name="toy",
        title="Toy",
        templates=folder,
        extension="toy",
        bindings=Pointers,
        scalars={BOOL: "bool", I32: "i32", F32: "f32"},
        vectors={F32: "vec{}f"},
        matrices={},
        literals={I32: "", F32: "f"},
        spellings=C_LIKE | POINTERS | spellings,
        keywords=frozenset(),
        reserved=frozenset(),
        reserved_pattern=OPENCL.reserved_pattern,
        infinity="sd_infinity_f()",
        nan="sd_nan_f()",
        arrays_decay=False,
        selects_lazily=False,
    )


def test_a_target_brings_its_own_statements_declarations_and_references(tmp_path):
    code = translated(unlike_c(tmp_path))

    assert "fn f(p: ptr<function, Pair>, a: ptr<function, array<f32, 3>>, twice: bool, ) -> f32" in code
    assert "fn f_bump_impl(a: ptr<function, array<f32, 3>>, k: i32, )" in code
    assert "f_bump_impl(&own, p_n);" in code
    assert "f_impl((*p).v.x, (*p).v.y, (*p).n, twice, a, &" in code
    assert "let y: f32 = select(f32(p_n), 2.0f, twice);" in code
    assert "var y_2: f32 = y;" in code
    assert "(*a)[1] = y_2;" in code
    assert "(*p).v = vec2f(" in code
    assert "?" not in code


def test_a_target_may_reuse_the_templates_of_another():
    assert translated(replace(OPENCL, name="toy")) == translated(OPENCL)


def test_an_expression_is_a_tree_and_the_string_that_it_prints_as():
    i = variable(Name("i"))
    element = index(Name("a"), linear([(operate("sub", i, whole(1)), 3), (whole(2), 4), (ZERO, 5)]))

    assert element == "a[3 * (i - 1) + 8]"
    assert [x.kind for x in (element, *element.operands)] == ["Index", "Name", "Operation"]
    assert element.reads == {"i"}


def test_the_emitter_does_not_search_the_code_that_it_has_written():
    searches = {"startswith", "endswith", "removeprefix", "removesuffix", "isdecimal", "find", "rsplit", "split"}
    for name in "expressions", "speller", "body", "functions", "signatures", "storage", "bindings", "module":
        tree = ast.parse(Path(emit.__file__).with_name(f"{name}.py").read_text())
        assert not searches & {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}, name
