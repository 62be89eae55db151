//! Runs the tensor cores' multiplier by itself, for tests.

use super::multiplier::{BLOCK, Exponentiation, matrix_bytes};
use crate::driver::{Error, Grid, Kernel, Launch, Priority};
use crate::lane::{Lane, Passage};

impl Lane {
    /// Runs one block of `kernels/testing/rsa_tensor_probe.cu` on a modulus of `bits`.
    pub fn probe_tensor(&mut self, bits: usize, inputs: &[u8]) -> Result<Vec<u8>, Error> {
        let form = Exponentiation::on_tensor_cores(2 * bits);
        let (cases, len) = (BLOCK / form.team, bits / 8);
        assert_eq!(inputs.len(), cases * 3 * len);
        let (mut staging, card) = self.stage();
        assert!(matrix_bytes(2 * bits, 1) <= card.scratch.len());
        let (address, column) = staging.column(inputs.len());
        column.copy_from_slice(inputs);
        let (inputs_end, outputs_len) = (staging.used(), cases * 2 * (len + 16));
        let launch = Launch {
            inputs: address,
            outputs: staging.column(outputs_len).0,
            scratch: card.scratch.address(),
            ..Launch::default()
        };
        let step = form.kernel.step.trim_start_matches("exponentiate_");
        let grid =
            Grid { blocks: 1, threads: BLOCK as u32, shared_bytes: form.shared_bytes as u32 };
        let passage = Passage {
            priority: Priority::Usual,
            takes_turns: false,
            inputs_end,
            outputs_start: staging.span(launch.outputs, 0).start,
            secret_workspace: 0,
            secret_scratch: 0,
        };
        let kernels = [(Kernel::named("rsa_tensor_probe", step), grid, launch)];
        // SAFETY: the columns were sized for one block, and the scratch holds its matrix.
        unsafe { card.pass(&staging, passage, kernels) }?;
        Ok(staging.read(launch.outputs, outputs_len).to_vec())
    }
}
