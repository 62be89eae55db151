//! The controls of an emulated device. They are for tests only.

use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::{Mutex, RwLock};

use super::{Address, Kernel};

pub(crate) const TRAP: Kernel = Kernel { module: "safety", step: "trap" };

/// The controls of an emulated device.
#[derive(Debug, Default)]
pub struct Emulation {
    /// Whether it has a consumer card's shared memory, and no ECC.
    pub small_card: bool,
    /// What goes wrong from now on.
    pub fault: Mutex<Option<Fault>>,
    /// No kernel starts while this is locked for writing.
    pub gate: RwLock<()>,
    pub(crate) at_gate: AtomicUsize,
    pub(crate) buffers: Mutex<Vec<(Address, usize)>>,
}

/// A way for an emulated device to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Launches fail.
    LaunchError,
    /// A kernel faults, and every later call fails, whatever becomes of this setting.
    StickyError,
    /// Allocations and launches find no memory.
    OutOfMemory,
    /// No stream ever finishes. The hang is detected in under a second.
    Hang,
    /// As `Hang`, but the launch call itself blocks.
    BlockedDriver,
    /// Values come back with bits changed.
    WrongResults,
    /// One byte in the middle of each launch's results comes back changed.
    OneWrongByte,
    /// The last signature of each launch gets the other recovery id.
    OneWrongRecoveryId,
    /// The same, and the check of signatures notices nothing.
    UnnoticedRecoveryId,
    /// In the last RSA item of each launch, a bit changes in the result modulo q.
    OneRsaHalf,
}

impl Emulation {
    /// A device with a consumer card's limits.
    pub fn small_card() -> Self {
        Self { small_card: true, ..Self::default() }
    }

    /// How many launches are waiting at the gate.
    pub fn held(&self) -> usize {
        self.at_gate.load(Ordering::SeqCst)
    }

    /// Whether any launch is waiting at the gate.
    pub fn is_held(&self) -> bool {
        self.held() > 0
    }
}
