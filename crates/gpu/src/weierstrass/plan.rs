//! The kernels of each operation, in order.

use warpseal_core::{Algorithm, Curve, Hash, Kind, Operation, Scheme};

use crate::curves::launch::{NEEDS_Y, TO_PUBLIC_KEYS};
use crate::curves::plan::{Plan, Step};
use crate::curves::shape::Shape;
use crate::driver::Kernel;

/// The planes that signing uses, and the family's flags, as in `kernels/scheme/launch.cuh`.
const SIGNING_PLANES: usize = 4;
const LOW_S: u32 = 2;
const KCDSA_DIGEST: u32 = 8;

fn empty(kind: Kind, curve: &Curve) -> Plan {
    let own_kernels = match kind.scheme {
        Scheme::Sm2 => "sm2_suite",
        Scheme::EckcdsaP224 => "p224_eckcdsa",
        Scheme::EckcdsaP256 => "p256_eckcdsa",
        Scheme::Bip340 => "secp256k1_bip340",
        _ => curve.name,
    };
    Plan::for_kind(kind, curve.name, own_kernels)
}

pub(super) fn of(kind: Kind, curve: &Curve) -> Option<Plan> {
    let mut whole = empty(kind, curve);
    let plan = &mut whole;
    match kind.operation {
        _ if kind.scheme == Scheme::Bip340 && kind.makes_digests() => return None,
        Operation::Sign => sign(plan, kind)?,
        Operation::Verify => verify(plan, kind)?,
        Operation::Recover => recover(plan, kind)?,
        Operation::PublicKey if kind.scheme == Scheme::Bip340 => {
            public_points(plan, kind, 0);
            plan.step("ecdh_write", Shape::Plain, 0);
        }
        Operation::PublicKey => {
            public_points(plan, kind, NEEDS_Y);
            plan.step("encode_points", Shape::Plain, 0);
        }
        Operation::Agree => {
            plan.step("ecdh_load", Shape::Plain, 0);
            multiply_point(plan, 0);
            plan.step("ecdh_write", Shape::Plain, 0);
        }
        Operation::Encrypt => {
            random_nonces(plan);
            plan.multiply_base(NEEDS_Y);
            plan.own_step("encrypt_load", Shape::Plain, 0);
            multiply_point(plan, NEEDS_Y);
            plan.own_step("encrypt", Shape::Plain, 0);
        }
        Operation::Decrypt => {
            plan.step("ecdh_load", Shape::Plain, 0);
            multiply_point(plan, NEEDS_Y);
            plan.own_step("decrypt", Shape::Plain, 0);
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
    plan.multiply_base(0);
    match kind.scheme {
        Scheme::Sm2 => plan.own_step("presign", Shape::Plain, 0),
        _ => plan.step("ecdsa_presign", Shape::Inverting, 0),
    }
    plan
}

fn sign(plan: &mut Plan, kind: Kind) -> Option<()> {
    let algorithm = kind.scheme.algorithm();
    let needs_y = kind.recoverable || algorithm == Algorithm::Bip340;
    if kind.derives_keys {
        public_points(plan, kind, NEEDS_Y);
        plan.step("encode_points", Shape::Plain, TO_PUBLIC_KEYS);
    } else if !needs_y {
        plan.secret_planes = SIGNING_PLANES;
    }
    digests(plan, kind)?;
    match (kind.nonce_hash, algorithm) {
        (None, _) => random_nonces(plan),
        (Some(_), Algorithm::Bip340) => {}
        (Some(Hash::Sha224), _) => plan.step("rfc6979_sha224", Shape::Plain, 0),
        (Some(Hash::Sha256), _) => plan.step("rfc6979_sha256", Shape::Plain, 0),
        (Some(Hash::Sha384), _) => plan.step("rfc6979_sha384", Shape::Plain, 0),
        (Some(Hash::Sha512), _) => plan.step("rfc6979_sha512", Shape::Plain, 0),
        (Some(_), _) => return None,
    }
    if algorithm == Algorithm::Bip340 {
        plan.own_step("nonces", Shape::Plain, 0);
    }
    plan.multiply_base(if needs_y { NEEDS_Y } else { 0 });
    match algorithm {
        Algorithm::Ecdsa => {
            let name = if kind.recoverable { "ecdsa_sign_recoverable" } else { "ecdsa_sign" };
            plan.step(name, Shape::Inverting, low_s(kind));
        }
        Algorithm::Sm2 => plan.own_step("sign", Shape::Inverting, 0),
        Algorithm::Eckcdsa => {
            plan.own_step(sha2(kind.hash?)?, Shape::Plain, 0);
            plan.own_step("sign", Shape::Plain, 0);
        }
        _ => plan.own_step("sign", Shape::Plain, 0),
    }
    Some(())
}

fn verify(plan: &mut Plan, kind: Kind) -> Option<()> {
    let algorithm = kind.scheme.algorithm();
    plan.verifies(kind);
    if kind.makes_digests() && kind.hashes_public_key() {
        plan.own_step("decompress_keys_vartime", Shape::Plain, 0);
    }
    digests(plan, kind)?;
    if algorithm == Algorithm::Ecdsa {
        plan.step("ecdsa_verify_scalars", Shape::Inverting, low_s(kind));
        if kind.recoverable {
            plan.step("multiply_twice_vartime", Shape::Plain, NEEDS_Y);
            plan.step("normalize", Shape::Inverting, NEEDS_Y);
            plan.step("ecdsa_verify_recovery_id", Shape::Plain, 0);
        } else {
            plan.step("multiply_twice_vartime", Shape::Plain, 0);
            plan.step("ecdsa_verify_point", Shape::Plain, 0);
        }
        return Some(());
    }
    let flags = if algorithm == Algorithm::Bip340 { NEEDS_Y } else { 0 };
    plan.own_step("verify_scalars", Shape::Plain, 0);
    plan.step("multiply_twice_vartime", Shape::Plain, flags);
    if algorithm != Algorithm::Sm2 {
        plan.step("normalize", Shape::Inverting, flags);
    }
    if algorithm == Algorithm::Eckcdsa {
        plan.own_step(sha2(kind.hash?)?, Shape::Plain, 0);
    }
    plan.own_step("verify_point", Shape::Plain, 0);
    Some(())
}

fn recover(plan: &mut Plan, kind: Kind) -> Option<()> {
    plan.verifies(kind);
    digests(plan, kind)?;
    plan.step("ecdsa_recover_scalars_vartime", Shape::Inverting, low_s(kind));
    plan.step("multiply_twice_vartime", Shape::Plain, NEEDS_Y);
    plan.step("normalize", Shape::Inverting, NEEDS_Y);
    plan.step("ecdsa_recover_point", Shape::Plain, 0);
    plan.step("encode_points", Shape::Plain, 0);
    Some(())
}

fn digests(plan: &mut Plan, kind: Kind) -> Option<()> {
    plan.makes_digests = kind.makes_digests();
    match kind.scheme.algorithm() {
        _ if !plan.makes_digests => {}
        Algorithm::Sm2 => plan.own_step("digests", Shape::Plain, 0),
        algorithm => {
            let flags = if algorithm == Algorithm::Eckcdsa { KCDSA_DIGEST } else { 0 };
            let kernel = Kernel::named("hash", hash_step(kind.hash?)?);
            plan.steps.push(Step { kernel, shape: Shape::Plain, flags });
        }
    }
    Some(())
}

fn public_points(plan: &mut Plan, kind: Kind, flags: u32) {
    match kind.scheme.algorithm() {
        Algorithm::Eckcdsa => plan.own_step("load_private_keys", Shape::Inverting, 0),
        _ => plan.step("load_private_keys", Shape::Plain, 0),
    }
    plan.multiply_base(flags);
}

fn random_nonces(plan: &mut Plan) {
    plan.needs_seed = true;
    plan.step("random_nonces", Shape::Plain, 0);
}

fn multiply_point(plan: &mut Plan, flags: u32) {
    plan.step("multiply_point", Shape::ThreeBlocks, flags);
    plan.step("normalize", Shape::Inverting, flags);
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
