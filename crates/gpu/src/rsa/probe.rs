//! Runs a multiplier by itself, for tests.

use super::launch::Launch;
use super::multiplier::{BLOCK, Exponentiation, matrix_bytes};
use crate::driver::{Error, Grid, Kernel, Priority};
use crate::lane::{Lane, Passage};

impl Lane {
    /// Runs a step of `kernels/testing/rsa_probe.cu`, with a team for each case of `inputs`.
    pub fn probe_multiplier(
        &mut self,
        step: &'static str,
        (bits, team): (usize, usize),
        inputs: &[u8],
    ) -> Result<Vec<u8>, Error> {
        let threads = inputs.len() / (3 * bits / 8) * team;
        assert!(threads <= self.limits().wave());
        let flags = (team | (bits / 32) << 8) as u32;
        let launch = Launch { items: threads as u32, flags, ..Launch::default() };
        let blocks = threads.div_ceil(BLOCK) as u32;
        let grid = Grid { blocks, threads: BLOCK as u32, shared_bytes: 0 };
        self.probe((Kernel::named("rsa_probe", step), grid, launch), bits, inputs)
    }

    /// Runs one block of `kernels/testing/rsa_tensor_probe.cu` on a modulus of `bits`.
    pub fn probe_tensor(&mut self, bits: usize, inputs: &[u8]) -> Result<Vec<u8>, Error> {
        let form = Exponentiation::on_tensor_cores(2 * bits);
        assert_eq!(inputs.len(), BLOCK / form.team * 3 * bits / 8);
        assert!(matrix_bytes(2 * bits, 1) <= self.resources.scratch.len());
        let step = form.kernel.step.trim_start_matches("exponentiate_");
        let grid =
            Grid { blocks: 1, threads: BLOCK as u32, shared_bytes: form.shared_bytes as u32 };
        self.probe((Kernel::named("rsa_tensor_probe", step), grid, Launch::default()), bits, inputs)
    }

    /// A case is three numbers of `bits`, and gives two that are 16 bytes longer.
    fn probe(
        &mut self,
        (kernel, grid, launch): (Kernel, Grid, Launch),
        bits: usize,
        inputs: &[u8],
    ) -> Result<Vec<u8>, Error> {
        let (mut staging, resources) = self.stage();
        let (address, column) = staging.column(inputs.len());
        column.copy_from_slice(inputs);
        let (inputs_end, cases) = (staging.used(), inputs.len() / (3 * bits / 8));
        let outputs_len = cases * 2 * (bits / 8 + 16);
        let launch = Launch {
            inputs: address,
            numbers: staging.column(outputs_len).0,
            scratch: resources.scratch.address(),
            ..launch
        };
        let passage = Passage {
            priority: Priority::Usual,
            takes_turns: false,
            long: None,
            inputs_end,
            outputs_start: staging.span(launch.numbers, 0).start,
            secret_workspace: 0,
            secret_scratch: 0,
            meanwhile: &mut |_| (),
        };
        // SAFETY: the columns were sized for the cases, and the callers checked the scratch.
        unsafe { resources.pass(&staging, passage, &[(kernel, grid, launch)]) }?;
        Ok(staging.read(launch.numbers, outputs_len).to_vec())
    }
}
