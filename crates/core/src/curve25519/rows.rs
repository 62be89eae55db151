//! The family's key types and schemes.

use super::keys::{Files, Keys};
use super::points::{EDWARDS, MONTGOMERY, ed25519_public, x25519_public};
use crate::row::{Algorithm, Context, Cost, Family, FamilyRows, Input, KeyRow, Nonces, SchemeRow};
use crate::{Hash, KeyType, Scheme, Setting};

const KEYS: &[KeyRow] = &[
    key(KeyType::Ed25519, &Keys { curve: &EDWARDS, derive: ed25519_public }),
    key(KeyType::X25519, &Keys { curve: &MONTGOMERY, derive: x25519_public }),
];

const SCHEMES: &[SchemeRow] = &[
    SchemeRow {
        jose: &[("EdDSA", Hash::None), ("Ed25519", Hash::None)],
        ..ed25519(Scheme::Ed25519, &[Hash::None], (0, 0), None)
    },
    ed25519(Scheme::Ed25519ctx, &[Hash::None], (1, 255), None),
    ed25519(
        Scheme::Ed25519ph,
        &[Hash::Sha512],
        (0, 255),
        Some("the context was taken to be empty"),
    ),
    SchemeRow::agreeing(Scheme::X25519, Algorithm::X25519, KeyType::X25519),
];

pub(crate) const ROWS: FamilyRows =
    FamilyRows { keys: KEYS, schemes: SCHEMES, files: &Files(KEYS) };

const fn key(key_type: KeyType, forms: &'static Keys) -> KeyRow {
    KeyRow {
        key_type,
        family: Family::Curve25519,
        title: key_type.name(),
        any_size: key_type,
        bits: Some(255),
        curve: Some(forms.curve),
        cost: Cost::USUAL,
        is_slow: false,
        is_bulky: false,
        forms,
        layout: forms.curve,
    }
}

/// A variant has one hash, and takes contexts of these lengths.
const fn ed25519(
    scheme: Scheme,
    hash: &'static [Hash; 1],
    lengths: (usize, usize),
    assumed: Option<&'static str>,
) -> SchemeRow {
    SchemeRow {
        input: Input::String,
        context: Some(Context {
            setting: Setting::Context,
            lengths,
            default: &[],
            assumed,
            fails_alone: false,
        }),
        nonces: Nonces::Derived(Hash::Sha512),
        has_rules: true,
        ..SchemeRow::signing(scheme, Algorithm::Ed25519, KeyType::Ed25519, (hash[0], hash))
    }
}
