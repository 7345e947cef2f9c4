// Functions of whole vectors and matrices.

// Longer vectors are held in arrays. Their products are plain nests of loops, which start from zero.
static const int __LONGEST_SPLIT = 8;

T dot<T : __BuiltinArithmeticType>(T x, T y) { return x * y; }
T dot<T : __BuiltinArithmeticType, let N : int>(vector<T, N> x, vector<T, N> y)
{
    var sum = N > __LONGEST_SPLIT ? T(0) : x[0] * y[0];
    for (int i = N > __LONGEST_SPLIT ? 0 : 1; i < N; i++)
        sum += x[i] * y[i];
    return sum;
}

vector<T, 3> cross<T : __BuiltinArithmeticType>(vector<T, 3> a, vector<T, 3> b)
{
    return a.yzx * b.zxy - a.zxy * b.yzx;
}

// The slope of `sqrt` is finite at zero, so these have a zero derivative there.
T length<T : __BuiltinFloatingPointType>(T x) { return abs(x); }
T length<T : __BuiltinFloatingPointType, let N : int>(vector<T, N> x) { return sqrt(dot(x, x)); }
T distance<T : __BuiltinFloatingPointType>(T x, T y) { return abs(x - y); }
T distance<T : __BuiltinFloatingPointType, let N : int>(vector<T, N> x, vector<T, N> y) { return length(x - y); }

T normalize<T : __BuiltinFloatingPointType>(T x) { return x / abs(x); }
vector<T, N> normalize<T : __BuiltinFloatingPointType, let N : int>(vector<T, N> x) { return x * rsqrt(dot(x, x)); }

vector<T, N> reflect<T : __BuiltinFloatingPointType, let N : int>(vector<T, N> incident, vector<T, N> normal)
{
    return incident - T(2) * dot(normal, incident) * normal;
}

vector<T, N> refract<T : __BuiltinFloatingPointType, let N : int>(vector<T, N> incident, vector<T, N> normal, T eta)
{
    let cosine = dot(normal, incident);
    let k = T(1) - eta * eta * (T(1) - cosine * cosine);
    if (k < T(0))
        return T(0);
    return eta * incident - (eta * cosine + sqrt(k)) * normal;
}

vector<T, N> faceforward<T : __BuiltinFloatingPointType, let N : int>(
    vector<T, N> normal, vector<T, N> incident, vector<T, N> reference)
{
    return dot(reference, incident) < T(0) ? normal : -normal;
}

vector<T, 4> dst<T : __BuiltinFloatingPointType>(vector<T, 4> a, vector<T, 4> b) { return {T(1), a.y * b.y, a.z, b.w}; }

float4 lit(float nDotL, float nDotH, float shininess)
{
    return {1, max(nDotL, 0), nDotL < 0 || nDotH < 0 ? 0 : pow(nDotH, shininess), 1};
}

bool any<T : __BuiltinType>(T x) { return bool(x); }
bool any<T : __BuiltinType, let N : int>(vector<T, N> x)
{
    var result = bool(x[0]);
    for (int i = 1; i < N; i++)
        result |= bool(x[i]);
    return result;
}
bool any<T : __BuiltinType, let R : int, let C : int>(matrix<T, R, C> x)
{
    var result = any(x[0]);
    for (int i = 1; i < R; i++)
        result |= any(x[i]);
    return result;
}

bool all<T : __BuiltinType>(T x) { return bool(x); }
bool all<T : __BuiltinType, let N : int>(vector<T, N> x) { return !any(!x); }
bool all<T : __BuiltinType, let R : int, let C : int>(matrix<T, R, C> x) { return !any(!x); }

T mul<T : __BuiltinArithmeticType>(T x, T y) { return x * y; }
vector<T, N> mul<T : __BuiltinArithmeticType, let N : int>(vector<T, N> x, T y) { return x * y; }
vector<T, N> mul<T : __BuiltinArithmeticType, let N : int>(T x, vector<T, N> y) { return x * y; }
matrix<T, R, C> mul<T : __BuiltinArithmeticType, let R : int, let C : int>(matrix<T, R, C> x, T y) { return x * y; }
matrix<T, R, C> mul<T : __BuiltinArithmeticType, let R : int, let C : int>(T x, matrix<T, R, C> y) { return x * y; }
T mul<T : __BuiltinArithmeticType, let N : int>(vector<T, N> x, vector<T, N> y) { return dot(x, y); }

vector<T, C> mul<T : __BuiltinArithmeticType, let R : int, let C : int>(vector<T, R> v, matrix<T, R, C> m)
{
    if (C > __LONGEST_SPLIT)
    {
        vector<T, C> product;
        for (int j = 0; j < C; j++)
        {
            var sum = T(0);
            for (int i = 0; i < R; i++)
                sum += v[i] * m[i][j];
            product[j] = sum;
        }
        return product;
    }
    var sum = v[0] * m[0];
    for (int i = 1; i < R; i++)
        sum += v[i] * m[i];
    return sum;
}

vector<T, R> mul<T : __BuiltinArithmeticType, let R : int, let C : int>(matrix<T, R, C> m, vector<T, C> v)
{
    vector<T, R> product;
    for (int i = 0; i < R; i++)
        product[i] = dot(m[i], v);
    return product;
}

matrix<T, R, C> mul<T : __BuiltinArithmeticType, let R : int, let N : int, let C : int>(
    matrix<T, R, N> a, matrix<T, N, C> b)
{
    matrix<T, R, C> product;
    for (int i = 0; i < R; i++)
        product[i] = mul(a[i], b);
    return product;
}

matrix<T, C, R> transpose<T : __BuiltinType, let R : int, let C : int>(matrix<T, R, C> m)
{
    matrix<T, C, R> result;
    for (int i = 0; i < R; i++)
        for (int j = 0; j < C; j++)
            result[j][i] = m[i][j];
    return result;
}

T determinant<T : __BuiltinArithmeticType, let N : int>(matrix<T, N, N> m)
{
    static_assert(N <= 4, "`determinant` takes a matrix of at most four rows");
    if (N == 1)
        return m[0][0];
    if (N == 2)
        return m[0][0] * m[1][1] - m[0][1] * m[1][0];
    if (N == 3)
        return dot(m[0].xyz, cross(m[1].xyz, m[2].xyz));
    // Each 2x2 minor of the first two rows, times the complementary minor of the last two.
    let upper = m[0].xyz * m[1].w - m[1].xyz * m[0].w;
    let lower = m[2].xyz * m[3].w - m[3].xyz * m[2].w;
    return dot(cross(m[0].xyz, m[1].xyz), lower) + dot(cross(m[2].xyz, m[3].xyz), upper);
}
