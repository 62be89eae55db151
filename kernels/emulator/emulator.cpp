// Blocks run one after another on the calling thread. A block's threads are fibres, and each runs
// until it ends or reaches a barrier or an exchange.

// Its checks take a jump to another stack for an attack.
#undef _FORTIFY_SOURCE

#include "emulator/emulator.h"

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdlib>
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

struct Kernel {
  void (*run)(const Launch&);
  uint32_t most_threads;
};

std::map<std::string, Kernel>& kernels() {
  static std::map<std::string, Kernel> all;
  return all;
}

struct Fibre {
  std::unique_ptr<char[]> stack{new char[STACK_BYTES]};
  jmp_buf position;
  uint32_t thread, exchanges;
};

class Block {
 public:
  static inline thread_local Block* running = nullptr;

  Place place;
  const char* fault = nullptr;

  Block(const Place& place, const Kernel& kernel, const Launch& launch)
      : place(place), kernel_(kernel), launch_(launch) {}

  void run() {
    running = this;
    for (uint32_t thread = 0; thread < place.threads && !fault; thread++) {
      start(thread);
      while (!team_.empty() && team_.size() == team_size_ && !fault) {
        release(team_);
        if (team_.size() % team_size_ != 0 && !fault) fault = "some threads skipped an exchange";
      }
    }
    if (!team_.empty() && !fault) fault = "a team is not whole";
    while (!waiting_.empty() && !fault) {
      if (waiting_.size() != place.threads) fault = "some threads skipped a barrier";
      release(waiting_);
    }
  }

  void wait_at_barrier() { yield(waiting_); }

  // Two sets of slots take turns, since the first thread offers again before the last has read.
  const uint32_t* exchange(const uint32_t* words, uint32_t count, uint32_t size) {
    uint32_t* slots = slots_[current_->exchanges++ % 2];
    std::copy_n(words, count, slots + place.thread % size * SLOT_WORDS);
    team_size_ = size;
    yield(team_);
    return slots;
  }

  [[noreturn]] void leave() { _longjmp(scheduler_, 1); }

 private:
  using Fibres = std::vector<std::unique_ptr<Fibre>>;

  // Only a fibre's start takes a context, whose every switch is a system call.
  __attribute__((noinline)) void start(uint32_t thread) {
    if (!current_) current_ = std::make_unique<Fibre>();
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
    running->leave();
  }

  __attribute__((noinline)) void yield(Fibres& list) {
    list.push_back(std::move(current_));
    if (!_setjmp(list.back()->position)) leave();
  }

  void release(Fibres& list) {
    released_.swap(list);
    for (auto& fibre : released_) {
      if (!fault) resume(fibre);
    }
    released_.clear();
  }

  __attribute__((noinline)) void resume(std::unique_ptr<Fibre>& fibre) {
    current_ = std::move(fibre);
    place.thread = current_->thread;
    if (!_setjmp(scheduler_)) _longjmp(current_->position, 1);
  }

  const Kernel& kernel_;
  const Launch& launch_;
  jmp_buf scheduler_;
  std::unique_ptr<Fibre> current_;
  Fibres waiting_, team_, released_;
  uint32_t team_size_ = 1;
  uint32_t slots_[2][32 * SLOT_WORDS];
};

}  // namespace

const Place& place() { return Block::running->place; }

void barrier() { Block::running->wait_at_barrier(); }

const uint32_t* exchange(const uint32_t* words, uint32_t count, uint32_t size) {
  return Block::running->exchange(words, count, size);
}

void trap(const char* cause) {
  Block::running->fault = cause;
  Block::running->leave();
}

Registration::Registration(const char* name, void (*kernel)(const Launch&), uint32_t most_threads) {
  kernels()[name] = {kernel, most_threads};
}

// Returns null, or a static string that says what went wrong.
extern "C" const char* warpseal_emulate(const char* name, uint32_t blocks, uint32_t threads,
                                        uint32_t shared_bytes, const Launch* launch) {
  const auto found = kernels().find(name);
  if (found == kernels().end()) return "no such kernel";
  if (blocks == 0 || threads == 0 || threads > found->second.most_threads)
    return "bad launch shape";
  for (uint32_t index = 0; index < blocks; index++) {
    std::vector<uint32_t> shared(shared_bytes / 4 + GUARD_WORDS, POISON);
    Block block({0, threads, index, blocks, shared.data()}, found->second, *launch);
    block.run();
    if (block.fault) return block.fault;
    for (size_t i = shared_bytes / 4; i < shared.size(); i++) {
      if (shared[i] != POISON) return "a write beyond shared memory";
    }
  }
  return nullptr;
}

}  // namespace warpseal::emulator
