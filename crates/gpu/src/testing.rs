//! What only tests may do: emulate a device, break it, fix its randomness, and run bare kernels.

use std::sync::Arc;

pub use crate::curves::fixed::Fixed;
use crate::curves::launch::Launch;
use crate::curves::plan::Plan;
pub use crate::curves::shape::CurveKernels;
use crate::curves::shape::Shape;
use crate::driver::emulated::Emulated;
pub use crate::driver::emulation::{Emulation, Fault};
use crate::driver::faults::Faulty;
use crate::driver::{Address, Error};
use crate::{Device, Lane, Settings};

impl Emulation {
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
    /// `Launch::team`.
    pub team: u32,
}

impl Lane {
    /// Fixes the randomness of the next [`run`](Self::run).
    pub fn danger_fix(&mut self, fixed: Fixed) {
        self.fixed = Some(fixed);
    }

    /// Gives the next launch the fault that `choose` picks, from its numbers of kernels and of
    /// items, and its memory.
    pub fn danger_inject(
        &mut self,
        choose: impl FnOnce(usize, usize, &[crate::injection::Target]) -> crate::injection::Fault
        + Send
        + 'static,
    ) {
        self.resources.injector.choose = Some(Box::new(choose));
    }

    /// Runs `steps` of a curve over `items`, and returns `value_len` bytes and a status for each.
    /// The kernels must read no more than `columns` hold. The last step may be a check.
    pub fn run_bare(
        &mut self,
        curve: CurveKernels,
        steps: &[&'static str],
        items: usize,
        columns: Columns<'_>,
        value_len: usize,
    ) -> Result<(Vec<u8>, Vec<u8>), Error> {
        let shape = |step| match step {
            "multiply_base" | "safety/shared_after_inversion" => Shape::SecretTable,
            "multiply_base_by_warps" => Shape::ByWarps,
            "multiply_twice_by_teams_vartime" => Shape::ByTeams(columns.team as usize),
            "ecdsa_invert" => Shape::InvertingTwice,
            "check_public_keys" | "ecdsa_check" | "ecdsa_check_recoverable" => Shape::Tracing,
            _ => Shape::Inverting,
        };
        let mut plan = Plan::empty(curve.module);
        for step in steps {
            let add = if step.contains("check") { Plan::check } else { Plan::step };
            add(&mut plan, step, shape(*step), columns.flags);
        }

        let (mut staging, resources) = self.stage();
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
            team: columns.team,
            ..Launch::default()
        };
        launch.ledger = staging.open_ledger();
        launch.outputs = staging.column(items * value_len).0;
        launch.statuses = staging.column(items).0;
        resources.execute(curve, &plan, launch, &mut staging, &mut |_| ())?;
        if steps.last().is_some_and(|step| step.contains("check")) {
            staging.audit(launch.ledger, launch.outputs, |_| ())?;
        }
        let values = staging.read(launch.outputs, items * value_len).to_vec();
        Ok((values, staging.read(launch.statuses, items).to_vec()))
    }
}
