//! The family's key types and schemes.

use super::forms::Files;
use super::sets::{ParameterSet, SETS};
use super::work::mu_prefix;
use crate::row::{Algorithm, Context, Cost, Family, FamilyRows, Input, KeyRow, Nonces, SchemeRow};
use crate::{Hash, KeyType, Operation, Scheme, Setting};

const KEYS: &[KeyRow] = &[
    key(KeyType::MlDsa44, &SETS[0], (30, 20)),
    key(KeyType::MlDsa65, &SETS[1], (40, 30)),
    key(KeyType::MlDsa87, &SETS[2], (55, 50)),
    key(KeyType::MlKem512, &SETS[3], (10, 10)),
    key(KeyType::MlKem768, &SETS[4], (14, 14)),
    key(KeyType::MlKem1024, &SETS[5], (20, 20)),
];

const SCHEMES: &[SchemeRow] = &[
    dsa(Scheme::MlDsa44, KeyType::MlDsa44, &[("ML-DSA-44", Hash::None)]),
    dsa(Scheme::MlDsa65, KeyType::MlDsa65, &[("ML-DSA-65", Hash::None)]),
    dsa(Scheme::MlDsa87, KeyType::MlDsa87, &[("ML-DSA-87", Hash::None)]),
    kem(Scheme::MlKem512, KeyType::MlKem512),
    kem(Scheme::MlKem768, KeyType::MlKem768),
    kem(Scheme::MlKem1024, KeyType::MlKem1024),
];

pub(crate) const ROWS: FamilyRows = FamilyRows { keys: KEYS, schemes: SCHEMES, files: &Files };

const fn key(
    key_type: KeyType,
    set: &'static ParameterSet,
    (private, public): (u64, u64),
) -> KeyRow {
    KeyRow {
        key_type,
        family: Family::Lattice,
        title: key_type.name(),
        any_size: key_type,
        bits: Some(8 * set.public_len),
        curve: None,
        cost: Cost { sign: private, private, public },
        is_slow: false,
        is_bulky: true,
        forms: set,
        layout: set,
    }
}

const fn dsa(scheme: Scheme, key_type: KeyType, jose: &'static [(&str, Hash)]) -> SchemeRow {
    SchemeRow {
        input: Input::String,
        prefix: Some(mu_prefix),
        context: Some(Context {
            setting: Setting::Context,
            lengths: (0, 255),
            default: &[],
            assumed: Some("the context was taken to be empty"),
            fails_alone: true,
        }),
        nonces: Nonces::Either,
        jose,
        ..SchemeRow::signing(scheme, Algorithm::MlDsa, key_type, (Hash::None, &[Hash::None]))
    }
}

const fn kem(scheme: Scheme, key_type: KeyType) -> SchemeRow {
    SchemeRow {
        operations: &[Operation::Encapsulate, Operation::Decapsulate, Operation::PublicKey],
        why_no_encryption: Some("it makes a secret of its own; use encapsulate and decapsulate"),
        ..SchemeRow::agreeing(scheme, Algorithm::MlKem, key_type)
    }
}
