//! Changes the device's memory between the kernels of a launch, to test its checks.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering;

use crate::curves::launch::Launch;
use crate::device::Device;
use crate::driver::emulation::TRAP;
use crate::driver::{Address, Grid, Kernel};
use crate::staging::Staging;

unsafe extern "C" {
    fn warpseal_emulate_without_assertions();
}

/// Has every emulated device go on after a broken contract, as a card does. Call it before opening
/// one.
pub fn emulate_without_assertions() {
    // SAFETY: it clears a flag that only launches read.
    unsafe { warpseal_emulate_without_assertions() }
}

/// Memory that a launch uses.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// What it holds.
    pub name: &'static str,
    /// Its bytes.
    pub len: usize,
    /// What it is.
    pub role: Role,
    pub(crate) address: Address,
}

/// What a [`Target`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// An input or an output.
    Column,
    /// Indices, in which a flipped bit could lead out of bounds.
    Indices,
    /// Values that one kernel leaves for another.
    Plane,
    /// It outlasts the launch, after which a change is undone.
    Table,
}

/// A change of a [`Target`].
#[derive(Clone, Copy, Debug)]
pub enum Change {
    /// The bit of this number.
    Flip(usize),
    /// Two items, where the target has as many parts as the launch has items.
    Swap(usize, usize),
}

/// The changes to make, and before which of the launch's kernels. After the last is their number.
pub type Fault = (usize, Vec<(Target, Change)>);

type Choose = Box<dyn FnOnce(usize, usize, &[Target]) -> Fault + Send>;

type Insertion = (usize, (Kernel, Grid, Launch));

#[derive(Default)]
pub(crate) struct Injector {
    pub choose: Option<Choose>,
    due: Vec<Insertion>,
}

impl Device {
    /// Has the next launch of a batch begin with a kernel that traps, on a real card too.
    pub fn danger_trap(&self) {
        self.traps.store(true, Ordering::Relaxed);
    }
}

impl Staging<'_> {
    /// Those of these addresses that begin a column.
    pub(crate) fn targets(&self, named: &[(&'static str, Address, Role)]) -> Vec<Target> {
        let target = |&(name, address, role): &(_, Address, _)| {
            let (_, len) = *self.columns.iter().find(|it| it.0 == address && it.1 > 0)?;
            Some(Target { name, len, role, address })
        };
        named.iter().filter_map(target).collect()
    }
}

const ONE_THREAD: Grid = Grid { blocks: 1, threads: 1, shared_bytes: 0 };

impl Injector {
    /// Picks the fault of a launch that is about to run, if one is wanted.
    pub fn aim(&mut self, kernels: usize, items: usize, targets: impl FnOnce() -> Vec<Target>) {
        let Some(choose) = self.choose.take() else { return };
        let (before, changes) = choose(kernels, items, &targets());
        for (target, change) in changes {
            let (width, mut launch) = (target.len / items, Launch::default());
            let at = |offset: usize, len| {
                assert!(offset + len <= target.len);
                target.address + offset as Address
            };
            match change {
                Change::Flip(bit) => {
                    (launch.outputs, launch.flags) = (at(bit / 8, 1), 1 << (bit % 8))
                }
                Change::Swap(first, second) => {
                    (launch.outputs, launch.statuses) =
                        (at(first * width, width), at(second * width, width));
                    launch.width = width as u32;
                }
            }
            let kernel = (Kernel::named("testing", "fault"), ONE_THREAD, launch);
            self.due.insert(0, (before, kernel));
            self.due.extend((target.role == Role::Table).then_some((kernels, kernel)));
        }
    }

    /// The kernels to insert, in order, each with the index of the one that it precedes.
    pub fn take(&mut self, device: &Device) -> Vec<Insertion> {
        if device.traps.swap(false, Ordering::Relaxed) {
            self.due.insert(0, (0, (TRAP, ONE_THREAD, Launch::default())));
        }
        std::mem::take(&mut self.due)
    }
}
