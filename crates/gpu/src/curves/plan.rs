//! The kernels of an operation on a curve, in order. Each family makes its own plans.

use warpseal_core::Kind;

use super::launch::PLANES;
use super::shape::{CurveKernels, Shape};
use crate::driver::{DeviceInfo, Kernel};
use crate::limits::DEEPEST;

#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub kernel: Kernel,
    pub shape: Shape,
    pub flags: u32,
    /// Which set of planes it takes, where the operation has two multiplications.
    pub set: usize,
}

pub(crate) struct Plan {
    /// The steps that compute the results.
    pub steps: Vec<Step>,
    /// Those of them that run again before the checks, since nothing cheaper can check a hash.
    pub again: Vec<Step>,
    checks: Vec<Step>,
    /// How many planes hold secrets afterwards, at most.
    pub secret_planes: usize,
    pub needs_seed: bool,
    /// Whether the inputs are digests that a step makes.
    pub makes_digests: bool,
    /// The bytes of the public key that a step finds for each item, or zero.
    pub own_key_len: usize,
    /// Whether the curve has kernels for [small launches](super::spread).
    pub may_spread: bool,
    /// The most items for each thread.
    pub depth: usize,
    /// Whether launches that fill the card run one after another. Verification under known keys is
    /// faster when its launches overlap.
    pub takes_turns: bool,
    /// The entry files of the curve, and of what the scheme adds to it.
    curve: &'static str,
    scheme: &'static str,
    /// That of the steps that are added now.
    set: usize,
}

impl Plan {
    pub fn empty(curve: &'static str) -> Self {
        Self {
            steps: Vec::with_capacity(12),
            again: Vec::new(),
            checks: Vec::new(),
            secret_planes: usize::MAX,
            needs_seed: false,
            makes_digests: false,
            own_key_len: 0,
            may_spread: false,
            depth: DEEPEST,
            takes_turns: true,
            curve,
            scheme: curve,
            set: 0,
        }
    }

    /// An empty plan for this kind, whose scheme has its own kernels in the entry file `scheme`.
    pub fn for_kind(kind: Kind, curve: &'static str, scheme: &'static str) -> Self {
        Self { scheme, takes_turns: !kind.known_keys, ..Self::empty(curve) }
    }

    /// Makes it a plan that sees no secret.
    pub fn verifies(&mut self, kind: Kind) {
        (self.secret_planes, self.depth) = (0, if kind.known_keys { DEEPEST } else { 1 });
    }

    /// Suits a verification to a launch in which every key has a table.
    pub fn take_only_tables(&mut self) {
        for step in &mut self.steps {
            match (step.kernel.step, step.shape) {
                ("multiply_twice_vartime", _) => step.shape = Shape::OneEach,
                (_, Shape::Inverting) => step.shape = Shape::InvertingBeside,
                _ => {}
            }
        }
    }

    /// All steps for this card, and whether each is the first check, which sums the launch's
    /// columns. Without ECC, the secret table is checked after each use.
    pub fn all_steps(&self, info: &DeviceInfo) -> impl Iterator<Item = (Step, bool)> {
        let at_risk = !info.ecc && self.steps.iter().any(|step| step.shape == Shape::SecretTable);
        let of_table = self.made(self.curve, "check_secret_table", Shape::Plain, 0);
        let before = self.steps.iter().chain(&self.again).map(|step| (*step, false));
        let checks = self.checks.iter().copied().chain(at_risk.then_some(of_table));
        before.chain(checks.enumerate().map(|(index, step)| (step, index == 0)))
    }

    pub fn needs_public_table(&self) -> bool {
        let is_public = |name: &str| name.starts_with("multiply_") && name.ends_with("_vartime");
        self.steps.iter().any(|step| is_public(step.kernel.step))
    }

    /// How many sets of planes it uses.
    pub fn sets(&self) -> usize {
        self.steps.iter().map(|step| step.set + 1).max().unwrap_or(1)
    }

    /// The bytes of the workspace for each item: the planes, and then its own key.
    pub fn workspace_bytes(&self, curve: CurveKernels) -> usize {
        self.sets() * PLANES * curve.stride() + self.own_key_len
    }

    fn made(&self, module: &'static str, name: &'static str, shape: Shape, flags: u32) -> Step {
        Step { kernel: Kernel::named(module, name), shape, flags, set: self.set }
    }

    /// Adds a kernel of the curve's.
    pub fn step(&mut self, name: &'static str, shape: Shape, flags: u32) {
        self.step_of(self.curve, name, shape, flags);
    }

    /// Adds a kernel of the scheme's.
    pub fn own_step(&mut self, name: &'static str, shape: Shape, flags: u32) {
        self.step_of(self.scheme, name, shape, flags);
    }

    pub fn step_of(&mut self, module: &'static str, name: &'static str, shape: Shape, flags: u32) {
        self.steps.push(self.made(module, name, shape, flags));
    }

    /// Has the last step run again before the checks.
    pub fn repeat_last(&mut self) {
        self.again.extend(self.steps.last());
    }

    /// Adds a check of the curve's. Checks run after all steps.
    pub fn check(&mut self, name: &'static str, shape: Shape, flags: u32) {
        self.checks.push(self.made(self.curve, name, shape, flags));
    }

    /// Adds a check of the scheme's.
    pub fn own_check(&mut self, name: &'static str, shape: Shape, flags: u32) {
        self.checks.push(self.made(self.scheme, name, shape, flags));
    }

    /// What `add` adds takes the second set of planes.
    pub fn in_second_set(&mut self, add: impl FnOnce(&mut Self)) {
        self.set = 1;
        add(self);
        self.set = 0;
    }

    pub fn multiply_base(&mut self, flags: u32) {
        self.step("multiply_base", Shape::SecretTable, 0);
        self.step("normalize", Shape::Inverting, flags);
    }
}
