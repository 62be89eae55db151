//! What only tests may do: emulate a device, break it, fix its randomness, and run bare kernels.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::{Mutex, RwLock};

use crate::driver::{Address, Error, Grid, Kernel, Launch};
use crate::emulated::Emulated;
use crate::faults::Faulty;
use crate::plan::Plan;
pub use crate::shape::Family;
use crate::shape::Shape;
use crate::staging::Staging;
use crate::{Device, Lane, Settings};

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
    /// No stream comes to its end. That is found out in under a second.
    Hang,
    /// As `Hang`, and it is the call that launches which does not return.
    BlockedDriver,
    /// Values come back with bits changed.
    WrongResults,
    /// One byte in the middle of each launch's results comes back changed.
    OneWrongByte,
    /// The last signature of each launch gets the other recovery id.
    OneWrongRecoveryId,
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

    /// Whether any is.
    pub fn is_held(&self) -> bool {
        self.held() > 0
    }

    /// Opens the device that these controls govern.
    pub fn open(self: &Arc<Self>, index: usize, settings: Settings) -> Arc<Device> {
        let emulated = Arc::new(Emulated::new(index, self.clone()));
        Device::on(Faulty::new(emulated, self.clone()), settings)
    }

    /// A copy of each buffer of the device, oldest first. No launch may be running.
    #[allow(unsafe_code)]
    pub fn memory(&self) -> Vec<Vec<u8>> {
        let copy = |(start, len): &(Address, usize)| {
            // SAFETY: the list holds live, initialised buffers, and freeing one takes its lock.
            unsafe { std::slice::from_raw_parts(*start as *const u8, *len) }.to_vec()
        };
        self.buffers.lock().iter().map(copy).collect()
    }
}

impl Device {
    /// Has the next launch of a batch begin with a kernel that traps, on a real card too.
    pub fn danger_trap(&self) {
        self.traps.store(true, Ordering::Relaxed);
    }

    pub(crate) fn due_trap(&self) -> Option<(Kernel, Grid, Launch)> {
        let grid = Grid { blocks: 1, threads: 32, shared_bytes: 0 };
        self.traps.swap(false, Ordering::Relaxed).then(|| (TRAP, grid, Launch::default()))
    }
}

/// The randomness of a lane's next launch.
#[derive(Clone, Debug)]
pub enum Fixed {
    /// The seed of the nonces' PRF.
    Seed([u8; 32]),
    /// The nonces themselves, big-endian and back to back.
    Nonces(Vec<u8>),
}

/// The columns of a bare launch. An empty one is null.
#[derive(Clone, Copy, Debug, Default)]
pub struct Columns<'a> {
    /// `Launch::inputs`.
    pub inputs: &'a [u8],
    /// `Launch::signatures`.
    pub signatures: &'a [u8],
    /// `Launch::private_keys` and `public_keys`, one for each item.
    pub keys: &'a [u8],
    /// `Launch::seed`.
    pub seed: &'a [u8],
    /// `Launch::flags`.
    pub flags: u32,
}

impl Lane {
    /// Fixes the randomness of the next [`run`](Self::run).
    pub fn danger_fix(&mut self, fixed: Fixed) {
        self.fixed = Some(fixed);
    }

    /// Runs `steps` of a family over `items`, and returns `value_len` bytes and a status for each.
    /// The kernels must read no more than `columns` hold.
    pub fn run_bare(
        &mut self,
        family: Family,
        steps: &[&'static str],
        items: usize,
        columns: Columns<'_>,
        value_len: usize,
    ) -> Result<(Vec<u8>, Vec<u8>), Error> {
        let shape = |step| match step {
            "multiply_base" | "safety/shared_after_inversion" => Shape::SecretTable,
            _ => Shape::Inverting,
        };
        let mut plan = Plan::empty(family.module);
        steps.iter().for_each(|step| plan.step(step, shape(*step), columns.flags));

        let (mut staging, card) = self.stage();
        let mut put = |bytes: &[u8]| {
            let (address, column) = staging.column(bytes.len());
            column.copy_from_slice(bytes);
            if bytes.is_empty() { 0 } else { address }
        };
        let keys = put(columns.keys);
        let mut launch = Launch {
            items: items as u32,
            inputs: put(columns.inputs),
            signatures: put(columns.signatures),
            private_keys: keys,
            public_keys: keys,
            seed: put(columns.seed),
            key_stride: 1,
            ..Launch::default()
        };
        let inputs = staging.used();
        launch.outputs = staging.column(items * value_len).0;
        launch.statuses = staging.column(items).0;
        card.execute(family, &plan, launch, &staging, inputs)?;
        let values = staging.read(launch.outputs, items * value_len).to_vec();
        Ok((values, staging.read(launch.statuses, items).to_vec()))
    }
}

/// The kernel `given_nonces` is compiled only with this feature, and reads them as the seed.
pub(crate) fn apply(
    fixed: Option<Fixed>,
    staging: &mut Staging<'_>,
    plan: &mut Plan,
    launch: &mut Launch,
) {
    let bytes = match &fixed {
        None => return,
        Some(Fixed::Seed(seed)) => &seed[..],
        Some(Fixed::Nonces(nonces)) => {
            let step = plan.steps.iter_mut().find(|step| step.kernel.step == "random_nonces");
            step.expect("the launch has random nonces").kernel =
                Kernel::named("testing", "given_nonces");
            nonces
        }
    };
    let (address, column) = staging.secret_column(bytes.len());
    column.copy_from_slice(bytes);
    launch.seed = address;
}
