//! The kernels of an operation on a curve, in order. Each family makes its own plans.

use warpseal_core::Kind;

use super::launch::PLANES;
use super::shape::Shape;
use crate::driver::{DeviceInfo, Kernel};
use crate::limits::DEEPEST;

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
    /// Whether launches that fill the card run one after another. Verification under known keys is
    /// faster when its launches overlap.
    pub takes_turns: bool,
    /// The entry files of the curve, and of what the scheme adds to it.
    curve: &'static str,
    scheme: &'static str,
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

    /// An empty plan for this kind, whose scheme has its own kernels in the entry file `scheme`.
    pub fn for_kind(kind: Kind, curve: &'static str, scheme: &'static str) -> Self {
        Self { scheme, takes_turns: !kind.known_keys, ..Self::empty(curve) }
    }

    /// Makes it a plan that sees no secret.
    pub fn verifies(&mut self, kind: Kind) {
        (self.secret_planes, self.depth) = (0, if kind.known_keys { DEEPEST } else { 2 });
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
    pub fn own_step(&mut self, name: &'static str, shape: Shape, flags: u32) {
        self.steps.push(Step { kernel: Kernel::named(self.scheme, name), shape, flags });
    }

    pub fn multiply_base(&mut self, flags: u32) {
        self.step("multiply_base", Shape::SecretTable, flags);
        self.step("normalize", Shape::Inverting, flags);
    }
}
