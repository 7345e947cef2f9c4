// Runs the kernel SD_KERNEL on the CPU. Groups run one after another, and each thread of a group is a fiber, which runs
// until it must wait for others.
#include <sys/mman.h>
#include <ucontext.h>
#include <utility>

namespace sd_emulator {
enum State { READY, AT_BARRIER, EXCHANGING, CONVERGING, DONE };
struct Thread {
    ucontext_t context;
    State state;
    unsigned mask;  // the lanes that it exchanges with, or has converged with
    void* site;  // where it converges
    unsigned long long given, received[32];
};
static Thread threads[1024];
static ucontext_t scheduler;
static void** arguments;

template <class... Args, std::size_t... k> void call(void (*kernel)(Args...), std::index_sequence<k...>) {
    kernel(*(Args*)arguments[k]...);
}
template <class... Args> void call(void (*kernel)(Args...)) { call(kernel, std::index_sequence_for<Args...>()); }

static void run_thread() { call(::SD_KERNEL), threads[threadIdx.x].state = DONE; }

static Thread& pause(State state) {
    Thread& self = threads[threadIdx.x];
    self.state = state;
    swapcontext(&self.context, &scheduler);
    return self;
}

// Wakes the lanes that thread `k` waits for in its warp, if they have all come.
static bool wake_lanes(unsigned k) {
    Thread &self = threads[k], *warp = threads + (k & ~31u);
    unsigned width = min(32u, blockDim.x - (k & ~31u)), met = 0;
    for (unsigned lane = 0; lane < width; lane++) {
        bool is_with = self.state == CONVERGING ? warp[lane].site == self.site : warp[lane].mask == self.mask;
        met |= (unsigned)(warp[lane].state == self.state && is_with) << lane;
    }
    if (self.state == EXCHANGING && met != self.mask) return false;
    unsigned long long words[32];
    for (unsigned lane = 0; lane < 32; lane++) words[lane] = met >> lane & 1 ? warp[lane].given : ~0ull;
    for (unsigned lane = 0; lane < width; lane++)
        if (met >> lane & 1) {
            warp[lane].state = READY, warp[lane].mask = met;
            __builtin_memcpy(warp[lane].received, words, sizeof words);
        }
    return true;
}

// Returns false if its threads are stuck.
static bool run_group(bool is_backwards) {
    for (;;) {
        for (unsigned k = 0; k < blockDim.x; k++) {
            threadIdx.x = is_backwards ? blockDim.x - 1 - k : k;
            if (threads[threadIdx.x].state == READY) swapcontext(&scheduler, &threads[threadIdx.x].context);
        }
        unsigned done = 0, at_barrier = 0, woken = 0;
        for (unsigned k = 0; k < blockDim.x; k++) {
            State state = threads[k].state;
            done += state == DONE, at_barrier += state == AT_BARRIER;
            woken += (state == EXCHANGING || state == CONVERGING) && wake_lanes(k);
        }
        if (done == blockDim.x) return true;
        if (woken) continue;
        if (done + at_barrier < blockDim.x) return false;
        for (unsigned k = 0; k < blockDim.x; k++)
            if (threads[k].state == AT_BARRIER) threads[k].state = READY;
    }
}
}  // namespace sd_emulator

static void __syncthreads() { sd_emulator::pause(sd_emulator::AT_BARRIER); }

static unsigned __activemask() {
    sd_emulator::threads[threadIdx.x].site = __builtin_return_address(0);
    return sd_emulator::pause(sd_emulator::CONVERGING).mask;
}

static const unsigned long long* sd_exchange(unsigned mask, unsigned long long word) {
    sd_emulator::threads[threadIdx.x].mask = mask, sd_emulator::threads[threadIdx.x].given = word;
    return sd_emulator::pause(sd_emulator::EXCHANGING).received;
}

// `values` points to each argument, as for cuLaunchKernel. Returns whether every thread ended.
extern "C" __attribute__((visibility("default")))
int sd_launch(unsigned groups, unsigned size, std::size_t stack, bool is_backwards, void** values) {
    using namespace sd_emulator;
    arguments = values, gridDim = {groups, 1, 1}, blockDim = {size, 1, 1};
    char* stacks = (char*)mmap(0, size * stack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    bool has_ended = stacks != MAP_FAILED;
    for (blockIdx.x = 0; blockIdx.x < groups && has_ended; blockIdx.x++) {
        for (unsigned k = 0; k < size; k++) {
            ucontext_t& context = threads[k].context;
            getcontext(&context);
            context.uc_stack.ss_sp = stacks + k * stack, context.uc_stack.ss_size = stack, context.uc_link = &scheduler;
            makecontext(&context, run_thread, 0);
            threads[k].state = READY;
        }
        has_ended = run_group(is_backwards);
    }
    munmap(stacks, size * stack);
    return has_ended;
}
