//! Fixes the randomness of a launch, for tests.

use super::launch::Launch;
use super::plan::Plan;
use crate::driver::Kernel;
use crate::staging::Staging;

/// The randomness of a lane's next launch.
#[derive(Clone, Debug)]
pub enum Fixed {
    /// The seed of the nonces' PRF.
    Seed([u8; 32]),
    /// The nonces themselves, big-endian and back to back.
    Nonces(Vec<u8>),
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
        Some(_) if !plan.needs_seed => return,
        Some(Fixed::Seed(seed)) => &seed[..],
        Some(Fixed::Nonces(nonces)) => {
            for steps in [&mut plan.steps, &mut plan.again] {
                let step = steps.iter_mut().find(|step| step.kernel.step == "random_nonces");
                step.expect("the launch has random nonces").kernel =
                    Kernel::named("testing", "given_nonces");
            }
            nonces
        }
    };
    let (address, column) = staging.secret_column(bytes.len());
    column.copy_from_slice(bytes);
    launch.seed = address;
    let is_seed = matches!(fixed, Some(Fixed::Seed(_)));
    staging.seed = staging.span(address, if is_seed { bytes.len() } else { 0 });
}
