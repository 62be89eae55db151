//! What each of the family's algorithms offers, whatever its curve.

use super::sm2::{DEFAULT_ID, Identity, LONGEST_ID};
use crate::row::{Algorithm, Context, Input, LowS, Nonces, SchemeRow, Signer};
use crate::{Hash, Hasher, KeyType, Operation, Scheme, Setting};

pub(super) const fn ecdsa(
    scheme: Scheme,
    key_type: KeyType,
    hash: Hash,
    jose: &'static [(&'static str, Hash)],
) -> SchemeRow {
    SchemeRow {
        nonces: Nonces::Either,
        can_presign: true,
        low_s: LowS::Optional,
        has_der: true,
        jose,
        ..SchemeRow::signing(scheme, Algorithm::Ecdsa, key_type, (hash, Hash::ALL))
    }
}

pub(super) const fn ecdh(scheme: Scheme, key_type: KeyType) -> SchemeRow {
    SchemeRow::agreeing(scheme, Algorithm::Ecdh, key_type)
}

pub(super) const fn eckcdsa(scheme: Scheme, key_type: KeyType, hash: Hash) -> SchemeRow {
    const HASHES: &[Hash] =
        &[Hash::Sha1, Hash::Sha224, Hash::Sha256, Hash::Sha384, Hash::Sha512, Hash::Sm3];
    SchemeRow {
        input: Input::DigestEnd,
        prefix: Some(eckcdsa_prefix),
        has_der: true,
        ..SchemeRow::signing(scheme, Algorithm::Eckcdsa, key_type, (hash, HASHES))
    }
}

pub(super) const SM2_SUITE: SchemeRow = SchemeRow {
    operations: &[
        Operation::Sign,
        Operation::Verify,
        Operation::Encrypt,
        Operation::Decrypt,
        Operation::PublicKey,
    ],
    prefix: Some(sm2_prefix),
    context: Some(Context {
        setting: Setting::Sm2Id,
        lengths: (0, LONGEST_ID),
        default: DEFAULT_ID,
        assumed: Some("the user id was taken to be 1234567812345678, and OpenSSL's may be empty"),
        fails_alone: false,
    }),
    can_presign: true,
    has_der: true,
    has_ciphertext_formats: true,
    ..SchemeRow::signing(Scheme::Sm2, Algorithm::Sm2, KeyType::Sm2, (Hash::Sm3, &[Hash::Sm3]))
};

pub(super) const BIP340: SchemeRow = SchemeRow {
    input: Input::String,
    nonces: Nonces::Either,
    has_x_only_keys: true,
    ..SchemeRow::signing(
        Scheme::Bip340,
        Algorithm::Bip340,
        KeyType::Secp256k1,
        (Hash::None, Hash::ALL),
    )
};

/// The key's coordinates, padded to one block of the hash.
fn eckcdsa_prefix(hasher: &mut Hasher, Signer { hash, public_key, .. }: &Signer<'_>) {
    hasher.update(&public_key[1..]);
    hasher.update(&[0; 128][public_key.len() - 1..hash.block_len()]);
}

/// Z. An id that a whole batch shares is hashed once, since it may be long.
fn sm2_prefix(hasher: &mut Hasher, signer: &Signer<'_>) {
    let make = || Identity::new(signer.context);
    let cached = signer.cache.and_then(|it| it.get_or_init(|| Box::new(make())).downcast_ref());
    hasher.update(&cached.cloned().unwrap_or_else(make).of(signer.public_key));
}
