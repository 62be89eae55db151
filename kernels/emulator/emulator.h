// The emulated device: runs the kernel source on the host, for tests.
#pragma once

#include <cstdint>

namespace warpseal {

struct Launch;

namespace emulator {

// Where the running thread stands in its launch.
struct Place {
  uint32_t thread, threads, block, blocks;
  uint32_t* shared;
};

const Place& place();

// Returns once every thread of the block has reached a barrier.
void barrier();

// Each thread of a team of `size` offers up to SLOT_WORDS words. Returns, once all have, the slots
// of the team, which stand until this thread's next exchange.
constexpr uint32_t SLOT_WORDS = 16;
const uint32_t* exchange(const uint32_t* words, uint32_t count, uint32_t size);

// Ends the launch with an error, as a fault on the card would.
[[noreturn]] void trap(const char* cause);

// Makes a kernel known by name.
struct Registration {
  Registration(const char* name, void (*kernel)(const Launch&), uint32_t most_threads);
};

}  // namespace emulator
}  // namespace warpseal
