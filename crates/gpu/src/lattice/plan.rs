//! The kernels of each operation, in order.

use warpseal_core::lattice::ParameterSet;
use warpseal_core::{Kind, Operation, Scheme};

use super::launch::Launch;
use super::sizes::COUNTERS;
use crate::driver::{Grid, Kernel};

/// As in `kernels/lattice/launch.cuh` and `shared.cuh`.
const BLOCK: u32 = 128;
const WARP: u32 = 32;
const EXCHANGE_WORDS: u32 = 288;
const SIEVE_ROWS: u32 = 64;
const SECRET_ROWS: u32 = 69;

/// Below the share of attempts that are accepted, which is least in ML-DSA-65 with 1 in 5.1.
const ACCEPTED: f64 = 0.18;

/// The rounds of signing end once fewer items than this are expected to wait.
const LEFT_TO_THE_CPU: f64 = 1e-4;

/// The units of 16 bytes that a thread compares.
const QUADS_EACH: u32 = 8;

pub(super) type Step = (Kernel, Grid, Launch);

struct Plan {
    steps: Vec<Step>,
    module: &'static str,
    launch: Launch,
}

/// The most attempts that a round of signing has.
pub(super) fn most_attempts(items: usize, budget: usize) -> usize {
    items.max(budget.min(WARP as usize * items))
}

/// Both passes, and their comparison.
pub(super) fn kernels(set: &ParameterSet, kind: Kind, [first, second]: [Launch; 2]) -> Vec<Step> {
    let mut plan = Plan { steps: Vec::new(), module: module(kind.scheme), launch: first };
    plan.pass(set, kind.operation);
    // Only a signature that must have the very same bytes needs its rejected attempts again.
    let resumes = kind.operation == Operation::Sign && kind.is_randomized();
    plan.launch = if resumes { Launch { resumes: 1, budget: 0, ..second } } else { second };
    plan.pass(set, kind.operation);

    (plan.module, plan.launch) = ("lattice", first);
    plan.threads("compare", (first.compared_quads + first.ledger.quads).div_ceil(QUADS_EACH), 0);
    plan.steps
}

fn module(scheme: Scheme) -> &'static str {
    match scheme {
        Scheme::MlDsa44 => "ml_dsa_44",
        Scheme::MlDsa65 => "ml_dsa_65",
        Scheme::MlDsa87 => "ml_dsa_87",
        Scheme::MlKem512 => "ml_kem_512",
        Scheme::MlKem768 => "ml_kem_768",
        _ => "ml_kem_1024",
    }
}

/// Follows the expected number of waiting items through the rounds.
fn rounds(items: u32, budget: u32) -> u32 {
    let next = |waiting: &f64| {
        let each = (f64::from(budget) / waiting.ceil()).floor().clamp(1.0, WARP.into());
        Some(waiting * (1.0 - ACCEPTED).powf(each)).filter(|left| *left >= LEFT_TO_THE_CPU)
    };
    std::iter::successors(Some(items.into()), next).take(COUNTERS - 1).count() as u32
}

impl Plan {
    fn pass(&mut self, set: &ParameterSet, operation: Operation) {
        let (Launch { items, fresh_keys, hashed_keys, .. }, rows) = (self.launch, set.rows as u32);
        if operation == Operation::PublicKey {
            self.threads("split_seed", items, 0);
        }
        if fresh_keys > 0 {
            let entries = fresh_keys * rows * set.columns as u32;
            self.threads(
                "expand_vartime",
                hashed_keys.next_multiple_of(BLOCK) + entries,
                SIEVE_ROWS,
            );
        }
        match operation {
            Operation::Sign => self.sign(set),
            Operation::Verify => {
                self.threads("verify_begin", items, SIEVE_ROWS);
                self.warps("verify_commit", items);
                self.threads("verify_end", items, 0);
            }
            Operation::Encapsulate => {
                self.threads("encapsulate", items, 0);
                self.threads("draw_noise", items * (2 * rows + 1), 0);
                self.warps("encrypt", items);
            }
            Operation::Decapsulate => {
                self.warps("decrypt", items);
                self.threads("derive", items, 0);
                self.threads("draw_noise", items * (2 * rows + 1), 0);
                self.warps("encrypt_again", items);
                self.threads("select", items, 0);
            }
            _ => {
                let secrets = items * (rows + set.columns as u32);
                match set.signs() {
                    true => self.threads("sample_secrets", secrets, SECRET_ROWS),
                    false => self.threads("draw_key_noise", secrets, 0),
                }
                self.warps("finish_key", items);
            }
        }
    }

    fn sign(&mut self, set: &ParameterSet) {
        let Launch { items, keys, budget, resumes, .. } = self.launch;
        let attempts = most_attempts(items as usize, budget as usize) as u32;
        self.launch.rounds = if resumes == 1 { 1 } else { rounds(items, budget) };
        self.warps("load_keys", keys * set.rows as u32);
        self.threads("begin", items, 0);
        for round in 0..self.launch.rounds {
            self.launch.round = round;
            self.threads("draw_masks", attempts * set.columns as u32, 0);
            self.warps("commit", attempts);
            self.threads("challenge", attempts, SIEVE_ROWS);
            self.warps("respond", attempts);
            self.warps("settle_vartime", items);
        }
    }

    /// A kernel whose threads each have a column of `rows` words of shared memory.
    fn threads(&mut self, step: &'static str, threads: u32, rows: u32) {
        self.add(step, threads, rows * BLOCK);
    }

    fn warps(&mut self, step: &'static str, warps: u32) {
        self.add(step, warps * WARP, BLOCK / WARP * EXCHANGE_WORDS);
    }

    fn add(&mut self, step: &'static str, threads: u32, shared_words: u32) {
        let grid = Grid {
            blocks: threads.div_ceil(BLOCK),
            threads: BLOCK,
            shared_bytes: 4 * shared_words,
        };
        self.steps.push((Kernel { module: self.module, step }, grid, self.launch));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_planned_rounds_leave_next_to_nothing_to_the_cpu() {
        let random = &mut fastrand::Rng::with_seed(19);
        for (items, budget) in [(1, 4224), (100, 4224), (4000, 4224), (10_000, 4224), (120, 64)] {
            let (rounds, launches) = (rounds(items, budget), 200);
            let mut left = 0;
            for _ in 0..launches {
                let mut waiting = items;
                for _ in 0..rounds {
                    let each = (budget / waiting.max(1)).clamp(1, WARP);
                    let fails = (1.0 - 1.0 / 5.1_f64).powi(each as i32);
                    waiting = (0..waiting).filter(|_| random.f64() < fails).count() as u32;
                }
                left += waiting;
            }
            assert!(left <= 1 && rounds <= 18, "{items}: {left} in {rounds} rounds");
        }
    }
}
