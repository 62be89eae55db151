//! Hashes messages into a vector of points, by `kernels/arithmetic/hash_to_curve.cuh`.

use std::ops::Range;
use std::time::Duration;

use warpseal_core::Column;
use warpseal_core::arithmetic::{Element, Group, Item};
use warpseal_core::weierstrass::hash_to_curve::Hashing;

use super::run::Run;
use super::vector::Vector;
use crate::curves::launch::{Launch, Strings};
use crate::curves::packing::pack_spans;
use crate::curves::shape::Shape;
use crate::driver::{Error, Kernel};
use crate::lane::Lane;

/// As `HashingFlag`.
const UNIFORM: u32 = 1 << 19;

/// Longer messages are hashed on the host. A full piece of messages of this length fits a lane's
/// buffer.
const LONGEST_MESSAGE: usize = 192;

impl Vector {
    /// Hashes a piece of `messages`, no longer than [`transfer_len`](Self::transfer_len), into the
    /// same piece of these points of P-256. `check` sees what became of item `sample`.
    pub fn hash<T>(
        &self,
        lane: &mut Lane,
        piece: Range<usize>,
        (messages, hashing): (&Column, &Hashing<'_>),
        sample: usize,
        check: impl FnOnce(Item<'_>) -> T,
    ) -> Result<(Duration, T), Error> {
        assert!(self.group == Group::P256 && self.element == Element::Point);
        let (items, domain, mut run) =
            (piece.len(), hashing.short_domain(), Run::new(lane, &[self]));

        let (bytes, column) = run.staging.column(domain.len());
        column.copy_from_slice(domain);
        let contexts = Strings { bytes, spans: 0, length: domain.len() as u32, stride: 0 };
        let messages = pack_spans(&mut run.staging, items, LONGEST_MESSAGE, true, |writer| {
            for message in piece.clone().filter_map(|index| messages.get(index)) {
                if message.len() <= LONGEST_MESSAGE {
                    writer.next(message.len(), 0).copy_from_slice(message);
                } else {
                    let digest = hashing.first_digest(message);
                    writer.next(digest.len(), Strings::HASHED).copy_from_slice(&digest);
                }
            }
        });

        let launch = Launch {
            items: items as u32,
            flags: if hashing.is_uniform { UNIFORM } else { 0 },
            messages,
            contexts,
            result: self.address(&piece),
            ..Launch::default()
        };
        let grid = Shape::Plain.grid(run.info(), run.curve, items, 0);
        run.list(Kernel::named("p256_hashing", "to_curve"), grid, launch);
        let sampled = run.read_up_to(self, sample);
        let time = run.execute()?;
        Ok((time, check(run.last_item(&sampled))))
    }
}
