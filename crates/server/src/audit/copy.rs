//! Copies the log to standard output or syslog. The files stay the record that counts, so a reader
//! that falls behind holds nothing up, and loses records instead.

use std::io::{self, Write as _};
use std::os::unix::net::UnixDatagram;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::settings::CopyTo;
use crate::Error;

/// How many bytes may wait for the reader.
const BACKLOG: usize = 64 << 20;

/// The facility `authpriv`, the severity `info`, and a tag.
const SYSLOG_HEADER: &[u8] = b"<86>warpseal-audit: ";

pub(super) struct Copier {
    writes: mpsc::Sender<Vec<u8>>,
    counts: Arc<Counts>,
}

#[derive(Default)]
struct Counts {
    waiting_bytes: AtomicUsize,
    missed_records: AtomicU64,
}

impl Copier {
    pub fn start(to: CopyTo) -> Result<Self, Error> {
        let socket = UnixDatagram::unbound();
        let socket = socket.map_err(|why| Error(format!("cannot make a socket: {why}")))?;
        // A stream gets lines together with their signature. Syslog takes a line at a time.
        let is_stream = to == CopyTo::Stdout;
        let send = move |line: &[u8]| match &to {
            CopyTo::Stdout => io::stdout().write_all(line),
            CopyTo::Syslog(path) => {
                socket.send_to(&[SYSLOG_HEADER, line.trim_ascii_end()].concat(), path).map(drop)
            }
        };
        let ((writes, inbox), counts) = (mpsc::channel::<Vec<u8>>(), Arc::<Counts>::default());
        let own = counts.clone();
        crate::spawn("audit-copy", move || {
            let mut was_failing = false;
            for lines in inbox {
                for piece in lines.split_inclusive(|byte| *byte == b'\n' && !is_stream) {
                    let sent = send(piece);
                    if let Err(why) = &sent {
                        let records = piece.iter().filter(|byte| **byte == b'\n').count();
                        own.missed_records.fetch_add(records as u64, Relaxed);
                        if !was_failing {
                            tracing::warn!("the audit log's copy misses records: {why}");
                        }
                    }
                    was_failing = sent.is_err();
                }
                own.waiting_bytes.fetch_sub(lines.len(), Relaxed);
            }
        })?;
        Ok(Self { writes, counts })
    }

    /// Never waits.
    pub fn copy(&self, lines: Vec<u8>, records: u64) {
        if self.counts.waiting_bytes.load(Relaxed) >= BACKLOG {
            self.counts.missed_records.fetch_add(records, Relaxed);
        } else {
            self.counts.waiting_bytes.fetch_add(lines.len(), Relaxed);
            let _ = self.writes.send(lines);
        }
    }

    pub fn missed(&self) -> u64 {
        self.counts.missed_records.load(Relaxed)
    }

    /// Gives the reader a second to take what is left.
    pub fn drain(&self) {
        let start = Instant::now();
        while self.counts.waiting_bytes.load(Relaxed) > 0 && start.elapsed().as_secs() == 0 {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
