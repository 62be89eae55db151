//! The trait that each family implements for batch arithmetic.

use warpseal_core::Status;
use warpseal_core::arithmetic::{Calculation, Element};

pub(crate) trait Library: Sync {
    /// `bytes` have the element's form, or else the length of a value.
    fn load(&self, element: Element, bytes: &[u8], value: &mut [u8]) -> bool;

    fn calculate(
        &self,
        calculation: Calculation,
        first: &[u8],
        last: &[u8],
        value: &mut [u8],
    ) -> Result<(), Status>;
}
