// Wave and quad operations. A wave is 32 threads in a row, of which those that reach an operation take part in it.
//
// Derivatives do not pass between threads. So a function that could be given one is [__opaque]: it is as a user's
// function that is not marked differentiable. The sums, products and their kin are in `families.py`.

typealias WaveMask = uint;

static const uint __ALL_LANES = 0xffffffffu;

[__intrinsic("group_lane")] uint __group_lane();
[__intrinsic("group_threads")] uint __group_threads();

// Each combines the values of `lanes`, which may differ from thread to thread.
[__intrinsic("wave_add")] T __wave_add<T>(T value, uint lanes);
[__intrinsic("wave_mul")] T __wave_mul<T>(T value, uint lanes);
[__intrinsic("wave_min")] T __wave_min<T>(T value, uint lanes);
[__intrinsic("wave_max")] T __wave_max<T>(T value, uint lanes);
[__intrinsic("wave_and")] T __wave_and<T>(T value, uint lanes);
[__intrinsic("wave_or")] T __wave_or<T>(T value, uint lanes);
[__intrinsic("wave_xor")] T __wave_xor<T>(T value, uint lanes);
// Zero, if that lane takes no part.
[__intrinsic("wave_read")] T __wave_read<T>(T value, uint lane);

uint WaveGetLaneCount() { return 32; }
uint WaveGetLaneIndex() { return __group_lane() & 31; }
uint WaveGetWaveIndex() { return __group_lane() / 32; }
uint WaveGetNumWaves() { return (__group_threads() + 31) / 32; }

uint __own_lane() { return 1u << WaveGetLaneIndex(); }
uint __lanes_before() { return __own_lane() - 1; }
uint __lanes_up_to() { return __own_lane() | __lanes_before(); }
uint __quad() { return 15u << (WaveGetLaneIndex() & 28); }
uint4 __wide(uint lanes) { return {lanes, 0, 0, 0}; }

uint4 WaveGetLaneEqMask() { return __wide(__own_lane()); }
uint4 WaveGetLaneLtMask() { return __wide(__lanes_before()); }
uint4 WaveGetLaneLeMask() { return __wide(__lanes_up_to()); }
uint4 WaveGetLaneGtMask() { return __wide(~__lanes_up_to()); }
uint4 WaveGetLaneGeMask() { return __wide(~__lanes_before()); }

// Votes.
WaveMask WaveMaskBallot(WaveMask mask, bool holds) { return __wave_or(holds ? __own_lane() : 0u, __ALL_LANES) & mask; }
WaveMask WaveGetActiveMask() { return WaveMaskBallot(__ALL_LANES, true); }
WaveMask WaveGetConvergedMask() { return WaveGetActiveMask(); }
uint4 WaveGetActiveMulti() { return __wide(WaveGetActiveMask()); }
uint4 WaveGetConvergedMulti() { return WaveGetActiveMulti(); }
uint4 WaveActiveBallot(bool holds) { return __wide(WaveMaskBallot(__ALL_LANES, holds)); }
bool WaveMaskIsFirstLane(WaveMask mask) { return WaveMaskBallot(mask & __lanes_up_to(), true) == __own_lane(); }
bool WaveIsFirstLane() { return WaveMaskIsFirstLane(__ALL_LANES); }
bool WaveMaskAnyTrue(WaveMask mask, bool holds) { return WaveMaskBallot(mask, holds) != 0; }
bool WaveMaskAllTrue(WaveMask mask, bool holds) { return WaveMaskBallot(mask, !holds) == 0; }
bool WaveActiveAnyTrue(bool holds) { return WaveMaskAnyTrue(__ALL_LANES, holds); }
bool WaveActiveAllTrue(bool holds) { return WaveMaskAllTrue(__ALL_LANES, holds); }
bool QuadAny(bool holds) { return WaveMaskAnyTrue(__quad(), holds); }
bool QuadAll(bool holds) { return WaveMaskAllTrue(__quad(), holds); }
uint WaveMaskCountBits(WaveMask mask, bool holds) { return countbits(WaveMaskBallot(mask, holds)); }
uint WaveActiveCountBits(bool holds) { return WaveMaskCountBits(__ALL_LANES, holds); }
uint WavePrefixCountBits(bool holds) { return WaveMaskCountBits(__lanes_before(), holds); }
uint WaveMaskPrefixCountBits(WaveMask mask, bool holds) { return WaveMaskCountBits(mask & __lanes_before(), holds); }
uint WaveMultiPrefixCountBits(bool holds, uint4 mask) { return WaveMaskPrefixCountBits(mask.x, holds); }

// Any exchange makes the lanes wait for each other, and see what the others have written.
void GroupMemoryBarrierWithWaveSync() { WaveGetActiveMask(); }
void AllMemoryBarrierWithWaveSync() { WaveGetActiveMask(); }
void GroupMemoryBarrierWithWaveMaskSync(WaveMask mask) { WaveGetActiveMask(); }
void AllMemoryBarrierWithWaveMaskSync(WaveMask mask) { WaveGetActiveMask(); }
void WaveMaskSync(WaveMask mask) { WaveGetActiveMask(); }
void WaveMaskSharedSync(WaveMask mask) { WaveGetActiveMask(); }

// Reading another lane.
[__opaque] T WaveReadLaneAt<T : __Values>(T x, int lane) { return __wave_read(x, lane); }
[__opaque] T WaveBroadcastLaneAt<T : __Values>(T x, int lane) { return __wave_read(x, lane); }
[__opaque] T WaveShuffle<T : __Values>(T x, int lane) { return __wave_read(x, lane); }
[__opaque] T WaveMaskReadLaneAt<T : __Values>(WaveMask mask, T x, int lane) { return __wave_read(x, lane); }
[__opaque] T WaveMaskBroadcastLaneAt<T : __Values>(WaveMask mask, T x, int lane) { return __wave_read(x, lane); }
[__opaque] T WaveMaskShuffle<T : __Values>(WaveMask mask, T x, int lane) { return __wave_read(x, lane); }
[__opaque] T WaveMaskReadLaneFirst<T : __Values>(WaveMask mask, T x)
{
    return __wave_read(x, firstbitlow(WaveMaskBallot(mask, true)));
}
[__opaque] T WaveReadLaneFirst<T : __Values>(T x) { return WaveMaskReadLaneFirst(__ALL_LANES, x); }
[__opaque] T WaveClusteredRotate<T : __Values>(T x, uint by, uint size)
{
    return __wave_read(x, WaveGetLaneIndex() / size * size + (WaveGetLaneIndex() + by) % size);
}
[__opaque] T WaveRotate<T : __Values>(T x, uint by) { return WaveClusteredRotate(x, by, 32); }
[__opaque] T QuadReadLaneAt<T : __Values>(T x, uint lane) { return __wave_read(x, WaveGetLaneIndex() & 28 | lane & 3); }
[__opaque] T QuadReadAcrossX<T : __Values>(T x) { return __wave_read(x, WaveGetLaneIndex() ^ 1); }
[__opaque] T QuadReadAcrossY<T : __Values>(T x) { return __wave_read(x, WaveGetLaneIndex() ^ 2); }
[__opaque] T QuadReadAcrossDiagonal<T : __Values>(T x) { return __wave_read(x, WaveGetLaneIndex() ^ 3); }

// Comparing lanes.
[__opaque] bool WaveMaskAllEqual<T : IComparable>(WaveMask mask, T x)
{
    return WaveMaskAllTrue(mask, x.equals(__wave_read(x, firstbitlow(WaveMaskBallot(mask, true)))));
}
[__opaque] WaveMask WaveMaskMatch<T : IComparable>(WaveMask mask, T x)
{
    WaveMask equal = __own_lane();
    for (WaveMask left = WaveMaskBallot(mask, true); left != 0; left &= left - 1)
        equal |= uint(x.equals(__wave_read(x, firstbitlow(left)))) << firstbitlow(left);
    return equal;
}
[__opaque] bool WaveActiveAllEqual<T : IComparable>(T x) { return WaveMaskAllEqual(__ALL_LANES, x); }
[__opaque] uint4 WaveMatch<T : IComparable>(T x) { return __wide(WaveMaskMatch(__ALL_LANES, x)); }
