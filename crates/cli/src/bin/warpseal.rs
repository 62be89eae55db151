//! The `warpseal` command.

use mimalloc::MiMalloc;
use warpseal_cpu::WipingAllocator;

/// Requests are allocated on one thread and freed on another, which the C library's allocator does
/// under a lock.
#[global_allocator]
static ALLOCATOR: WipingAllocator<MiMalloc> = WipingAllocator(MiMalloc);

fn main() -> std::process::ExitCode {
    warpseal_cli::main()
}
