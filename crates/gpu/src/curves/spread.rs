//! Chooses the kernels of `kernels/scheme/spread.cuh` for a launch that would leave most of the card
//! idle. They share each item among threads, which takes more work and less time.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::plan::Step;
use super::shape::{BLOCK, Shape, WARP};
use crate::driver::{DeviceInfo, Kernel};

/// The threads that may share a verification.
const TEAMS: [usize; 3] = [16, 8, 4];

/// How many blocks of `multiply_base_by_warps` a multiprocessor runs in turn, before a thread for
/// each item is quicker.
const ROUNDS: usize = 2;

/// A lane's use of the kernels that suit only some launches: small ones, or those in which no key
/// has a table.
#[derive(Debug, Default)]
pub struct SpecialKernels {
    /// If set it takes the general ones, so that a self-test's small batches reach those too.
    pub are_off: bool,
    /// Each launch that takes one sets this.
    pub were_used: bool,
}

/// The threads of the launches on curves that a device is running.
#[derive(Default)]
pub(crate) struct Occupancy(AtomicUsize);

/// One launch's part of the [`Occupancy`], until it is dropped.
pub(super) struct Spread<'a> {
    occupancy: &'a Occupancy,
    threads: usize,
    by_warps: bool,
    pub team: usize,
}

impl Occupancy {
    /// Teams take up to twelve times the work, so they get only what no other launch is using: up to
    /// a warp for each of the card's schedulers.
    pub(super) fn enter(&self, info: &DeviceInfo, items: usize, may_spread: bool) -> Spread<'_> {
        let free = (info.multiprocessors * BLOCK).saturating_sub(self.0.load(Ordering::Relaxed));
        let team = TEAMS.into_iter().find(|team| may_spread && team * items <= free).unwrap_or(1);
        let by_warps = may_spread && items <= ROUNDS * WARP * info.multiprocessors;
        self.0.fetch_add(team * items, Ordering::Relaxed);
        Spread { occupancy: self, threads: team * items, by_warps, team }
    }
}

impl Spread<'_> {
    /// What this launch runs in place of a step, if anything.
    pub fn replace(&self, step: Step) -> Option<Step> {
        let (name, shape) = match step.kernel.step {
            "multiply_base" if self.by_warps => ("multiply_base_by_warps", Shape::ByWarps),
            "multiply_twice_vartime" if self.team > 1 => {
                ("multiply_twice_by_teams_vartime", Shape::ByTeams(self.team))
            }
            _ => return None,
        };
        Some(Step { kernel: Kernel { step: name, ..step.kernel }, shape, ..step })
    }
}

impl Drop for Spread<'_> {
    fn drop(&mut self) {
        self.occupancy.0.fetch_sub(self.threads, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn teams_get_only_the_part_of_the_card_that_is_idle() {
        let info = &DeviceInfo { multiprocessors: 132, ..DeviceInfo::unknown(0) };
        let occupancy = Occupancy::default();
        let team = |items| occupancy.enter(info, items, true).team;
        assert_eq!([1, 1024, 2048, 4096, 5000].map(team), [16, 16, 8, 4, 1]);
        let running = occupancy.enter(info, 1024, true);
        assert_eq!([1, 100, 1024].map(team), [16, 4, 1]);
        drop(running);
        assert_eq!((team(1024), occupancy.enter(info, 1, false).team), (16, 1));
    }
}
