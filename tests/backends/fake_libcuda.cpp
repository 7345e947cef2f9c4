// Takes the place of NVIDIA's driver beneath NVIDIA's own bindings. It has two cards, of which the second has no pools.
// An image is the path of a file that the emulator built. The host cannot touch device memory, and each call is logged.
#include <dlfcn.h>
#include <sys/mman.h>
#include <cstdint>
#include <cstring>
#include <map>
#include <string>
#include <vector>

enum { OK = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_CONTEXT = 201, NOT_FOUND = 500, NOT_READY = 600 };
using Address = char*;
using Handle = intptr_t;

static const size_t ROOM = 1 << 26;
static Address arena = (Address)mmap(0, ROOM, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
static std::map<Address, size_t> blocks;
static thread_local std::vector<Handle> contexts;
static std::string calls, taken;
static int polls, events;

struct OnCard {
    OnCard(const char* name, Handle stream) {
        calls += name + (" " + std::to_string(stream)) + "\n";
        mprotect(arena, ROOM, PROT_READ | PROT_WRITE);
    }
    ~OnCard() { mprotect(arena, ROOM, PROT_NONE); }
};
#define ON_CARD(name, stream) if (contexts.empty()) return INVALID_CONTEXT; OnCard guard(name, stream)

static bool is_allocated(Address start, size_t size) {
    auto next = blocks.upper_bound(start);
    return next != blocks.begin() && (--next, start + size <= next->first + next->second);
}

static int allocate(Address* out, size_t size, Handle stream) {
    ON_CARD("allocate", stream);
    Address start = blocks.empty() ? arena : blocks.rbegin()->first + (blocks.rbegin()->second + 255) / 256 * 256;
    if (!size || start + size > arena + ROOM) return size ? OUT_OF_MEMORY : INVALID_VALUE;
    memset(start, 0xff, blocks[*out = start] = size);
    return OK;
}

static int release(Address start, Handle stream) {
    ON_CARD("free", stream);
    return blocks.erase(start) ? OK : INVALID_VALUE;
}

static int copy(const char* name, void* to, const void* from, Address on_card, size_t size, Handle stream) {
    ON_CARD(name, stream);
    return is_allocated(on_card, size) ? memcpy(to, from, size), OK : INVALID_VALUE;
}

static int launch(void* kernel, unsigned x, unsigned y, unsigned z, unsigned tx, unsigned ty, unsigned tz,
                  unsigned shared, Handle stream, void** arguments, void** extra) {
    ON_CARD("launch", stream);
    if (!x || y * z * ty * tz != 1 || tx > 1024 || shared || extra) return INVALID_VALUE;
    polls = 2;
    return ((int (*)(unsigned, unsigned, size_t, bool, void**))kernel)(x, tx, 1 << 20, false, arguments) ? OK : 719;
}

#define ENTRY(name, ...) {#name, (void*)+[] __VA_ARGS__}
static const std::map<std::string, void*> entries = {
    ENTRY(cuInit, (unsigned flags) -> int { return flags; }),
    ENTRY(cuDriverGetVersion, (int* out) -> int { return *out = 13020, OK; }),
    ENTRY(cuDeviceGetCount, (int* out) -> int { return *out = 2, OK; }),
    ENTRY(cuDeviceGet, (int* out, int ordinal) -> int { return *out = ordinal, ordinal < 2 ? OK : 101; }),
    ENTRY(cuDeviceGetName, (char* out, int, int card) -> int { return strcpy(out, card ? "Virtual" : "Fake"), OK; }),
    ENTRY(cuDeviceTotalMem, (size_t* out, int) -> int { return *out = size_t(8) << 30, OK; }),
    ENTRY(cuDeviceGetAttribute, (int* out, int which, int card) -> int {
        return *out = std::map<int, int>{{16, 3}, {75, 9}, {76, 0}, {115, !card}}.at(which), OK;
    }),
    ENTRY(cuDevicePrimaryCtxRetain, (Handle* out, int card) -> int { return *out = 100 + card, OK; }),
    ENTRY(cuCtxPushCurrent, (Handle context) -> int { return contexts.push_back(context), OK; }),
    ENTRY(cuCtxPopCurrent, (Handle* out) -> int { return *out = contexts.back(), contexts.pop_back(), OK; }),
    ENTRY(cuCtxSynchronize, () -> int { ON_CARD("wait", 0); return OK; }),
    ENTRY(cuModuleLoadData, (void** out, const char* path) -> int {
        ON_CARD("load", 0);
        return (*out = dlopen(path, RTLD_NOW)) ? OK : NOT_FOUND;
    }),
    ENTRY(cuModuleUnload, (void* module) -> int { ON_CARD("unload", 0); return dlclose(module); }),
    ENTRY(cuModuleGetFunction, (void** out, void* module, const char*) -> int {
        return (*out = dlsym(module, "sd_launch")) ? OK : NOT_FOUND;
    }),
    ENTRY(cuMemPoolCreate, (Handle* out, const int* properties) -> int {  // pinned, no handles, on the device 0
        return *out = 7, memcmp(properties, std::vector{1, 0, 1, 0}.data(), 16) ? INVALID_VALUE : OK;
    }),
    ENTRY(cuMemPoolSetAttribute, (Handle pool, int which, uint64_t* bytes) -> int {
        return pool == 7 && which == 4 && *bytes ? OK : INVALID_VALUE;
    }),
    ENTRY(cuMemAllocFromPoolAsync, (Address* out, size_t size, Handle pool, Handle stream) -> int {
        return pool == 7 ? allocate(out, size, stream) : INVALID_VALUE;
    }),
    ENTRY(cuMemAlloc, (Address* out, size_t size) -> int { return allocate(out, size, 0); }),
    ENTRY(cuMemFreeAsync, (Address start, Handle stream) -> int { return release(start, stream); }),
    ENTRY(cuMemFree, (Address start) -> int { return release(start, 0); }),
    ENTRY(cuMemsetD8Async, (Address start, unsigned char byte, size_t size, Handle stream) -> int {
        return copy("clear", start, std::string(size, byte).data(), start, size, stream);
    }),
    ENTRY(cuMemcpyHtoDAsync, (Address to, void* from, size_t size, Handle stream) -> int {
        return copy("upload", to, from, to, size, stream);
    }),
    ENTRY(cuMemcpyDtoHAsync, (void* to, Address from, size_t size, Handle stream) -> int {
        return copy("download", to, from, from, size, stream);
    }),
    ENTRY(cuStreamQuery, (Handle stream) -> int { ON_CARD("wait", stream); return polls-- > 0 ? NOT_READY : OK; }),
    ENTRY(cuStreamSynchronize, (Handle stream) -> int { ON_CARD("wait", stream); return OK; }),
    ENTRY(cuEventCreate, (Handle* out, unsigned flags) -> int { return *out = ++events, flags == 2 ? OK : INVALID_VALUE; }),
    ENTRY(cuEventRecord, (Handle, Handle stream) -> int { ON_CARD("record", stream); return OK; }),
    ENTRY(cuEventQuery, (Handle) -> int { return polls-- > 0 ? NOT_READY : OK; }),
    ENTRY(cuEventDestroy, (Handle) -> int { return OK; }),
    ENTRY(cuStreamWaitEvent, (Handle stream, Handle event, unsigned flags) -> int {
        ON_CARD("follow", stream);
        return event == events && !flags ? OK : INVALID_VALUE;
    }),
    {"cuLaunchKernel", (void*)launch},
};

extern "C" {
int cuGetProcAddress_v2(const char* name, void** out, int, uint64_t, int*) {
    return *out = entries.count(name) ? entries.at(name) : nullptr, OK;
}
const char* take_calls() { return taken = calls, calls.clear(), taken.c_str(); }
int live_blocks() { return blocks.size(); }
int pushed_contexts() { return contexts.size(); }
}
