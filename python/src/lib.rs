//! `warpseal._native`: what the Python package cannot do in Python. `_native.pyi` describes it.

mod arithmetic;
mod call;
mod client;
mod column;
mod convert;
mod encoding;
mod engine;
mod errors;
mod ethereum;
mod exchange;
mod item_keys;
mod key;
mod psi;
mod results;
mod rows;
mod secret;
mod tokens;
mod waiting;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        arithmetic::{Arithmetic, Vector},
        call::{assumed, hash_name},
        client::{Client, could_be_key},
        column::{Lent, nulls_among},
        encoding::{decode, encode},
        engine::Engine,
        ethereum::{
            ethereum_addresses, join_signatures, read_transactions, recoverable, recovery_ids,
        },
        exchange::{Initiator, Responder, Sm2Party},
        item_keys::KeyForms,
        key::Key,
        psi::{PsiParty, PsiSecret},
        results::{Pieces, status_text},
        rows::{row_may_choose, row_options},
        tokens::KeySet,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
