//! Checking audit logs.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use warpseal_store::Anchor;

use super::chain::{Chain, Link};
use super::files;
use crate::Error;

const LONGEST_LINE: u64 = 1 << 20;

/// After this many, the rest is not read.
const MOST_FAULTS: usize = 20;

/// What was found in some audit logs.
#[derive(Debug, Default)]
pub struct Verdict {
    /// The records that each node has there.
    pub chains: BTreeMap<String, RangeInclusive<u64>>,
    /// What is wrong with them.
    pub faults: Vec<String>,
}

struct Check<'a> {
    chain: Chain,
    anchors: BTreeMap<&'a str, &'a Anchor>,
    whole: bool,
    last: BTreeMap<String, Anchor>,
    verdict: Verdict,
}

/// Checks files, and the files of folders, in order. If `whole`, each chain must begin with its first
/// record and reach its anchor.
pub fn verify(
    key: &[u8],
    paths: &[PathBuf],
    anchors: &[(String, Anchor)],
    whole: bool,
) -> Result<Verdict, Error> {
    let unreadable = |path: &Path, why| Error(format!("cannot read {}: {why}", path.display()));
    let anchors = anchors.iter().map(|(node, anchor)| (&**node, anchor)).collect();
    let (last, verdict) = Default::default();
    let mut check = Check { chain: Chain::new(key, ""), anchors, whole, last, verdict };
    for path in paths {
        let listed = if path.is_dir() { files::list(path) } else { Ok(vec![path.clone()]) };
        for file in listed.map_err(|why| unreadable(path, why))? {
            check.file(&file).map_err(|why| unreadable(&file, why))?;
        }
    }
    let Check { mut verdict, anchors, .. } = check;
    for (node, records) in verdict.chains.iter().filter(|_| whole) {
        if let Some(anchor) = anchors.get(&**node).filter(|anchor| anchor.seq > *records.end()) {
            verdict.faults.push(format!(
                "the log of {node} was cut short: it ends with record {}, and the store knows of {}",
                records.end(),
                anchor.seq
            ));
        }
    }
    if verdict.chains.is_empty() && verdict.faults.is_empty() {
        verdict.faults.push("there is no record".into());
    }
    Ok(verdict)
}

impl Check<'_> {
    fn file(&mut self, path: &Path) -> io::Result<()> {
        let (mut reader, mut line) = (BufReader::new(File::open(path)?), Vec::new());
        for number in 1_u64.. {
            line.clear();
            let len = (&mut reader).take(LONGEST_LINE).read_until(b'\n', &mut line)?;
            // A last line without its end is being written, or was when the node died.
            let is_over = !line.ends_with(b"\n") && (len as u64) < LONGEST_LINE;
            if is_over || self.verdict.faults.len() >= MOST_FAULTS {
                break;
            }
            let fault = match self.chain.check(&line) {
                Some(link) => self.follow(link),
                None => Some("the record was altered, or is under another key".into()),
            };
            let place = |fault| format!("{}:{number}: {fault}", path.display());
            self.verdict.faults.extend(fault.map(place));
        }
        Ok(())
    }

    fn follow(&mut self, Link { node, seq, prev, mac }: Link) -> Option<String> {
        let anchor = self.anchors.get(&*node).filter(|anchor| anchor.seq == seq);
        let fault = match self.last.get(&node) {
            _ if anchor.is_some_and(|anchor| anchor.mac != mac) => {
                Some(format!("record {seq} of {node} is not the one that the store knows"))
            }
            None if self.whole && seq > 1 => {
                Some(format!("the records of {node} before {seq} are missing"))
            }
            Some(last) if seq != last.seq + 1 => Some(format!(
                "record {seq} of {node} follows {}: some are missing or moved",
                last.seq
            )),
            Some(last) if prev != last.mac => {
                Some(format!("record {seq} of {node} does not follow from the one before"))
            }
            _ => None,
        };
        let first = self.verdict.chains.get(&node).map_or(seq, |records| *records.start());
        self.verdict.chains.insert(node.clone(), first..=seq);
        self.last.insert(node, Anchor { seq, mac });
        fault
    }
}
