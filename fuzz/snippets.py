"""Declarations that are the same in every program. `@` stands for a name."""

GENERATOR = """static uint @state = 12345u;
float @random() {
@state = @state * 1664525u + 1013904223u;
return float(@state >> 20) / 4096.0;
}"""

WRITTEN_OUT = """[Differentiable]
DifferentialPair<float> @_fwd(DifferentialPair<float> a, DifferentialPair<float> b) {{
float x = a.p, y = b.p;
return diffPair({0}, ({1}) * a.d + ({2}) * b.d);
}}
[Differentiable]
void @_bwd(inout DifferentialPair<float> a, inout DifferentialPair<float> b, float d) {{
float x = a.p, y = b.p;
a = diffPair(x, ({1}) * d);
b = diffPair(y, ({2}) * d);
}}
[ForwardDerivative(@_fwd)] [BackwardDerivative(@_bwd)]
float @(float x, float y) {{ return {0}; }}"""

# A thread gets its own value back from those of its wave, so the oracle can run it alone.
THROUGH_THE_WAVE = """[ForwardDerivative(@_fwd)] [BackwardDerivative(@_bwd)]
float @_same(float x) {
uint own = WaveActiveSum(asuint(x)) - WaveMaskSum(~WaveGetLaneEqMask().x, asuint(x));
return WaveReadLaneAt(asfloat(own), WaveGetLaneIndex());
}
[Differentiable]
DifferentialPair<float> @_fwd(DifferentialPair<float> a) { return diffPair(@_same(a.p), @_same(a.d)); }
[Differentiable]
void @_bwd(inout DifferentialPair<float> a, float d) { a = diffPair(a.p, @_same(d)); }
[Differentiable]
float @(float x, float y) { return x > y ? sin(@_same(x)) * y : x - y; }"""

_ANY_FLOAT = """[Differentiable]
T @<T : __BuiltinFloatingPointType>(T x, T y) { return x * sin(y) + T(0.5) * y; }"""

_COOPERATIVE = """[Differentiable]
float @(float x, float y) {
var v = CoopVec<float, 9>(x);
v[int(3.5 + 3.0 * sin(y))] = y;
v = max(tanh(v), v * 0.5) - CoopVec<float, 9>(x, y, 1, 2, 3, 4, 5, 6, x * y) * 0.25;
return v[0] * v[3] + v[8];
}"""

_PRINTING = """[Differentiable]
float @(float x, float y) { if (x < y) printf("", x, y *= 0.5); return x * y; }"""

HALVES = """[Differentiable]
float @(float x, float y) {
half2 v = half2(sin(x), cos(y));
v *= 0.25h * v.yx + 0.5h;
return x + 0.125 * dot(v, half2(0.5h, -0.3h));
}"""

_OPTIONAL = """[Differentiable]
float @(float x, float y) {
Optional<float2> found = none;
for (int i = 0; i < 3; i++) if (x * i > y) found = float2(x * y, i);
if (let v = found) return v.x * v.y;
return y;
}"""

_OWN_DIFFERENTIAL = """struct @_Slope : IDifferentiable { float du; float dv[2]; }
struct @_Point : IDifferentiable {
typealias Differential = @_Slope;
[DerivativeMember(@_Slope.dv)] float v[2];
no_diff int k;
[DerivativeMember(@_Slope.du)] float u;
}
[Differentiable]
@_Point operator*(@_Point p, float s) {
p.v[p.k] *= s * p.u;
return p;
}
[Differentiable]
float @(float x, float y) {
@_Point p = { { x, y }, x > y ? 1 : 0, sin(y) };
p = p * x;
return p.v[0] - p.v[1];
}"""

_SUBSTITUTED = """[Differentiable]
float @_stand_in(float x, float y) { return y * cos(x); }
[PrimalSubstitute(@_stand_in)]
float @(float x, float y) { return cos(x) * y; }"""

_ASSOCIATED = """interface @_IMap {
associatedtype Image : IDifferentiable;
[Differentiable] static Image into(float x);
[Differentiable] static float back(Image image);
}
struct @_Circle : @_IMap {
typealias Image = float2;
[Differentiable] static float2 into(float x) { return float2(cos(x), sin(x)); }
[Differentiable] static float back(float2 image) { return image.x * image.y; }
}
[Differentiable] float @_through<M : @_IMap>(float x) { return M.back(M.into(x)); }
[Differentiable] float @(float x, float y) { return @_through<@_Circle>(x * y); }"""

_POINTERS = """void @_count(int* tally, int n) { for (int* p = tally + 2; p >= tally; p--) *p += n++; }
[Differentiable]
float @(float x, float y) {
int tallies[4] = { 1, 0, 2, 0 };
int spare = 2;
int* chosen = x > y ? &tallies[1] : &spare;
@_count(&tallies[x > 0.3 ? 1 : 0], *chosen);
return sin(x * *chosen) + 0.1 * y * ((int2*)&tallies[2])->y;
}"""

_LAMBDAS = """[Differentiable] float @_twice<F : IDifferentiableFunc<float, float>>(F f, float x) { return f(f(x)); }
[Differentiable] void @_add<each T : __BuiltinFloatingPointType>(inout float sum, expand each T terms) {
expand sum += sin((each terms).toFloat());
}
[Differentiable]
float @(float x, float y) {
let bend = (float t) => { if (t > y) return sin(t * x); return t - y; };
x = cos(y);
@_add(x, bend(0.3), bend(x), @_twice((float t) => t * cos(t), y));
return x;
}"""

_THROWING = """struct @_Miss : IDifferentiable { float by; int side : 3; uint tries : 5; }
[Differentiable] float @_root(float x) throws @_Miss {
if (x > 0.2) return sqrt(x);
@_Miss miss;
miss.by = 0.2 - x;
miss.side = x < -0.5 ? -3 : 5;
throw miss;
}
[Differentiable]
float @(float x, float y) {
float sum = 0.0;
for (int i = 0; i < 3; i++) do {
defer sum *= 0.5;
sum += y * try @_root(x + sin(i * y));
} catch (miss : @_Miss) { if (i == 1) break; sum += sin(miss.by) * miss.side; }
return sum;
}"""

# Each declares `float @(float x, float y)`.
BINARY = [_ANY_FLOAT, _OPTIONAL, _OWN_DIFFERENTIAL, _SUBSTITUTED, _ASSOCIATED]
# Likewise, but the reference compiler lacks them or gives them no derivative.
OUR_BINARY = [_COOPERATIVE, _PRINTING, _POINTERS, _LAMBDAS, _THROWING]

INTERFACE = """interface @ : IDifferentiable {
[Differentiable] float size();
[Differentiable] float eval(float t);
[mutating] [Differentiable] float move(float t);
}"""

BOX = """struct @<T : IDifferentiable, let N : int> : IDifferentiable {
float weight;
T held;
float more[N];
}"""

# `@` is a float member.
ACCESSORS = """property scaled : float {
[Differentiable] get { return 0.5 * @; }
[Differentiable] set { @ = 2.0 * newValue; }
}
__subscript(int k) -> float {
[Differentiable] get { return @ + k; }
[Differentiable] set { @ = newValue - k; }
}
"""
