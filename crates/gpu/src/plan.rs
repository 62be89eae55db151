//! The kernels of each operation on a curve, in order.

use warpseal_core::{Algorithm, Hash, Kind, LONGEST_STRING, Operation, Scheme};

use crate::driver::{DeviceInfo, Kernel};
use crate::shape::Shape;

/// The planes of the workspace and the flags of a launch, as in `kernels/scheme/launch.cuh`.
pub(crate) const PLANES: usize = 8;
pub(crate) const DIGEST_PLANE: usize = 7;
const SIGNING_PLANES: usize = 4;
pub(crate) const NEEDS_Y: u32 = 1;
const LOW_S: u32 = 2;
const TO_PUBLIC_KEYS: u32 = 4;
const KCDSA_DIGEST: u32 = 8;
const ED25519_CTX: u32 = 16;
const ED25519_PH: u32 = 32;
const IN_SCRATCH: u32 = 64;

/// The most items in a launch, for each thread that the card runs at once. Deeper launches share
/// inversions more widely, and gain a few percent; shallower ones let more lanes copy at once.
pub(crate) const DEEPEST: usize = 3;

#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub kernel: Kernel,
    pub shape: Shape,
    pub flags: u32,
}

pub(crate) struct Plan {
    pub steps: Vec<Step>,
    /// How many planes hold secrets afterwards.
    pub secret_planes: usize,
    pub needs_seed: bool,
    /// Whether the inputs are digests that a step makes.
    pub makes_digests: bool,
    /// The most items for each thread.
    pub depth: usize,
    /// Whether launches that fill the card take turns at it. Verification under known keys is
    /// faster when they share it.
    pub takes_turns: bool,
    /// The entry files of the curve, and of what the scheme adds to it.
    curve: &'static str,
    scheme: &'static str,
}

/// Whether a GPU can run work of this kind.
pub fn supports(kind: Kind) -> bool {
    crate::rsa::supports(kind) || Plan::of(kind).is_some()
}

/// The step of that name, for one of the SHA-2 family.
fn sha2(hash: Hash) -> Option<&'static str> {
    matches!(hash, Hash::Sha224 | Hash::Sha256 | Hash::Sha384 | Hash::Sha512).then(|| hash.name())
}

impl Plan {
    pub fn empty(curve: &'static str) -> Self {
        let (steps, scheme) = (Vec::with_capacity(12), curve);
        let (needs_seed, makes_digests) = (false, false);
        Self {
            steps,
            secret_planes: PLANES,
            needs_seed,
            makes_digests,
            depth: DEEPEST,
            takes_turns: true,
            curve,
            scheme,
        }
    }

    fn for_scheme(scheme: Scheme) -> Self {
        let plan = Self::empty(warpseal_core::Curve::of(scheme.key_type()).name);
        let scheme = match scheme {
            Scheme::Sm2 => "sm2_suite",
            Scheme::EckcdsaP224 => "p224_eckcdsa",
            Scheme::EckcdsaP256 => "p256_eckcdsa",
            Scheme::Bip340 => "secp256k1_bip340",
            Scheme::Ed25519 | Scheme::Ed25519ph | Scheme::Ed25519ctx => "ed25519",
            _ => plan.curve,
        };
        Self { scheme, ..plan }
    }

    pub fn of(kind: Kind) -> Option<Self> {
        let mut plan = kind.rsa.is_none().then(|| Self::for_scheme(kind.scheme))?;
        plan.takes_turns = !kind.known_keys;
        let is_ed25519 = kind.scheme.algorithm() == Algorithm::Ed25519;
        match kind.operation {
            _ if kind.room > LONGEST_STRING => return None,
            _ if kind.scheme == Scheme::Bip340 && kind.makes_digests() => return None,
            _ if kind.scheme == Scheme::X25519 => plan.x25519(kind),
            Operation::Sign if is_ed25519 => plan.sign_ed25519(kind),
            Operation::Verify if is_ed25519 => plan.verify_ed25519(kind),
            Operation::Sign => plan.sign(kind)?,
            Operation::Verify => plan.verify(kind)?,
            Operation::Recover => plan.recover(kind)?,
            Operation::PublicKey if kind.scheme == Scheme::Bip340 => {
                plan.public_points(kind, 0);
                plan.step("ecdh_write", Shape::Plain, 0);
            }
            Operation::PublicKey => {
                plan.public_points(kind, NEEDS_Y);
                plan.step("encode_points", Shape::Plain, 0);
            }
            Operation::Agree => {
                plan.step("ecdh_load", Shape::Plain, 0);
                plan.multiply_point(0);
                plan.step("ecdh_write", Shape::Plain, 0);
            }
            Operation::Encrypt => {
                plan.random_nonces();
                plan.multiply_base(NEEDS_Y);
                plan.own_step("encrypt_load", Shape::Plain, 0);
                plan.multiply_point(NEEDS_Y);
                plan.own_step("encrypt", Shape::Plain, 0);
            }
            Operation::Decrypt => {
                plan.step("ecdh_load", Shape::Plain, 0);
                plan.multiply_point(NEEDS_Y);
                plan.own_step("decrypt", Shape::Plain, 0);
            }
            _ => return None,
        }
        Some(plan)
    }

    /// For a scheme that [can](Scheme::can_presign).
    pub fn presigning(scheme: Scheme) -> Self {
        let mut plan = Self { secret_planes: SIGNING_PLANES, ..Self::for_scheme(scheme) };
        plan.random_nonces();
        plan.multiply_base(0);
        match scheme {
            Scheme::Sm2 => plan.own_step("presign", Shape::Plain, 0),
            _ => plan.step("ecdsa_presign", Shape::Inverting, 0),
        }
        plan
    }

    /// The steps for this card. Without ECC, the secret table is checked after each use.
    pub fn steps(&self, info: &DeviceInfo) -> impl Iterator<Item = Step> {
        let at_risk = !info.ecc && self.steps.iter().any(|step| step.shape == Shape::SecretTable);
        let kernel = Kernel::named(self.curve, "check_secret_table");
        let check = Step { kernel, shape: Shape::Plain, flags: 0 };
        self.steps.iter().copied().chain(at_risk.then_some(check))
    }

    pub fn needs_public_table(&self) -> bool {
        self.steps.iter().any(|step| step.kernel.step == "multiply_twice_vartime")
    }

    /// Adds a kernel of the curve's.
    pub fn step(&mut self, name: &'static str, shape: Shape, flags: u32) {
        self.steps.push(Step { kernel: Kernel::named(self.curve, name), shape, flags });
    }

    /// Adds a kernel of the scheme's.
    fn own_step(&mut self, name: &'static str, shape: Shape, flags: u32) {
        self.steps.push(Step { kernel: Kernel::named(self.scheme, name), shape, flags });
    }

    fn sign(&mut self, kind: Kind) -> Option<()> {
        let algorithm = kind.scheme.algorithm();
        let needs_y = kind.recoverable || algorithm == Algorithm::Bip340;
        if kind.derives_keys {
            self.public_points(kind, NEEDS_Y);
            self.step("encode_points", Shape::Plain, TO_PUBLIC_KEYS);
        } else if !needs_y {
            self.secret_planes = SIGNING_PLANES;
        }
        self.digests(kind)?;
        match (kind.nonce_hash, algorithm) {
            (None, _) => self.random_nonces(),
            (Some(_), Algorithm::Bip340) => {}
            (Some(Hash::Sha224), _) => self.step("rfc6979_sha224", Shape::Plain, 0),
            (Some(Hash::Sha256), _) => self.step("rfc6979_sha256", Shape::Plain, 0),
            (Some(Hash::Sha384), _) => self.step("rfc6979_sha384", Shape::Plain, 0),
            (Some(Hash::Sha512), _) => self.step("rfc6979_sha512", Shape::Plain, 0),
            (Some(_), _) => return None,
        }
        if algorithm == Algorithm::Bip340 {
            self.own_step("nonces", Shape::Plain, 0);
        }
        self.multiply_base(if needs_y { NEEDS_Y } else { 0 });
        match algorithm {
            Algorithm::Ecdsa => {
                let name = if kind.recoverable { "ecdsa_sign_recoverable" } else { "ecdsa_sign" };
                self.step(name, Shape::Inverting, low_s(kind));
            }
            Algorithm::Sm2 => self.own_step("sign", Shape::Inverting, 0),
            Algorithm::Eckcdsa => {
                self.own_step(sha2(kind.hash?)?, Shape::Plain, 0);
                self.own_step("sign", Shape::Plain, 0);
            }
            _ => self.own_step("sign", Shape::Plain, 0),
        }
        Some(())
    }

    fn verify(&mut self, kind: Kind) -> Option<()> {
        let algorithm = kind.scheme.algorithm();
        (self.secret_planes, self.depth) = (0, if kind.known_keys { DEEPEST } else { 2 });
        if kind.makes_digests() && kind.hashes_public_key() {
            self.own_step("decompress_keys_vartime", Shape::Plain, 0);
        }
        self.digests(kind)?;
        if algorithm == Algorithm::Ecdsa {
            self.step("ecdsa_verify_scalars", Shape::Inverting, low_s(kind));
            if kind.recoverable {
                self.step("multiply_twice_vartime", Shape::Plain, NEEDS_Y);
                self.step("normalize", Shape::Inverting, NEEDS_Y);
                self.step("ecdsa_verify_recovery_id", Shape::Plain, 0);
            } else {
                self.step("multiply_twice_vartime", Shape::Plain, 0);
                self.step("ecdsa_verify_point", Shape::Plain, 0);
            }
            return Some(());
        }
        let flags = if algorithm == Algorithm::Bip340 { NEEDS_Y } else { 0 };
        self.own_step("verify_scalars", Shape::Plain, 0);
        self.step("multiply_twice_vartime", Shape::Plain, flags);
        if algorithm != Algorithm::Sm2 {
            self.step("normalize", Shape::Inverting, flags);
        }
        if algorithm == Algorithm::Eckcdsa {
            self.own_step(sha2(kind.hash?)?, Shape::Plain, 0);
        }
        self.own_step("verify_point", Shape::Plain, 0);
        Some(())
    }

    fn recover(&mut self, kind: Kind) -> Option<()> {
        (self.secret_planes, self.depth) = (0, 2);
        self.digests(kind)?;
        self.step("ecdsa_recover_scalars_vartime", Shape::Inverting, low_s(kind));
        self.step("multiply_twice_vartime", Shape::Plain, NEEDS_Y);
        self.step("normalize", Shape::Inverting, NEEDS_Y);
        self.step("ecdsa_recover_point", Shape::Plain, 0);
        self.step("encode_points", Shape::Plain, 0);
        Some(())
    }

    fn sign_ed25519(&mut self, kind: Kind) {
        let flags = self.ed25519_variant(kind);
        self.own_step("load_private_keys", Shape::Plain, 0);
        if kind.derives_keys {
            self.multiply_base(NEEDS_Y);
            self.step("encode_points", Shape::Plain, TO_PUBLIC_KEYS);
        }
        self.own_step("nonces", Shape::Roomy, flags);
        self.multiply_base(NEEDS_Y);
        self.own_step("sign", Shape::Roomy, flags);
    }

    fn verify_ed25519(&mut self, kind: Kind) {
        (self.secret_planes, self.depth) = (0, if kind.known_keys { DEEPEST } else { 2 });
        let flags = self.ed25519_variant(kind);
        self.own_step("verify_scalars", Shape::Roomy, flags);
        let keys = if kind.cofactorless { "verify_keys_cofactorless" } else { "verify_keys" };
        self.own_step(keys, Shape::Plain, 0);
        self.step("multiply_twice_vartime", Shape::Plain, 0);
        self.step("normalize", Shape::Inverting, NEEDS_Y);
        self.own_step("verify_point", Shape::Plain, 0);
    }

    /// Has messages hashed first, if the variant wants that, and returns its flags.
    fn ed25519_variant(&mut self, kind: Kind) -> u32 {
        match kind.scheme {
            Scheme::Ed25519ph if kind.makes_digests() => {
                self.own_step("prehash", Shape::Roomy, 0);
                ED25519_PH | IN_SCRATCH
            }
            Scheme::Ed25519ph => ED25519_PH,
            Scheme::Ed25519ctx => ED25519_CTX,
            _ => 0,
        }
    }

    fn x25519(&mut self, kind: Kind) {
        if kind.operation == Operation::Agree {
            self.step("x25519_load_peers", Shape::Plain, 0);
            self.step("climb_ladder", Shape::Roomy, 0);
        } else {
            self.step("x25519_load_private_keys", Shape::Plain, 0);
            self.step("multiply_base", Shape::SecretTable, 0);
            self.step("x25519_from_edwards", Shape::Plain, 0);
        }
        self.step("normalize", Shape::Inverting, 0);
        self.step("x25519_write_results", Shape::Plain, 0);
    }

    fn digests(&mut self, kind: Kind) -> Option<()> {
        self.makes_digests = kind.makes_digests();
        match kind.scheme.algorithm() {
            _ if !self.makes_digests => {}
            Algorithm::Sm2 => self.own_step("digests", Shape::Plain, 0),
            algorithm => {
                let flags = if algorithm == Algorithm::Eckcdsa { KCDSA_DIGEST } else { 0 };
                let kernel = Kernel::named("hash", kind.hash?.name());
                self.steps.push(Step { kernel, shape: Shape::Plain, flags });
            }
        }
        Some(())
    }

    fn public_points(&mut self, kind: Kind, flags: u32) {
        match kind.scheme.algorithm() {
            Algorithm::Eckcdsa => self.own_step("load_private_keys", Shape::Inverting, 0),
            Algorithm::Ed25519 => self.own_step("load_private_keys", Shape::Plain, 0),
            _ => self.step("load_private_keys", Shape::Plain, 0),
        }
        self.multiply_base(flags);
    }

    fn random_nonces(&mut self) {
        self.needs_seed = true;
        self.step("random_nonces", Shape::Plain, 0);
    }

    fn multiply_base(&mut self, flags: u32) {
        self.step("multiply_base", Shape::SecretTable, flags);
        self.step("normalize", Shape::Inverting, flags);
    }

    fn multiply_point(&mut self, flags: u32) {
        self.step("multiply_point", Shape::Roomy, flags);
        self.step("normalize", Shape::Inverting, flags);
    }
}

fn low_s(kind: Kind) -> u32 {
    if kind.low_s { LOW_S } else { 0 }
}
