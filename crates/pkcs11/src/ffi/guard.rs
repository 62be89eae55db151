//! Keeps panics and failures from crossing into C as anything but a code.

use std::panic::{AssertUnwindSafe, catch_unwind};

use cryptoki_sys::*;

use crate::failure::{Failure, Result};

pub(super) fn guarded(work: impl FnOnce() -> Result) -> CK_RV {
    let outcome =
        catch_unwind(AssertUnwindSafe(|| work().map_or_else(Failure::report, |()| CKR_OK)));
    outcome.unwrap_or(CKR_GENERAL_ERROR)
}
