// Blocks run one after another on the calling thread. A block's threads are fibres, and each runs
// until it ends or reaches a barrier.
#include "emulator/emulator.h"

#include <ucontext.h>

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
  ucontext_t context;
  uint32_t thread;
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
    for (uint32_t thread = 0; thread < place.threads && !fault; thread++) resume(start(thread));
    while (!waiting_.empty() && !fault) {
      if (waiting_.size() != place.threads) fault = "some threads skipped a barrier";
      auto released = std::move(waiting_);
      waiting_.clear();
      for (auto& fibre : released) {
        if (!fault) resume(std::move(fibre));
      }
    }
  }

  void yield() {
    waiting_.push_back(std::move(current_));
    swapcontext(&waiting_.back()->context, &scheduler_);
  }

  [[noreturn]] void abandon() {
    setcontext(&scheduler_);
    std::abort();
  }

 private:
  std::unique_ptr<Fibre> start(uint32_t thread) {
    auto fibre = current_ ? std::move(current_) : std::make_unique<Fibre>();
    fibre->thread = thread;
    getcontext(&fibre->context);
    fibre->context.uc_stack.ss_sp = fibre->stack.get();
    fibre->context.uc_stack.ss_size = STACK_BYTES;
    fibre->context.uc_link = &scheduler_;
    makecontext(&fibre->context, [] { running->kernel_.run(running->launch_); }, 0);
    return fibre;
  }

  void resume(std::unique_ptr<Fibre> fibre) {
    current_ = std::move(fibre);
    place.thread = current_->thread;
    swapcontext(&scheduler_, &current_->context);
  }

  const Kernel& kernel_;
  const Launch& launch_;
  ucontext_t scheduler_;
  std::unique_ptr<Fibre> current_;
  std::vector<std::unique_ptr<Fibre>> waiting_;
};

}  // namespace

const Place& place() { return Block::running->place; }

void barrier() { Block::running->yield(); }

void trap(const char* cause) {
  Block::running->fault = cause;
  Block::running->abandon();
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
