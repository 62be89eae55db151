//! Fills a pool's empty pages on a GPU.

use std::time::Duration;

use warpseal_core::{
    Batch, Column, Inputs, Kind, Operation, PrivateKey, Status, Work, fill_random,
};
use warpseal_cpu::{SecretPages, entry_len};
use warpseal_gpu::Lane;

use super::pool::{PAGE_ENTRIES, Pool};
use crate::failure::Failure;
use crate::gpu::Gpu;
use crate::services::Services;

/// How often a full pool makes sure that the system still gives randomness.
const PROBE: Duration = Duration::from_secs(1);

impl Pool {
    /// The loop of a thread that refills the pool from one lane of a GPU. It exits once the GPU is
    /// suspect, since a presigned signature is never verified as a whole.
    pub fn fill_from(&self, services: &Services, gpu: &Gpu, lane: usize) {
        let kind = Kind::new(self.scheme(), Operation::Sign);
        let most_pages = gpu.lanes[lane].lock().limits().capacity(kind) / PAGE_ENTRIES;
        let mut is_starved = false;
        while let Some(term) = gpu.health.next_term().filter(|_| !gpu.health.is_suspect()) {
            let randomness = fill_random(&mut [0]);
            if let (Err(why), false) = (&randomness, is_starved) {
                tracing::error!("{why}; the presigned nonces of {} are dropped", self.scheme());
                self.discard();
            }
            is_starved = randomness.is_err();
            let mut shelf = self.shelf.lock();
            if shelf.closed {
                return;
            }
            if is_starved || !self.is_due(&shelf) {
                self.emptied.wait_for(&mut shelf, PROBE);
                continue;
            }
            let keep = shelf.empty.len().saturating_sub(most_pages);
            let mut pages = shelf.empty.split_off(keep);
            drop(shelf);
            let filled = gpu.with_lane_in(services, term, lane, self.scheme(), |lane| {
                self.fill(lane, &mut pages)
            });
            shelf = self.shelf.lock();
            if filled.is_ok() && gpu.health.check(term).is_ok() {
                shelf.full.append(&mut pages);
            } else {
                pages.iter_mut().for_each(|page| page.fill(0));
                shelf.empty.append(&mut pages);
                self.emptied.notify_all();
            }
        }
    }

    /// Fills the pages, and spends a random entry on a signature that the CPU verifies.
    fn fill(&self, lane: &mut Lane, pages: &mut [SecretPages]) -> Result<(), Failure> {
        let mut pages: Vec<&mut [u8]> = pages.iter_mut().map(|page| &mut page[..]).collect();
        lane.presign(self.scheme(), &mut pages)?;

        // With a digest of zero, SM2's r is the entry's x too.
        let hash = self.scheme().default_hash();
        let zeros = [vec![0; hash.digest_len().unwrap_or_default()]];
        let digest = Inputs::digests(hash, zeros.iter().collect::<Column>());
        let work = PrivateKey::generate(self.scheme().key_type())
            .and_then(|key| Work::new(Batch::sign(self.scheme(), &key, digest)))?;
        let (page, len) = (fastrand::usize(..pages.len()), entry_len(self.scheme()));
        let entry = &mut pages[page][fastrand::usize(..PAGE_ENTRIES) * len..][..len];
        let r = entry[..len / 2].to_vec();
        let signature = self.spend(&work, entry);
        let signature = signature.values().as_bytes();
        // Signing silently skips an unusable entry, so also check that r is this entry's.
        match signature.starts_with(&r) && warpseal_cpu::confirm(&work, 0, Status::Ok, signature) {
            true => Ok(()),
            false => Err(Failure::WrongResult("the CPU found a wrong presigned nonce".into())),
        }
    }
}
