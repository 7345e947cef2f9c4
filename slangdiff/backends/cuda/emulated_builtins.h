// What CUDA C has built in, as far as generated code uses it. It includes nothing, so that it brings no other names.
#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(threads)

#define SD_VECTORS(name, T) \
    struct name##2 { T x, y; }; \
    struct name##3 { T x, y, z; }; \
    struct name##4 { T x, y, z, w; }; \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
    inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
SD_VECTORS(char, signed char) SD_VECTORS(uchar, unsigned char) SD_VECTORS(short, short) SD_VECTORS(ushort, unsigned short)
SD_VECTORS(int, int) SD_VECTORS(uint, unsigned) SD_VECTORS(longlong, long long) SD_VECTORS(ulonglong, unsigned long long)
SD_VECTORS(float, float) SD_VECTORS(double, double)

static uint3 threadIdx, blockIdx, blockDim, gridDim;

#define SD_ONE(name) extern "C" double name(double); extern "C" float name##f(float);
#define SD_TWO(name) extern "C" double name(double, double); extern "C" float name##f(float, float);
SD_ONE(fabs) SD_ONE(floor) SD_ONE(ceil) SD_ONE(trunc) SD_ONE(rint) SD_ONE(sqrt) SD_ONE(exp) SD_ONE(exp2) SD_ONE(log)
SD_ONE(log2) SD_ONE(sin) SD_ONE(cos) SD_ONE(tan) SD_ONE(asin) SD_ONE(acos) SD_ONE(atan) SD_ONE(sinh) SD_ONE(cosh)
SD_ONE(tanh) SD_ONE(asinh) SD_ONE(acosh) SD_ONE(atanh) SD_TWO(pow) SD_TWO(atan2) SD_TWO(fmod) SD_TWO(fmin) SD_TWO(fmax)
extern "C" double fma(double, double, double);
extern "C" float fmaf(float, float, float);
static inline double rsqrt(double x) { return 1 / sqrt(x); }
static inline float rsqrtf(float x) { return 1 / sqrtf(x); }
template <class A, class B> auto min(A a, B b) { return a < b ? a : b; }
template <class A, class B> auto max(A a, B b) { return a > b ? a : b; }

template <class To, class From> To sd_bits(From x) { To y = 0; __builtin_memcpy(&y, &x, min(sizeof x, sizeof y)); return y; }
inline int __float_as_int(float x) { return sd_bits<int>(x); }
inline unsigned __float_as_uint(float x) { return sd_bits<unsigned>(x); }
inline float __int_as_float(int x) { return sd_bits<float>(x); }
inline float __uint_as_float(unsigned x) { return sd_bits<float>(x); }
inline long long __double_as_longlong(double x) { return sd_bits<long long>(x); }
inline double __longlong_as_double(long long x) { return sd_bits<double>(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }

// One thread runs at a time.
#define SD_ATOMIC(name, value) template <class T> T name(T* place, T x) { T old = *place; *place = value; return old; }
SD_ATOMIC(atomicAdd, old + x) SD_ATOMIC(atomicMin, min(old, x)) SD_ATOMIC(atomicMax, max(old, x))
SD_ATOMIC(atomicAnd, old & x) SD_ATOMIC(atomicOr, old | x) SD_ATOMIC(atomicXor, old ^ x) SD_ATOMIC(atomicExch, x)
template <class T> T atomicCAS(T* place, T expected, T x) { T old = *place; if (old == expected) *place = x; return old; }

inline void __threadfence() {}
static void __syncthreads();
static unsigned __activemask();
// Each lane of `mask` gives a word, and gets those of its whole warp.
static const unsigned long long* sd_exchange(unsigned mask, unsigned long long word);

inline void __syncwarp(unsigned mask) { sd_exchange(mask, 0); }
template <class T> T __shfl_sync(unsigned mask, T x, int lane) {
    return sd_bits<T>(sd_exchange(mask, sd_bits<unsigned long long>(x))[lane & 31]);
}
template <class T> T __shfl_down_sync(unsigned mask, T x, unsigned step) {
    unsigned lane = threadIdx.x & 31;
    return __shfl_sync(mask, x, lane + step < 32 ? lane + step : lane);
}
inline unsigned __ballot_sync(unsigned mask, bool condition) {
    const unsigned long long* votes = sd_exchange(mask, condition);
    unsigned ballot = 0;
    for (int lane = 0; lane < 32; lane++) ballot |= (unsigned)(votes[lane] & 1) << lane;
    return ballot & mask;
}
inline bool __all_sync(unsigned mask, bool condition) { return __ballot_sync(mask, condition) == mask; }
