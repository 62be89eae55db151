//! Connections that threads share, for batches of any size.

use std::convert::Infallible;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

use warpseal_wire::{Code, KeyInfo, KeyName, Limits, Reply};

use crate::split::{self, Size};
use crate::{Batch, Client, Config, Error};

/// The most connections that one call uses at once.
const THREADS: usize = 4;

/// Connections to a server that threads share. It opens more as they are needed, and keeps them.
///
/// It takes batches of any size. One that is beyond the server's [limits](Self::limits), or costs
/// more than a second of the tenant's quota, is sent in pieces.
pub struct Pool {
    config: Config,
    limits: Limits,
    idle: Mutex<Vec<Client>>,
    /// Held by a call that the tenant's quota is throttling. Two such calls at once would starve
    /// each other.
    pacing: Mutex<()>,
    /// Counts the pieces that have been answered.
    progress: AtomicU64,
}

impl Pool {
    /// Opens the first connection.
    pub fn connect(config: Config) -> Result<Self, Error> {
        let first = Client::connect(&config)?;
        let (limits, idle) = (first.limits(), vec![first].into());
        Ok(Self { config, limits, idle, pacing: ().into(), progress: 0.into() })
    }

    /// What the server accepts in one request.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// As [`Client::key`].
    pub fn key(&self, key: impl Into<KeyName>) -> Result<KeyInfo, Error> {
        self.with_client(|client| client.key(key))
    }

    /// As [`Client::run`]. All pieces use the same versions of the keys, even if one is rotated
    /// meanwhile; but to verify or decrypt, each still tries every version.
    pub fn run(&self, batch: &Batch) -> Result<Reply, Error> {
        self.run_while(batch, &|| true)
    }

    /// As [`run`](Self::run), and it sends no further piece once `is_wanted` says no.
    #[doc(hidden)]
    pub fn run_while(
        &self,
        batch: &Batch,
        is_wanted: &(dyn Fn() -> bool + Sync),
    ) -> Result<Reply, Error> {
        match batch.is_aligned() {
            true => self.run_in_pieces(batch, is_wanted, false),
            // Columns of unequal lengths cannot be split. Send the batch whole, so that the server
            // reports the error.
            false => self.with_client(|client| client.run(batch)),
        }
    }

    /// The first piece goes alone, to find a size that the quota allows and the keys' versions.
    fn run_in_pieces(
        &self,
        batch: &Batch,
        is_wanted: &(dyn Fn() -> bool + Sync),
        is_paced: bool,
    ) -> Result<Reply, Error> {
        // The other half of a frame is for the names of keys, and what else all items share.
        let (items, bytes) = (self.limits.items as usize, self.limits.frame_bytes as usize / 2);
        let (mut most, mut pacing) = (Size { items, bytes }, None);
        let first = loop {
            if !is_wanted() {
                return Err(Error::Usage("the call was abandoned".into()));
            }
            let piece = split::pieces(batch, 0, most).swap_remove(0);
            let progress = self.progress.load(Relaxed);
            match self.with_client(|client| client.run(&batch.slice(piece.clone()))) {
                // The quota went to the pool's other pieces meanwhile, so this one's turn will come.
                Err(error)
                    if error.code() == Some(Code::OverQuota)
                        && self.progress.load(Relaxed) != progress => {}
                Err(error) if error.code() == Some(Code::TooLarge) && piece.len() > 1 => {
                    most.items = piece.len().div_ceil(4);
                    pacing = pacing.or_else(|| (!is_paced).then(|| lock(&self.pacing)));
                }
                outcome => break outcome?,
            }
        };
        self.progress.fetch_add(1, Relaxed);
        if first.results.len() == batch.len() {
            return Ok(first);
        }
        let (pinned, is_paced) = (pin(batch, &first.key_versions), is_paced || pacing.is_some());
        let pieces = split::pieces(batch, first.results.len(), most);
        let run = |piece| self.run_in_pieces(&pinned.slice(piece), is_wanted, is_paced);
        let mut replies = split::in_parallel(pieces, if is_paced { 1 } else { THREADS }, run)?;
        replies.insert(0, first);
        split::join(batch, &replies).map_err(|why| Error::Protocol(why.to_string()))
    }

    fn with_client<T>(
        &self,
        call: impl FnOnce(&mut Client) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let spare = lock(&self.idle).pop();
        let mut client = spare.map_or_else(|| Client::connect(&self.config), Ok)?;
        let outcome = call(&mut client);
        if client.check_usable().is_ok() {
            lock(&self.idle).push(client);
        }
        outcome
    }
}

/// The batch under these versions of its keys, unless its operation tries them all.
fn pin(batch: &Batch, versions: &[u32]) -> Batch {
    let (request, names) = batch.parts();
    let mut versions = versions.iter().filter(|_| !request.operation.tries_versions());
    let Ok(names) = names.try_map(|name| {
        Ok::<_, Infallible>(name.clone().with_version(*versions.next().unwrap_or(&name.version())))
    });
    Batch::from_parts(request.clone(), names)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl std::fmt::Debug for Pool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pool").field("config", &self.config).finish_non_exhaustive()
    }
}
