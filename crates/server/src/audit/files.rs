//! A node's files: `NODE.SEQ.jsonl`, each named after its first record.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{FlockOperation, flock};
use warpseal_store::Anchor;

use super::AuditSettings;
use super::chain::{Chain, hash_of};
use super::signature::Group;
use crate::Error;

/// How much of a file's end is searched for its last record.
const TAIL: u64 = 1 << 20;

/// How long to wait for another process to give up the chain.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) trait Sink {
    /// Writes whole lines durably, of which the first is record `seq`; or else none of them.
    fn append(&mut self, seq: u64, lines: &[u8]) -> io::Result<()>;
}

pub(super) struct Files {
    settings: AuditSettings,
    /// The open file, and its length up to the last record.
    current: Option<(File, u64)>,
    /// Whether the chain goes on from a record that these files lack.
    pub is_resumed: bool,
    _lock: File,
}

impl Files {
    pub fn open(
        settings: &AuditSettings,
        key: &[u8],
        anchor: Option<Anchor>,
    ) -> Result<(Self, Chain), Error> {
        let AuditSettings { folder, node, .. } = settings;
        let failed =
            |why| Error(format!("cannot keep an audit log in {}: {why}", folder.display()));
        DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(failed)?;
        let lock = lock_chain(&folder.join(format!(".{node}.lock"))).map_err(failed)?;
        let (mut chain, mut current, mut is_forked) = (Chain::new(key, node), None, false);

        let mut paths = list(folder).map_err(failed)?;
        paths.retain(|path| node_of(path) == Some(node));
        for (age, path) in paths.iter().rev().enumerate() {
            if let Some((head, end)) = last_record(path, &chain).map_err(failed)? {
                chain.head = head;
                if let Some(anchor) = anchor.as_ref().filter(|it| it.seq < chain.head.seq) {
                    is_forked = has_other_than(anchor, path, &chain).map_err(failed)?;
                }
                // If the next signature cannot cover all that lacks one, it begins a new file.
                let unsigned = unsigned_end(path, &chain).map_err(failed)?;
                let end = end.filter(|_| unsigned.is_some());
                chain.unsigned = unsigned.unwrap_or_default();
                if let Some(end) = end.filter(|_| age == 0) {
                    current = Some((append_to(path).map_err(failed)?, end));
                }
                break;
            }
        }
        // The node has run in another folder since, or records were removed. Going on from the anchor
        // fits the first, and leaves the second for `verify` to find.
        let is_ahead = |it: &Anchor| it.seq >= chain.head.seq && it.mac != chain.head.mac;
        let anchor = anchor.filter(|it| is_forked || is_ahead(it));
        let is_resumed = anchor.is_some();
        if let Some(anchor) = anchor {
            tracing::warn!(node, "the audit log lacks record {}, which was written", anchor.seq);
            (chain.head, chain.unsigned, current) = (anchor, Group::default(), None);
        }
        Ok((Self { settings: settings.clone(), current, is_resumed, _lock: lock }, chain))
    }
}

impl Sink for Files {
    fn append(&mut self, seq: u64, lines: &[u8]) -> io::Result<()> {
        if let Some((file, end)) = &self.current {
            let facts = file.metadata()?;
            // What a crash or a failed write left after the last record was never acknowledged.
            if facts.len() > *end {
                file.set_len(*end)?;
            }
            if facts.nlink() == 0 || facts.len() < *end || *end >= self.settings.file_size {
                self.current = None;
            }
        }
        let (file, end) = match &mut self.current {
            Some(current) => current,
            none => {
                let AuditSettings { folder, node, .. } = &self.settings;
                let path = folder.join(format!("{node}.{seq:020}.jsonl"));
                let file = append_to(&path)?;
                File::open(folder)?.sync_all()?;
                let is_torn = !tail(&path)?.1.contains(&b'\n');
                if is_torn {
                    file.set_len(0)?;
                }
                let end = file.metadata()?.len();
                none.insert((file, end))
            }
        };
        let written = file.write_all(lines).and_then(|()| file.sync_data());
        match written {
            Ok(()) => *end += lines.len() as u64,
            Err(_) => _ = file.set_len(*end),
        }
        written
    }
}

/// What a folder holds, with each node's logs in order.
pub(super) fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// Whether nodes keep this file beside their logs.
pub(super) fn is_bookkeeping(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "lock" || extension == BOOKMARK_EXTENSION)
}

/// The node whose log this is, going by its name.
pub(super) fn node_of(path: &Path) -> Option<&str> {
    let (node, seq) = path.file_name()?.to_str()?.strip_suffix(".jsonl")?.rsplit_once('.')?;
    seq.parse::<u64>().ok().map(|_| node)
}

/// A file's last sound record, and where it ends unless whole lines follow, which are evidence.
fn last_record(path: &Path, chain: &Chain) -> io::Result<Option<(Anchor, Option<u64>)>> {
    let (start, bytes) = tail(path)?;
    let mut end = bytes.len();
    for line in bytes.split_inclusive(|byte| *byte == b'\n').rev() {
        if let Some(link) = chain.check(line) {
            let is_last = !bytes[end..].contains(&b'\n');
            let head = Anchor { seq: link.seq, mac: link.mac, hash: hash_of(line) };
            return Ok(Some((head, is_last.then_some(start + end as u64))));
        }
        end -= line.len();
    }
    Ok(None)
}

/// The records after a file's last signature. Nothing if they reach back further than is read, or
/// a line among them is not sound.
fn unsigned_end(path: &Path, chain: &Chain) -> io::Result<Option<Group>> {
    let ((start, bytes), mut lines) = (tail(path)?, Vec::new());
    let mut is_whole = start == 0;
    for line in bytes.split_inclusive(|byte| *byte == b'\n').rev().filter(|it| it.ends_with(b"\n"))
    {
        match chain.check(line) {
            Some(link) if link.signs == 0 => lines.push(line),
            link => {
                is_whole = link.is_some();
                break;
            }
        }
    }
    let mut group = Group::default();
    lines.into_iter().rev().for_each(|line| group.add(line));
    Ok(is_whole.then_some(group))
}

/// Whether a file's end has another record of the anchor's number.
fn has_other_than(anchor: &Anchor, path: &Path, chain: &Chain) -> io::Result<bool> {
    let (_, bytes) = tail(path)?;
    let lines = bytes.split_inclusive(|byte| *byte == b'\n').rev();
    let link = lines.filter_map(|line| chain.check(line)).find(|link| link.seq <= anchor.seq);
    Ok(link.is_some_and(|link| link.seq == anchor.seq && link.mac != anchor.mac))
}

fn tail(path: &Path) -> io::Result<(u64, Vec<u8>)> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    let start = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL)))?;
    file.take(TAIL).read_to_end(&mut bytes)?;
    Ok((start, bytes))
}

fn append_to(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).mode(0o640).open(path)
}

fn lock_chain(path: &Path) -> io::Result<File> {
    let why = "another process writes this node's chain; give each its own server.node";
    match lock(append_to(path)?, FlockOperation::NonBlockingLockExclusive, PATIENCE) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(io::Error::other(why)),
        locked => locked,
    }
}

/// Tries an operation that does not block until it succeeds, or `patience` is over.
pub(super) fn lock(file: File, operation: FlockOperation, patience: Duration) -> io::Result<File> {
    let start = Instant::now();
    loop {
        match flock(&file, operation) {
            Err(rustix::io::Errno::WOULDBLOCK) if start.elapsed() < patience => {
                std::thread::sleep(Duration::from_millis(2));
            }
            locked => return Ok(locked.map(|()| file)?),
        }
    }
}

pub(super) const BOOKMARK_EXTENSION: &str = "mark";
