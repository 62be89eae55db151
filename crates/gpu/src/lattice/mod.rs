//! Launches of ML-DSA and ML-KEM. The card computes every result twice, and compares them.
#![allow(unsafe_code)]

mod cache;
mod gathering;
pub(crate) mod launch;
mod packing;
mod plan;
mod run;
mod sizes;
#[cfg(feature = "testing")]
mod targets;

use std::time::Duration;

use warpseal_core::{Kind, Part, fill_random};
use zeroize::Zeroizing;

pub(crate) use self::cache::Expansions;
use self::gathering::Gathered;
use self::run::Randomness;
use self::sizes::Sizes;
use crate::driver::Error;
use crate::family::Family;
use crate::lane::{Lane, Meanwhile};
use crate::limits::Limits;

pub(crate) struct Lattice;

impl Family for Lattice {
    fn supports(&self, _: Kind) -> bool {
        true
    }

    fn capacity(&self, kind: Kind, limits: Limits) -> usize {
        kind.scheme.parameter_set().map_or(0, |set| Sizes::of(set, kind).capacity(limits).0)
    }

    /// Items with more keys than fit go in several launches, which share the seed.
    fn run(
        &self,
        lane: &mut Lane,
        kind: Kind,
        parts: &mut [Part<'_>],
        meanwhile: Meanwhile<'_>,
    ) -> Result<Duration, Error> {
        let set = kind.scheme.parameter_set().expect("the kind is of this family");
        let most_keys = Sizes::of(set, kind).capacity(lane.limits()).1;
        assert!(most_keys > 0, "the card is too small for {}", kind.scheme);
        let randomness = randomness(lane, kind)?;
        let lengths: Vec<_> = parts.iter().map(|part| part.statuses.len()).collect();
        let items = lengths.iter().sum();
        let all =
            lengths.iter().enumerate().flat_map(|(part, len)| (0..*len).map(move |it| (part, it)));
        let (mut all, mut time, mut meanwhile) =
            (all.zip(0..).peekable(), Duration::ZERO, Some(meanwhile));
        while all.peek().is_some() {
            let mut gathered = Gathered::with_capacity(items, most_keys);
            while let Some((at, place)) = all.next_if(|_| gathered.keys.len() < most_keys) {
                gathered.add(set, parts, at, place);
            }
            if !gathered.items.is_empty() {
                let meanwhile: Meanwhile<'_> = match meanwhile.take() {
                    Some(first) => first,
                    None => &mut |_| (),
                };
                time += run::launch(lane, (set, kind), (&gathered, parts), &randomness, meanwhile)?;
            }
        }
        Ok(time)
    }
}

fn randomness(_lane: &mut Lane, kind: Kind) -> Result<Randomness, Error> {
    #[cfg(feature = "testing")]
    match _lane.fixed.take().filter(|_| kind.is_randomized()) {
        Some(crate::testing::Fixed::Seed(seed)) => return Ok(Randomness::Seed(seed.into())),
        Some(crate::testing::Fixed::Nonces(all)) => return Ok(Randomness::Given(all)),
        None => {}
    }
    if !kind.is_randomized() {
        return Ok(Randomness::None);
    }
    let mut seed = Zeroizing::new([0; 32]);
    fill_random(&mut *seed)?;
    Ok(Randomness::Seed(seed))
}
