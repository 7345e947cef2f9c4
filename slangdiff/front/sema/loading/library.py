"""The names that every program has: built-in types, the prelude, and the parts of Slang's library that we lack."""

from __future__ import annotations

import re

from slangdiff.front import prelude
from slangdiff.front.dialects import Dialect
from slangdiff.front.prelude import Chunk, variadic
from slangdiff.front.sema.loading.declare import declare, declare_members, make
from slangdiff.front.sema.model.scopes import Module
from slangdiff.front.sema.model.symbols import Interface, Nominal, Struct, Symbol
from slangdiff.front.sema.model.types import (
    DOUBLE,
    FLOAT,
    HALF,
    INT,
    INT64,
    SCALARS,
    UINT,
    UINT64,
    VOID,
    MatrixType,
    Type,
    VectorType,
)
from slangdiff.front.sema.model.world import World

_SCALARS = {scalar.name: scalar for scalar in SCALARS} | {
    "int32_t": INT,
    "uint32_t": UINT,
    "dword": UINT,
    "float16_t": HALF,
    "float32_t": FLOAT,
    "float64_t": DOUBLE,
    "intptr_t": INT64,
    "uintptr_t": UINT64,
    "size_t": UINT64,
    "usize_t": UINT64,
    "ssize_t": INT64,
    "UINT": UINT,
}
_SIZES = (1, 2, 3, 4)
_SIZED_NAME = re.compile(r"(\w+?)([1-4])(?:x([1-4]))?")

_LACKING = {
    "this kind of texture or sampler": [
        r"(RW|W|RasterizerOrdered|Feedback|Depth)?Texture(1D|2D|3D|Cube|Footprint)\w*",
        r"(RW|RasterizerOrdered)?(Sampler|SubpassInput|SAMPLER_FEEDBACK)\w*",
        "CheckAccessFullyMapped",
    ],
    "this kind of buffer": [
        "(RW|RasterizerOrdered|RasterizerOrderedByteAddress)?Buffer",
        "(Append|Consume|RasterizerOrdered)StructuredBuffer",
        "(Texture|GLSLShaderStorage|I(RW)?Physical)Buffer",
    ],
    "this wave operation": [r"(Wave|Quad)[A-Z]\w+", r"subgroup[A-Z]\w+"],
    "this kind of pointer": ["(Const|Native|Null)Ptr"],
    "a descriptor handle": [
        "Descriptor(Handle|Access|Kind)",
        "IOpaqueDescriptor",
        r"\w*Bindless\w+",
        "defaultGetDescriptorFromHandle",
        r"__DynamicResource\w*",
        "(Resource|Sampler)DescriptorHeap",
        "nonuniform",
    ],
    "this atomic operation": [r"Interlocked[A-Z]\w+", r"__atomic_\w+"],
    "a memory fence that waits for no thread": [r"memoryBarrier\w*"],
    "a screen-space derivative": ["(dd[xy]|fwidth)(_coarse|_fine)?", "clip"],
    "ray tracing": [
        "RaytracingAccelerationStructure",
        "Ray(Desc|Query)",
        "Trace(Motion)?Ray",
        "(Ignore|Report)Hit",
        "AcceptHitAndEndSearch",
        "HitObject",
        r"DispatchRays\w+",
        r"(RAY_FLAG|RAYQUERY_FLAG|HIT_KIND|COMMITTED|CANDIDATE)\w*",
        "(World|Object)Ray(Origin|Direction)",
        "Ray(TMin|TCurrent|Flags|CurrentTime)",
        "(Instance|Primitive|Geometry)Index",
        "(ObjectToWorld|WorldToObject)(3x4|4x3)?",
        "InstanceID",
        "Hit(Kind|TriangleVertexPosition)",
        "BuiltInTriangleIntersectionAttributes",
        "CallShader",
        "ReportHitOptix",
        "(Maybe)?ReorderThread",
    ],
    "a cooperative matrix": [r"(I|IFloatingPoint)?[Cc]oop(Mat|Element)\w*", "linalg"],
    "this function of cooperative vectors": [r"coopVec\w+"],
    "a product of 8-bit floats": ["__eight_bit_float"],
    "an outer product that is not summed in `Float16` or `Float32`": ["__other_accumulator"],
    "a string": ["(Native)?String", "string", "getStringHash"],
    "a custom store for a tensor's derivatives": ["IDiffTensorWrapper"],
    "a mesh stage": ["Output(Vertices|Indices|Primitives)", "SetMeshOutputCounts", "DispatchMesh"],
    "a graphics stage": [
        "(Point|Line|Triangle)Stream",
        "(In|Out)putPatch",
        r"(EvaluateAttribute|GetAttribute|GetRenderTarget)\w+",
        r"Process\w+TessFactors\w*",
        "IsHelperLane",
        "(begin|end)InvocationInterlock",
    ],
    "this part of slangpy": [
        "ISizedArray",
        "CallShapeInfo",
        "Context[0-5N]D",
        r"(Grid|CallId|ThreadId|RandFloat|WangHash)Arg",
        r"wang_hash\w*",
    ],
    "this part of Slang's library": [
        "abort",
        "Workgroup(Size|Count)",
        "MemoryOrder",
        r"getRealtimeClock\w*",
        "clock(2x32)?ARB",
        "msad4",
        "D3DCOLORtoUBYTE4",
        "NullDifferential",
        "__is(Bool|Int|UnsignedInt|Float|Half|Vector)",
        "Ref",
        "nextafter",
        r"(un)?pack(_|[US]norm|U?[Ii]nt)\w+",
        r"\w+DataLayout",
        "saturated_cooperation",
        "isNullDifferential",
        "__floatAsInt",
        "__isSignedInt",
        "__return_val",
    ],
    "a user-defined attribute": ["_AttributeTargets"],
}


def builtin_type(name: str) -> Type | None:
    """The type with a name such as `int`, `float3` or `double2x4`."""
    if name in _SCALARS or name == "void":
        return _SCALARS.get(name, VOID)
    match = _SIZED_NAME.fullmatch(name)
    if match is None or match[1] not in _SCALARS:
        return None
    element, rows = _SCALARS[match[1]], int(match[2])
    return MatrixType(element, rows, int(match[3])) if match[3] else VectorType(element, rows)


def lacking(name: str) -> str | None:
    """The feature that we lack, if `name` belongs to one."""
    matches = (feature for feature, patterns in _LACKING.items() if re.fullmatch("|".join(patterns), name))
    return next(matches, None)


def known_names(dialect: Dialect) -> list[str]:
    if dialect.names is not None:
        return [name for name in dialect.names if not name.startswith("__")]
    vectors = [f"{name}{size}" for name in ("float", "int", "uint") for size in _SIZES]
    return [name for name in (*_SCALARS, *vectors, *prelude.index().names) if not name.startswith("__")]


class Builtins:
    """One program's copy of the prelude, declared piece by piece as names are asked for."""

    def __init__(self, world: World) -> None:
        self.module = Module(world, "prelude")
        self.has_cooperative_vectors = False
        self._index = prelude.index()
        self._declared: set[Chunk] = set()
        self._variadics: dict[tuple[str, int], Nominal] = {}

    def find(self, name: str) -> list[Symbol]:
        self.has_cooperative_vectors |= "oopVec" in name
        if self.has_cooperative_vectors:  # first, so that they win a tie with the generic forms
            self._declare(self._index.cooperative.get(name, []))
        self._declare(self._index.names.get(name, []))
        return self.module.tables[()].get(name, [])

    def interface(self, name: str) -> Interface:
        (found,) = self.find(name)
        assert isinstance(found, Interface)
        return found

    def struct(self, name: str) -> Struct:
        (found,) = self.find(name)
        assert isinstance(found, Struct)
        return found

    def declare_providers(self, member: str) -> None:
        """Declare the interfaces and extensions that have a member of this name."""
        self._declare(self._index.members.get(member, []))

    def declare_conformances(self, interface: Interface) -> None:
        if interface.is_prelude:
            self._declare(self._index.conformances.get(interface.name, []))

    def variadic(self, name: str, size: int) -> Nominal:
        if (name, size) not in self._variadics:
            first, *extensions = prelude.declarations(variadic.chunk(name, size))
            symbol = make(first, self.module.scope, None)
            assert isinstance(symbol, Nominal)
            self._variadics[name, size] = symbol
            declare_members(symbol)
            for extension in extensions:
                declare(extension, self.module.scope, None)
        return self._variadics[name, size]

    def _declare(self, chunks: list[Chunk]) -> None:
        for chunk in chunks:
            if chunk not in self._declared:
                self._declared.add(chunk)
                for declaration in prelude.declarations(chunk):
                    declare(declaration, self.module.scope, None)


def is_named(symbol: Symbol, name: str) -> bool:
    """Whether `symbol` is the prelude's declaration of that name."""
    return symbol.name == name and symbol.is_prelude
