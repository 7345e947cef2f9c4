// What the threads of a kernel do together: their positions, barriers and atomic operations.

[__intrinsic("cudaThreadIdx")] uint3 cudaThreadIdx();
[__intrinsic("cudaBlockIdx")] uint3 cudaBlockIdx();
[__intrinsic("cudaBlockDim")] uint3 cudaBlockDim();

[__intrinsic("barrier")] void GroupMemoryBarrierWithGroupSync();
[__intrinsic("barrier")] void DeviceMemoryBarrierWithGroupSync();
[__intrinsic("barrier")] void AllMemoryBarrierWithGroupSync();

[__intrinsic("fence")] void GroupMemoryBarrier();
[__intrinsic("fence")] void DeviceMemoryBarrier();
[__intrinsic("fence")] void AllMemoryBarrier();

// These work on the place itself, and give what it held. `original` also gets that.
[__intrinsic("atomic_add")] T __atomic_add<T>(inout T place, T value);
[__intrinsic("atomic_min")] T __atomic_min<T>(inout T place, T value);
[__intrinsic("atomic_max")] T __atomic_max<T>(inout T place, T value);
[__intrinsic("atomic_and")] T __atomic_and<T>(inout T place, T value);
[__intrinsic("atomic_or")] T __atomic_or<T>(inout T place, T value);
[__intrinsic("atomic_xor")] T __atomic_xor<T>(inout T place, T value);
[__intrinsic("atomic_exchange")] T __atomic_exchange<T>(inout T place, T value);
[__intrinsic("atomic_compare_exchange")] T __atomic_compare_exchange<T>(inout T place, T expected, T value);

[__intrinsic("atomic_add")] void InterlockedAdd<T>(inout T place, T value);
[__intrinsic("atomic_min")] void InterlockedMin<T>(inout T place, T value);
[__intrinsic("atomic_max")] void InterlockedMax<T>(inout T place, T value);
[__intrinsic("atomic_and")] void InterlockedAnd<T>(inout T place, T value);
[__intrinsic("atomic_or")] void InterlockedOr<T>(inout T place, T value);
[__intrinsic("atomic_xor")] void InterlockedXor<T>(inout T place, T value);
[__intrinsic("atomic_exchange")] void InterlockedExchange<T>(inout T place, T value);
[__intrinsic("atomic_compare_exchange")] void InterlockedCompareStore<T>(inout T place, T expected, T value);

[__intrinsic("atomic_add")] void InterlockedAdd<T, U>(inout T place, T value, out U original);
[__intrinsic("atomic_min")] void InterlockedMin<T, U>(inout T place, T value, out U original);
[__intrinsic("atomic_max")] void InterlockedMax<T, U>(inout T place, T value, out U original);
[__intrinsic("atomic_and")] void InterlockedAnd<T, U>(inout T place, T value, out U original);
[__intrinsic("atomic_or")] void InterlockedOr<T, U>(inout T place, T value, out U original);
[__intrinsic("atomic_xor")] void InterlockedXor<T, U>(inout T place, T value, out U original);
[__intrinsic("atomic_exchange")] void InterlockedExchange<T, U>(inout T place, T value, out U original);
[__intrinsic("atomic_compare_exchange")]
void InterlockedCompareExchange<T, U>(inout T place, T expected, T value, out U original);

[__intrinsic("atomic_compare_exchange")]
void InterlockedCompareStoreFloatBitwise(inout float place, float expected, float value);

[__intrinsic("atomic_compare_exchange")]
void InterlockedCompareExchangeFloatBitwise(inout float place, float expected, float value, out float original);

[__intrinsic("atomic_add")] void __atomic_reduce_add<T>(inout T place, T value);
[__intrinsic("atomic_sub")] void __atomic_reduce_sub<T>(inout T place, T value);
[__intrinsic("atomic_min")] void __atomic_reduce_min<T>(inout T place, T value);
[__intrinsic("atomic_max")] void __atomic_reduce_max<T>(inout T place, T value);
[__intrinsic("atomic_and")] void __atomic_reduce_and<T>(inout T place, T value);
[__intrinsic("atomic_or")] void __atomic_reduce_or<T>(inout T place, T value);
[__intrinsic("atomic_xor")] void __atomic_reduce_xor<T>(inout T place, T value);
[__intrinsic("atomic_add")] void __atomic_reduce_inc<T>(inout T place, T step = __cast<T>(1));
[__intrinsic("atomic_sub")] void __atomic_reduce_dec<T>(inout T place, T step = __cast<T>(1));

interface IAtomicable {}
extension<T : __Numbers> T : IAtomicable {}

struct Atomic<T>
{
    T value;

    __init() {}
    __implicit_conversion(200) __init(T held) { value = held; }

    T load() { return value; }
    [__intrinsic("atomic_exchange")] [mutating] void store(T operand);
    [__intrinsic("atomic_exchange")] [mutating] T exchange(T operand);
    [__intrinsic("atomic_compare_exchange")] [mutating] T compareExchange(T expected, T operand);
    [__intrinsic("atomic_add")] [mutating] T add(T operand);
    [__intrinsic("atomic_sub")] [mutating] T sub(T operand);
    [__intrinsic("atomic_add")] [mutating] T increment(T step = __cast<T>(1));
    [__intrinsic("atomic_sub")] [mutating] T decrement(T step = __cast<T>(1));
    [__intrinsic("atomic_min")] [mutating] T min(T operand);
    [__intrinsic("atomic_max")] [mutating] T max(T operand);
    [__intrinsic("atomic_and")] [mutating] T and(T operand);
    [__intrinsic("atomic_or")] [mutating] T or(T operand);
    [__intrinsic("atomic_xor")] [mutating] T xor(T operand);

    [__intrinsic("atomic_add")] [mutating] void reduceAdd(T operand);
    [__intrinsic("atomic_sub")] [mutating] void reduceSub(T operand);
    [__intrinsic("atomic_min")] [mutating] void reduceMin(T operand);
    [__intrinsic("atomic_max")] [mutating] void reduceMax(T operand);
    [__intrinsic("atomic_and")] [mutating] void reduceAnd(T operand);
    [__intrinsic("atomic_or")] [mutating] void reduceOr(T operand);
    [__intrinsic("atomic_xor")] [mutating] void reduceXor(T operand);
    [__intrinsic("atomic_add")] [mutating] void reduceInc(T step = __cast<T>(1));
    [__intrinsic("atomic_sub")] [mutating] void reduceDec(T step = __cast<T>(1));
}
