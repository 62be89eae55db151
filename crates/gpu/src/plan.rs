//! The kernels of each operation, in order, and the shapes they are launched in.

use warpseal_core::{Curve, Hash, Kind, Operation};

use crate::driver::{DeviceInfo, Grid};
use crate::staging;

/// The threads that fill a multiprocessor at 128 registers each, and those of a usual block.
const FULL: usize = 512;
const BLOCK: usize = 128;

/// The planes of the workspace, as in `kernels/scheme/launch.cuh`.
pub(crate) const PLANES: usize = 7;
const SIGNING_PLANES: usize = 4;
const NEEDS_Y: u32 = 1;
const LOW_S: u32 = 2;

/// The width that a lane's buffers are sized for. A wider curve runs half as many threads.
const USUAL_WIDTH: usize = 32;

/// The integers that a thread needs for its multiples of a point, as in `OddMultiples`.
const SCRATCH_INTEGERS: usize = 16 * 3;

/// The most items in a launch, for each thread that the card runs at once. Deeper launches share
/// inversions more widely, and gain a few percent; shallower ones let more lanes copy at once.
const DEEPEST: usize = 3;

/// What the host knows of a curve's kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Family {
    /// The entry file, and the prefix of its kernels.
    pub module: &'static str,
    /// The bytes in a scalar or a coordinate.
    pub width: usize,
    /// The bits in the order.
    pub bits: u32,
}

impl From<&Curve> for Family {
    fn from(curve: &Curve) -> Self {
        Self { module: curve.name, width: curve.width, bits: curve.bits }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// Blocks of 128 threads, four to a multiprocessor.
    Plain,
    /// As `Plain`, three to a multiprocessor, for the registers that keep secrets from spilling.
    Roomy,
    /// As `Plain`, but fewer threads, since each pays for an inversion.
    Inverting,
    /// One block a multiprocessor, which copies the secret table to its shared memory.
    SecretTable,
}

pub(crate) type Step = (&'static str, Shape);

pub(crate) struct Plan {
    pub steps: Vec<Step>,
    pub flags: u32,
    /// How many planes hold secrets afterwards.
    pub secret_planes: usize,
    pub needs_seed: bool,
    /// The most items for each thread.
    pub depth: usize,
}

/// Whether a GPU can run work of this kind.
pub fn supports(kind: Kind) -> bool {
    Plan::of(kind).is_some()
}

impl Plan {
    pub fn of(kind: Kind) -> Option<Self> {
        let low_s = if kind.low_s { LOW_S } else { 0 };
        Some(match kind.operation {
            Operation::Sign => {
                let nonces = match kind.nonce_hash {
                    None => "random_nonces",
                    Some(Hash::Sha224) => "rfc6979_sha224",
                    Some(Hash::Sha256) => "rfc6979_sha256",
                    Some(Hash::Sha384) => "rfc6979_sha384",
                    Some(Hash::Sha512) => "rfc6979_sha512",
                    Some(_) => return None,
                };
                Self { flags: low_s, ..Self::signing(nonces, "ecdsa_sign") }
            }
            Operation::Verify => Self {
                steps: vec![
                    ("ecdsa_verify_scalars", Shape::Inverting),
                    ("multiply_twice_vartime", Shape::Plain),
                    ("ecdsa_verify_point", Shape::Plain),
                ],
                flags: low_s,
                secret_planes: 0,
                needs_seed: false,
                depth: if kind.known_keys { DEEPEST } else { 2 },
            },
            Operation::PublicKey => Self {
                steps: vec![
                    ("load_private_keys", Shape::Plain),
                    ("multiply_base", Shape::SecretTable),
                    ("normalize", Shape::Inverting),
                    ("encode_points", Shape::Plain),
                ],
                flags: NEEDS_Y,
                secret_planes: PLANES,
                needs_seed: false,
                depth: DEEPEST,
            },
            Operation::Agree => Self {
                steps: vec![
                    ("ecdh_load", Shape::Plain),
                    ("multiply_point", Shape::Roomy),
                    ("normalize", Shape::Inverting),
                    ("ecdh_write", Shape::Plain),
                ],
                flags: 0,
                secret_planes: PLANES,
                needs_seed: false,
                depth: DEEPEST,
            },
            _ => return None,
        })
    }

    /// The steps for this card. Without ECC, the secret table is checked after each use.
    pub fn steps(&self, info: &DeviceInfo) -> impl Iterator<Item = Step> {
        let at_risk = !info.ecc && self.steps.iter().any(|(_, shape)| *shape == Shape::SecretTable);
        self.steps.iter().copied().chain(at_risk.then_some(("check_secret_table", Shape::Plain)))
    }

    pub fn needs_public_table(&self) -> bool {
        self.steps.iter().any(|(step, _)| *step == "multiply_twice_vartime")
    }

    pub fn presigning() -> Self {
        Self::signing("random_nonces", "ecdsa_presign")
    }

    fn signing(nonces: &'static str, finish: &'static str) -> Self {
        Self {
            steps: vec![
                (nonces, Shape::Plain),
                ("multiply_base", Shape::SecretTable),
                ("normalize", Shape::Inverting),
                (finish, Shape::Inverting),
            ],
            flags: 0,
            secret_planes: SIGNING_PLANES,
            needs_seed: nonces == "random_nonces",
            depth: DEEPEST,
        }
    }
}

/// The sizes of a lane's launches.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub(crate) wave: usize,
}

impl Limits {
    /// The threads that the card runs at once.
    pub fn wave(self) -> usize {
        self.wave
    }

    /// The most items that one launch of a [supported](supports) kind takes: whole waves.
    pub fn capacity(self, kind: Kind) -> usize {
        let family = Family::from(Curve::of(kind.scheme.key_type()));
        let staged = self.staged_bytes() / staging::item_bytes(kind, family);
        let fitting = staged.min(self.workspace_bytes() / (PLANES * family.width));
        self.wave * Plan::of(kind).map_or(0, |plan| plan.depth).min(fitting / self.wave)
    }

    /// Both buffers hold the deepest launch on a 256-bit curve, with a key for each item.
    pub(crate) fn staged_bytes(self) -> usize {
        self.wave * DEEPEST * 176
    }

    pub(crate) fn workspace_bytes(self) -> usize {
        self.wave * DEEPEST * PLANES * USUAL_WIDTH
    }

    pub(crate) fn scratch_bytes(self) -> usize {
        self.wave * SCRATCH_INTEGERS * USUAL_WIDTH
    }
}

/// The threads that the card runs at once.
pub(crate) fn wave(info: &DeviceInfo) -> usize {
    info.multiprocessors * FULL
}

impl Shape {
    /// Threads get equal shares of the items. What that leaves of the card serves other lanes.
    pub fn grid(
        self,
        info: &DeviceInfo,
        family: Family,
        items: usize,
        shared_bytes: usize,
    ) -> Grid {
        let resident = match self {
            _ if family.width > USUAL_WIDTH => 256,
            Self::Plain => FULL,
            Self::Roomy | Self::SecretTable => 384,
            Self::Inverting => 256,
        };
        let most = info.multiprocessors * resident;
        let threads = items.div_ceil(items.div_ceil(most));
        let (block, shared_bytes) = match self {
            Self::Plain | Self::Roomy | Self::Inverting => (BLOCK, 0),
            Self::SecretTable => {
                (threads.div_ceil(info.multiprocessors).next_multiple_of(BLOCK), shared_bytes)
            }
        };
        let blocks = threads.div_ceil(block);
        Grid { blocks: blocks as u32, threads: block as u32, shared_bytes: shared_bytes as u32 }
    }
}
