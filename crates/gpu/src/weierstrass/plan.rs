//! The kernels of each operation, in order.

use warpseal_core::{Algorithm, Curve, Hash, Kind, Operation, Scheme};

use crate::curves::launch::{NEEDS_Y, TO_OWN_KEYS};
use crate::curves::plan::Plan;
use crate::curves::shape::Shape;
use crate::limits::USUAL_WIDTH;

/// The planes that signing uses, and the family's flags, as in `kernels/scheme/launch.cuh`.
const SIGNING_PLANES: usize = 9;
const LOW_S: u32 = 2;
const KCDSA: u32 = 8;

fn empty(kind: Kind, curve: &Curve) -> Plan {
    let own_kernels = match kind.scheme {
        Scheme::Sm2 => "sm2_suite",
        Scheme::EckcdsaP224 => "p224_eckcdsa",
        Scheme::EckcdsaP256 => "p256_eckcdsa",
        Scheme::Bip340 => "secp256k1_bip340",
        _ => curve.name,
    };
    let mut plan = Plan::for_kind(kind, curve.name, own_kernels);
    plan.may_spread = curve.width <= USUAL_WIDTH;
    plan
}

pub(super) fn of(kind: Kind, curve: &Curve) -> Option<Plan> {
    let mut whole = empty(kind, curve);
    let plan = &mut whole;
    match kind.operation {
        _ if kind.scheme == Scheme::Bip340 && kind.makes_digests() => return None,
        Operation::Sign => sign(plan, kind, curve)?,
        Operation::Verify => verify(plan, kind, curve)?,
        Operation::Recover => recover(plan, kind)?,
        Operation::PublicKey if kind.scheme == Scheme::Bip340 => public_keys(plan, kind, 0),
        Operation::PublicKey => public_keys(plan, kind, NEEDS_Y),
        Operation::Agree => {
            plan.step("ecdh_load", Shape::Plain, 0);
            multiply_point(plan, 0);
            plan.step("ecdh_write", Shape::Plain, 0);
            plan.check("ecdh_check", Shape::Plain, 0);
        }
        Operation::Encrypt => {
            random_nonces(plan);
            plan.multiply_base(NEEDS_Y);
            plan.own_step("encrypt_load", Shape::Plain, 0);
            plan.in_second_set(|plan| {
                multiply_point(plan, NEEDS_Y);
                plan.own_step("encrypt", Shape::Plain, 0);
            });
            plan.own_check("check_c1", Shape::Tracing, NEEDS_Y);
            plan.own_check("check_encrypted", Shape::Plain, NEEDS_Y);
        }
        Operation::Decrypt => {
            plan.step("ecdh_load", Shape::Plain, 0);
            multiply_point(plan, NEEDS_Y);
            plan.own_step("decrypt", Shape::Plain, 0);
            plan.own_check("check_decrypted", Shape::Plain, NEEDS_Y);
        }
        _ => return None,
    }
    Some(whole)
}

/// For a scheme that [can](Scheme::can_presign).
pub(super) fn presigning(kind: Kind, curve: &Curve) -> Plan {
    let mut plan = empty(kind, curve);
    plan.secret_planes = SIGNING_PLANES;
    random_nonces(&mut plan);
    if kind.scheme == Scheme::Sm2 {
        plan.multiply_base(0);
        plan.own_step("presign", Shape::Plain, 0);
        plan.own_check("check_presigned", Shape::Tracing, 0);
    } else {
        multiply_and_invert(&mut plan, 0);
        plan.step("ecdsa_presign", Shape::Plain, 0);
        plan.check("ecdsa_check_presigned", Shape::Tracing, 0);
    }
    plan
}

fn sign(plan: &mut Plan, kind: Kind, curve: &Curve) -> Option<()> {
    let algorithm = kind.scheme.algorithm();
    if kind.derives_keys {
        plan.own_key_len = curve.point_len();
        plan.in_second_set(|plan| public_keys(plan, kind, NEEDS_Y | TO_OWN_KEYS));
    } else {
        plan.secret_planes = SIGNING_PLANES;
    }
    digests(plan, kind)?;
    nonces(plan, kind)?;
    let flags = if kind.recoverable || algorithm == Algorithm::Bip340 { NEEDS_Y } else { 0 };
    if algorithm == Algorithm::Ecdsa {
        let (sign, check) = match kind.recoverable {
            true => ("ecdsa_sign_recoverable", "ecdsa_check_recoverable"),
            false => ("ecdsa_sign", "ecdsa_check"),
        };
        multiply_and_invert(plan, flags);
        plan.step(sign, Shape::Plain, low_s(kind));
        plan.check(check, Shape::Tracing, flags | low_s(kind));
        return Some(());
    }
    plan.multiply_base(flags);
    hash_x(plan, kind)?;
    plan.own_step(
        "sign",
        if algorithm == Algorithm::Sm2 { Shape::Inverting } else { Shape::Plain },
        0,
    );
    plan.own_check("check", Shape::Tracing, flags);
    Some(())
}

/// A nonce is derived again for the check. A wrong one gives a valid signature, which can reveal the
/// key: if it is weak, or beside the right deterministic one.
fn nonces(plan: &mut Plan, kind: Kind) -> Option<()> {
    let name = match kind.nonce_hash {
        _ if kind.scheme == Scheme::Bip340 => {
            if kind.nonce_hash.is_none() {
                random_nonces(plan);
            }
            "nonces"
        }
        None => {
            random_nonces(plan);
            return Some(());
        }
        Some(Hash::Sha224) => "rfc6979_sha224",
        Some(Hash::Sha256) => "rfc6979_sha256",
        Some(Hash::Sha384) => "rfc6979_sha384",
        Some(Hash::Sha512) => "rfc6979_sha512",
        Some(_) => return None,
    };
    plan.own_step(name, Shape::Plain, 0);
    plan.repeat_last();
    Some(())
}

fn verify(plan: &mut Plan, kind: Kind, curve: &Curve) -> Option<()> {
    let algorithm = kind.scheme.algorithm();
    plan.verifies(kind);
    // Only a key that an item brings can be compressed, and such a key has no table.
    if kind.makes_digests() && kind.hashes_public_key() && !kind.known_keys {
        plan.own_key_len = curve.point_len();
        plan.own_step("decompress_keys_vartime", Shape::Plain, 0);
        plan.repeat_last();
    }
    digests(plan, kind)?;
    let [point, check] = match algorithm {
        Algorithm::Ecdsa if kind.recoverable => ["ecdsa_verify_id_point", "ecdsa_verify_id_check"],
        Algorithm::Ecdsa => ["ecdsa_verify_point", "ecdsa_verify_check"],
        _ => ["verify_point", "verify_check"],
    };
    match algorithm {
        Algorithm::Ecdsa => plan.step("ecdsa_verify_scalars", Shape::Inverting, low_s(kind)),
        _ => plan.own_step("verify_scalars", Shape::Plain, 0),
    }
    plan.step("multiply_twice_vartime", Shape::Plain, 0);
    let flags = if kind.recoverable || algorithm == Algorithm::Bip340 { NEEDS_Y } else { 0 };
    if flags == NEEDS_Y || algorithm == Algorithm::Eckcdsa {
        plan.step("normalize", Shape::Inverting, flags);
    }
    hash_x(plan, kind)?;
    plan.own_step(point, Shape::Plain, 0);
    plan.own_check(check, Shape::Plain, flags | low_s(kind));
    Some(())
}

fn recover(plan: &mut Plan, kind: Kind) -> Option<()> {
    plan.verifies(kind);
    digests(plan, kind)?;
    plan.step("ecdsa_recover_scalars_vartime", Shape::Inverting, low_s(kind));
    plan.step("multiply_twice_vartime", Shape::Plain, 0);
    plan.step("normalize", Shape::Inverting, NEEDS_Y);
    plan.step("ecdsa_recover_point", Shape::Plain, 0);
    plan.step("encode_points", Shape::Plain, 0);
    plan.check("ecdsa_recover_check_vartime", Shape::Plain, NEEDS_Y | low_s(kind));
    Some(())
}

fn digests(plan: &mut Plan, kind: Kind) -> Option<()> {
    plan.makes_digests = kind.makes_digests();
    match kind.scheme.algorithm() {
        _ if !plan.makes_digests => return Some(()),
        Algorithm::Sm2 => plan.own_step("digests", Shape::Plain, 0),
        _ => plan.step_of("hash", hash_step(kind.hash?)?, Shape::Plain, kcdsa(kind)),
    }
    plan.repeat_last();
    Some(())
}

/// In EC-KCDSA, r is the hash of the product's x.
fn hash_x(plan: &mut Plan, kind: Kind) -> Option<()> {
    if kind.scheme.algorithm() == Algorithm::Eckcdsa {
        plan.own_step(sha2(kind.hash?)?, Shape::Plain, 0);
        plan.repeat_last();
    }
    Some(())
}

/// Without `NEEDS_Y`, a key is its x alone.
fn public_keys(plan: &mut Plan, kind: Kind, flags: u32) {
    match kind.scheme.algorithm() {
        Algorithm::Eckcdsa => plan.own_step("load_private_keys", Shape::Inverting, 0),
        _ => plan.step("load_private_keys", Shape::Plain, 0),
    }
    plan.multiply_base(flags);
    plan.step(
        if flags & NEEDS_Y == 0 { "ecdh_write" } else { "encode_points" },
        Shape::Plain,
        flags,
    );
    plan.check("check_public_keys", Shape::Tracing, flags | kcdsa(kind));
}

fn random_nonces(plan: &mut Plan) {
    plan.needs_seed = true;
    plan.step("random_nonces", Shape::Plain, 0);
    plan.repeat_last();
}

/// Finds ECDSA's k G and 1 / k.
fn multiply_and_invert(plan: &mut Plan, flags: u32) {
    plan.step("multiply_base", Shape::SecretTable, 0);
    plan.step("ecdsa_invert", Shape::InvertingTwice, flags);
}

fn multiply_point(plan: &mut Plan, flags: u32) {
    plan.step("multiply_point", Shape::ThreeBlocks, 0);
    plan.step("normalize", Shape::Inverting, flags);
}

fn kcdsa(kind: Kind) -> u32 {
    if kind.scheme.algorithm() == Algorithm::Eckcdsa { KCDSA } else { 0 }
}

fn low_s(kind: Kind) -> u32 {
    if kind.low_s { LOW_S } else { 0 }
}

/// The step of that name, for one of the SHA-2 family.
fn sha2(hash: Hash) -> Option<&'static str> {
    matches!(hash, Hash::Sha224 | Hash::Sha256 | Hash::Sha384 | Hash::Sha512).then(|| hash.name())
}

/// The step of `kernels/entry/hash.cu` for a hash.
fn hash_step(hash: Hash) -> Option<&'static str> {
    match hash {
        Hash::Sha3_224 => Some("sha3_224"),
        Hash::Sha3_256 => Some("sha3_256"),
        Hash::Sha3_384 => Some("sha3_384"),
        Hash::Sha3_512 => Some("sha3_512"),
        Hash::Sm3 => Some("sm3"),
        _ => sha2(hash),
    }
}
