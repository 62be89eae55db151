//! An operation with a secret, in one of the forms that have kernels of their own.

use warpseal_core::arithmetic::{Calculation, Group};
use warpseal_core::{Hash, Operation, Scheme};
use warpseal_gpu::Settings;
use warpseal_gpu::arithmetic::Method;

pub(crate) const SHA2: [Hash; 4] = [Hash::Sha224, Hash::Sha256, Hash::Sha384, Hash::Sha512];
pub(crate) const SHA3: [Hash; 4] = [Hash::Sha3_224, Hash::Sha3_256, Hash::Sha3_384, Hash::Sha3_512];

/// One operation with a secret.
#[derive(Clone, Debug)]
pub struct Case {
    /// Its name, which no other has.
    pub name: String,
    /// Its scheme, or the one that goes with its group.
    pub scheme: Scheme,
    /// What it does.
    pub task: Task,
    /// Which field or multiplier the device takes.
    pub settings: Settings,
    /// Whether it takes the kernels that suit a small launch, and not the general ones.
    pub(crate) is_special: bool,
    /// Of messages, or of OAEP.
    pub(crate) hash: Hash,
    /// The size of RSA's keys, or zero.
    pub bits: usize,
}

/// What a case does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// An operation of its scheme, with the default options.
    Batch(Operation),
    /// Signing with nonces that follow from key and message.
    SignDeterministically,
    /// Signing with a recovery id.
    SignRecoverably,
    /// Making entries of the pool.
    Presign,
    /// Batch arithmetic. An operand that is a point is first made from a secret scalar.
    Calculate(Group, Calculation, Method),
    /// Hashing to P-256. With a multiplication, that is all of set intersection on a card.
    HashToCurve,
    /// A kernel that leaks on purpose.
    #[cfg(feature = "testing")]
    Leak(&'static str),
}

impl Case {
    /// Those that leak on purpose: by a branch, by a global address, and by conflicts of banks.
    #[cfg(feature = "testing")]
    pub fn leaky() -> [Self; 3] {
        ["branch", "address", "banks"].map(|step| Self {
            name: format!("leaky/{step}"),
            ..Self::new(Scheme::EcdsaP256, step, Task::Leak(step))
        })
    }

    /// The most items that run as one block: a warp's, or for RSA those of its largest teams. A
    /// lattice item takes several blocks; two make a swap of items possible.
    pub fn block_items(&self) -> usize {
        match self.bits {
            _ if self.scheme.parameter_set().is_some() => 2,
            0 => 32,
            _ => 4,
        }
    }

    /// Whether its hash is its scheme's usual one.
    pub fn has_usual_hash(&self) -> bool {
        self.hash == self.scheme.default_hash()
    }

    pub(crate) fn new(scheme: Scheme, what: impl std::fmt::Display, task: Task) -> Self {
        let (name, settings) = (format!("{scheme}/{what}"), Settings::default());
        Self {
            name,
            scheme,
            task,
            settings,
            is_special: false,
            hash: scheme.default_hash(),
            bits: 0,
        }
    }

    /// Signing, by the kernels that suit a small launch.
    pub(crate) fn special(scheme: Scheme) -> Self {
        Self { is_special: true, ..Self::new(scheme, "sign/small", Task::Batch(Operation::Sign)) }
    }

    pub(crate) fn with_hash(self, hash: Hash) -> Self {
        Self { name: format!("{}/{hash}", self.name), hash, ..self }
    }
}

/// A case for each operation of `scheme` that has a secret.
pub(crate) fn of_operations(scheme: Scheme) -> impl Iterator<Item = Case> {
    let secret = scheme
        .operations()
        .iter()
        .filter(|it| !matches!(it, Operation::Verify | Operation::Recover));
    secret.map(move |&operation| Case::new(scheme, operation, Task::Batch(operation)))
}

/// The case of one calculation of batch arithmetic.
pub(crate) fn calculation(group: Group, calculation: Calculation, method: Method) -> Case {
    let suffix = if method == Method::Affine { "/affine" } else { "" };
    Case {
        name: format!("arithmetic-{group}/{}{suffix}", calculation.name()),
        ..Case::new(group.scheme(), "", Task::Calculate(group, calculation, method))
    }
}

/// The calculations that every group has.
pub(crate) fn calculations(group: Group) -> [Case; 5] {
    use Calculation::{Add, FieldInvert, FieldMultiply, Multiply, MultiplyBase};
    [MultiplyBase, Multiply, Add, FieldMultiply, FieldInvert]
        .map(|it| calculation(group, it, Method::Jacobian))
}
