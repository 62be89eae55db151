// Blocks run one after another on the calling thread. A block's threads are fibres, and each runs
// until it ends or reaches a barrier or an exchange.

// Its checks take a jump to another stack for an attack.
#undef _FORTIFY_SOURCE

#include "emulator/emulator.h"

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace warpseal::emulator {
namespace {

constexpr size_t STACK_BYTES = 128 << 10;

// What fresh shared memory holds, and the words after it, which no kernel may change.
constexpr uint32_t POISON = 0xa5a5a5a5;
constexpr size_t GUARD_WORDS = 1024;

// Valgrind's codes of client requests.
constexpr uintptr_t REGISTER_STACK = 0x1501, FORGET_STACK = 0x1502, MAKE_DEFINED = 0x4d430002;

constexpr uint32_t BANKS = 32, WARP = 32;

struct Kernel {
  void (*run)(const void*);
  uint32_t most_threads;
};

std::map<std::string, Kernel>& kernels() {
  static std::map<std::string, Kernel> all;
  return all;
}

// Valgrind would take a switch between two stacks that it does not know for a very large frame.
struct Fibre {
  Fibre() {
    const auto start = reinterpret_cast<uintptr_t>(stack.get());
    if (memcheck) stack_id = memcheck(REGISTER_STACK, start, start + STACK_BYTES, 0);
  }
  ~Fibre() {
    if (memcheck) memcheck(FORGET_STACK, stack_id, 0, 0);
  }

  std::unique_ptr<char[]> stack{new char[STACK_BYTES]};
  uintptr_t stack_id = 0;
  jmp_buf position;
  uint32_t thread, exchanges;
};

// Fibres that have ended. Kernels of whole warps need many, and a new stack costs page faults.
thread_local std::vector<std::unique_ptr<Fibre>> spare_fibres;

class Block {
 public:
  static inline thread_local Block* running = nullptr;

  Place place;
  size_t shared_words = 0;
  const char* fault = nullptr;

  Block(const Place& place, const Kernel& kernel, const void* launch)
      : place(place),
        kernel_(kernel),
        launch_(launch),
        teams_(place.threads),
        warps_(place.threads / WARP + 1) {}

  void run() {
    running = this;
    for (uint32_t thread = 0; thread < place.threads && !fault; thread++) {
      start(thread);
      while (!ready_.empty() && !fault) resume_next();
    }
    const auto any_wait = [](const std::vector<Fibres>& lists) {
      return std::any_of(lists.begin(), lists.end(), [](const Fibres& it) { return !it.empty(); });
    };
    if (!fault && any_wait(teams_)) fault = "some threads skipped an exchange";
    if (!fault && (any_wait(warps_) || !waiting_.empty())) fault = "some threads skipped a barrier";
  }

  void wait_at_barrier() { meet(waiting_, place.threads); }
  void wait_for_warp() { meet(warps_[place.thread / WARP], WARP); }

  // Two sets of slots take turns, since the first thread offers again before the last has read.
  const uint32_t* exchange(const uint32_t* words, uint32_t count, uint32_t size) {
    if (slots_.empty()) slots_.resize(2 * place.threads * SLOT_WORDS);
    uint32_t* slots = &slots_[current_->exchanges++ % 2 * place.threads * SLOT_WORDS];
    const uint32_t first = place.thread & ~(size - 1);
    std::copy_n(words, count, slots + place.thread * SLOT_WORDS);
    meet(teams_[first], size);
    return slots + first * SLOT_WORDS;
  }

  [[noreturn]] void leave() { _longjmp(scheduler_, 1); }

 private:
  using Fibres = std::vector<std::unique_ptr<Fibre>>;

  // Only a fibre's start takes a context, whose every switch is a system call.
  __attribute__((noinline)) void start(uint32_t thread) {
    if (spare_fibres.empty()) spare_fibres.push_back(std::make_unique<Fibre>());
    current_ = std::move(spare_fibres.back());
    spare_fibres.pop_back();
    place.thread = current_->thread = thread;
    current_->exchanges = 0;
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = current_->stack.get();
    context.uc_stack.ss_size = STACK_BYTES;
    context.uc_link = nullptr;
    makecontext(&context, enter, 0);
    if (!_setjmp(scheduler_)) setcontext(&context);
  }

  static void enter() {
    running->kernel_.run(running->launch_);
    spare_fibres.push_back(std::move(running->current_));
    running->leave();
  }

  // Waits in `list` until that has `size` fibres.
  __attribute__((noinline)) void meet(Fibres& list, size_t size) {
    Fibre* const own = current_.get();
    list.push_back(std::move(current_));
    if (list.size() == size) {
      std::move(list.rbegin(), list.rend(), std::back_inserter(ready_));
      list.clear();
    }
    if (!_setjmp(own->position)) leave();
  }

  __attribute__((noinline)) void resume_next() {
    current_ = std::move(ready_.back());
    ready_.pop_back();
    place.thread = current_->thread;
    if (!_setjmp(scheduler_)) _longjmp(current_->position, 1);
  }

  const Kernel& kernel_;
  const void* launch_;
  jmp_buf scheduler_;
  std::unique_ptr<Fibre> current_;
  Fibres ready_, waiting_;
  std::vector<Fibres> teams_, warps_;
  std::vector<uint32_t> slots_;
};

}  // namespace

Request memcheck = nullptr;
bool asserts = true;

const Place& place() { return Block::running->place; }

void barrier() { Block::running->wait_at_barrier(); }

void warp_barrier() { Block::running->wait_for_warp(); }

const uint32_t* exchange(const uint32_t* words, uint32_t count, uint32_t size) {
  return Block::running->exchange(words, count, size);
}

uint32_t declassified(uint32_t word) {
  if (memcheck) memcheck(MAKE_DEFINED, reinterpret_cast<uintptr_t>(&word), sizeof word, 0);
  return word;
}

// For memcheck it reads the whole row. That keeps the result secret, and the row's address checked.
uint32_t read_bank(const uint32_t* row, uint32_t bank) {
  const auto offset = static_cast<size_t>(row - place().shared);
  if (offset % BANKS != 0 || offset + BANKS > Block::running->shared_words) {
    trap("a secret read is not of a row of shared memory");
  }
  if (!memcheck) {
    if (bank >= BANKS) trap("a secret read leaves its row");
    return row[bank];
  }
  uint32_t word = 0;
  for (uint32_t i = 0; i < BANKS; i++) {
    uint32_t here = (uint64_t{bank ^ i} - 1) >> 32;
    asm("" : "+r"(here));
    word |= row[i] & here;
  }
  return word;
}

void trap(const char* cause) {
  Block::running->fault = cause;
  Block::running->leave();
}

Registration::Registration(const char* name, void (*kernel)(const void*), uint32_t most_threads) {
  kernels()[name] = {kernel, most_threads};
}

// No launch may be running.
extern "C" void warpseal_emulate_under(Request request) { memcheck = request; }
extern "C" void warpseal_emulate_without_assertions() { asserts = false; }

// The name of a kernel, or null after the last.
extern "C" const char* warpseal_emulated_kernel(size_t index) {
  return index < kernels().size() ? std::next(kernels().begin(), index)->first.c_str() : nullptr;
}

// Returns null, or a static string that says what went wrong.
extern "C" const char* warpseal_emulate(const char* name, uint32_t blocks, uint32_t threads,
                                        uint32_t shared_bytes, const void* launch) {
  const auto found = kernels().find(name);
  if (found == kernels().end()) return "no such kernel";
  if (blocks == 0 || threads == 0 || threads > found->second.most_threads)
    return "bad launch shape";
  for (uint32_t index = 0; index < blocks; index++) {
    std::vector<uint32_t> shared(shared_bytes / 4 + GUARD_WORDS, POISON);
    Block block({0, threads, index, blocks, shared.data()}, found->second, launch);
    block.shared_words = shared_bytes / 4;
    block.run();
    if (block.fault) return block.fault;
    for (size_t i = shared_bytes / 4; i < shared.size(); i++) {
      if (shared[i] != POISON) return "a write beyond shared memory";
    }
  }
  return nullptr;
}

}  // namespace warpseal::emulator
