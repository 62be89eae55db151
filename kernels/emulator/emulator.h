// The emulated device: runs the kernel source on the host, for tests.
#pragma once

#include <cstdint>

namespace warpseal {

namespace emulator {

// Where the running thread stands in its launch.
struct Place {
  uint32_t thread, threads, block, blocks;
  uint32_t* shared;
};

const Place& place();

// Returns once every thread of the block has reached a barrier.
void barrier();

// Returns once every thread of the warp has reached one.
void warp_barrier();

// Each thread of a team of `size` offers up to SLOT_WORDS words. Returns, once all have, the slots
// of the team, which stand until this thread's next exchange.
constexpr uint32_t SLOT_WORDS = 32;
const uint32_t* exchange(const uint32_t* words, uint32_t count, uint32_t size);

// Makes a client request of valgrind. It is null unless memcheck is following secrets.
using Request = uintptr_t (*)(uintptr_t code, uintptr_t a, uintptr_t b, uintptr_t c);
extern __attribute__((visibility("hidden"))) Request memcheck;

// Whether a broken contract fails the launch, as it does not on a card.
extern __attribute__((visibility("hidden"))) bool asserts;

// The same word, which memcheck no longer takes for a secret.
uint32_t declassified(uint32_t word);

// row[bank], which is as secret as `bank`. It traps unless `row` starts at bank 0 of shared memory.
uint32_t read_bank(const uint32_t* row, uint32_t bank);

// Ends the launch with an error, as a fault on the card would.
[[noreturn]] void trap(const char* cause);

// Makes a kernel known by name.
struct Registration {
  Registration(const char* name, void (*kernel)(const void*), uint32_t most_threads);
};

}  // namespace emulator
}  // namespace warpseal
