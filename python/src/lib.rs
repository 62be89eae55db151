//! `warpseal._native`: what the Python package cannot do in Python. `_native.pyi` describes it.

mod arithmetic;
mod call;
mod client;
mod column;
mod encoding;
mod engine;
mod errors;
mod exchange;
mod key;
mod psi;
mod results;
mod rows;
mod secret;
mod waiting;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        arithmetic::{Arithmetic, Vector},
        call::assumed,
        client::{Client, could_be_key},
        column::{Lent, nulls_among},
        engine::Engine,
        exchange::{Initiator, Responder, Sm2Party},
        key::{Key, ethereum_addresses},
        psi::{PsiParty, PsiSecret},
        results::{Pieces, status_text},
        rows::{row_may_choose, row_options},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
