//! Checking audit logs.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;
use serde_json::{Map, Value};
use warpseal::PublicKey;
use warpseal_store::Anchor;

use super::chain::{Chain, Link, hash_of, split_mac};
use super::question::Question;
use super::signature::{self, Group};
use super::{LOCAL_SUFFIX, RESUMED, files};
use crate::Error;

pub(super) const LONGEST_LINE: u64 = 1 << 20;

const ALTERED: &str = "the record was altered, or is under another key";
const NOT_SIGNED: &str = "are not signed, so only the secret audit key can check them";

/// After this many, the rest is not read.
const MOST_FAULTS: usize = 20;

/// How many records a node may have written beyond its anchor, when it crashes and is resumed in
/// another folder.
const LONGEST_TAIL: usize = 1 << 16;

/// What logs are checked with.
#[derive(Clone, Copy)]
pub enum AuditKey<'a> {
    /// The store's audit key, which checks each record's `mac`.
    Secret(&'a [u8]),
    /// Its public key, which checks the signatures.
    Public(&'a PublicKey),
}

/// What the logs must hold. By default that is every record of every node that the store knows of.
#[derive(Debug, Default)]
pub struct Scope {
    /// If there are any, only these nodes are checked, each with the log of its local commands.
    pub nodes: Vec<String>,
    /// Whether any stretch of a log will do, and whole logs may be absent.
    pub partial: bool,
    /// What to look for on the way.
    pub question: Option<Question>,
}

/// What was found in some audit logs.
#[derive(Debug, Default)]
pub struct Verdict {
    /// The records that each node has there.
    pub chains: BTreeMap<String, RangeInclusive<u64>>,
    /// What is wrong with them.
    pub faults: Vec<String>,
    /// What was passed over, and why.
    pub unread: Vec<String>,
    /// The records that answer the question, and were not altered.
    pub answers: Vec<Map<String, Value>>,
}

enum Judge<'a> {
    Macs(Box<Chain>),
    Signatures(&'a PublicKey),
}

/// The records of a chain that no signature has covered yet.
#[derive(Default)]
struct Unsigned {
    group: Group,
    count: usize,
    /// They are kept only for a question.
    lines: Vec<Vec<u8>>,
}

struct Check<'a> {
    judge: Judge<'a>,
    unsigned: BTreeMap<String, Unsigned>,
    /// The hashes of the lines that have answered the question.
    answered: BTreeSet<String>,
    anchors: BTreeMap<&'a str, &'a Anchor>,
    scope: &'a Scope,
    tails: BTreeMap<String, Tail>,
    verdict: Verdict,
}

/// The end of what has been read of a chain.
#[derive(Default)]
struct Tail {
    /// The number of its last record.
    seq: u64,
    /// The `mac`s of its last records and the hashes of their lines, latest first.
    macs: VecDeque<(u128, u128)>,
    /// Whether the last record with the anchor's number was another.
    misses_anchor: bool,
    /// The records that have resumed it. One that is repeated begins no branch.
    resumptions: BTreeSet<String>,
}

/// Checks files in the order given. The files of folders are checked in the order of their names.
pub fn verify(
    key: AuditKey,
    paths: &[PathBuf],
    anchors: &[(String, Anchor)],
    scope: &Scope,
) -> Result<Verdict, Error> {
    let anchors = anchors.iter().filter(|(node, _)| scope.covers(node));
    let anchors = anchors.map(|(node, anchor)| (&**node, anchor)).collect();
    let (unsigned, answered, tails, verdict) = Default::default();
    let judge = match key {
        AuditKey::Secret(key) => Judge::Macs(Chain::new(key, "").into()),
        AuditKey::Public(key) => Judge::Signatures(key),
    };
    let mut check = Check { judge, unsigned, answered, anchors, scope, tails, verdict };
    let mut empty: BTreeSet<_> = paths.iter().collect();
    for (path, file) in check.list(paths)? {
        if check.file(&file).map_err(|why| unreadable(&file, why))? > 0 {
            empty.remove(path);
        }
        if check.verdict.faults.len() >= MOST_FAULTS {
            return Ok(check.verdict);
        }
    }
    check.find_missing();
    let mut verdict = check.verdict;
    // With nodes named, a folder may hold only the logs of others.
    for path in empty.into_iter().filter(|path| scope.nodes.is_empty() || !path.is_dir()) {
        verdict.faults.push(format!("there is no record in {}", path.display()));
    }
    if verdict.chains.is_empty() && verdict.faults.is_empty() {
        verdict.faults.push("there is no record".into());
    }
    Ok(verdict)
}

impl Scope {
    fn covers(&self, chain: &str) -> bool {
        self.nodes.is_empty() || self.nodes.iter().any(|node| is_chain_of(chain, node))
    }
}

impl Check<'_> {
    /// The files to read, each after the path that led to it.
    fn list<'a>(&mut self, paths: &'a [PathBuf]) -> Result<Vec<(&'a PathBuf, PathBuf)>, Error> {
        let mut listed = Vec::new();
        for path in paths {
            if !path.is_dir() {
                listed.push((path, path.clone()));
                continue;
            }
            for file in files::list(path).map_err(|why| unreadable(path, why))? {
                match files::node_of(&file) {
                    Some(node) if self.scope.covers(node) => listed.push((path, file)),
                    None if !files::is_bookkeeping(&file) => self.verdict.unread.push(format!(
                        "{} was not read: its name is not NODE.SEQ.jsonl",
                        file.display()
                    )),
                    _ => {}
                }
            }
        }
        // One node's files may be spread over the folders.
        if paths.iter().all(|path| path.is_dir()) {
            listed.sort_by(|(_, a), (_, b)| a.file_name().cmp(&b.file_name()));
        }
        Ok(listed)
    }

    /// Returns the number of lines that it checked.
    fn file(&mut self, path: &Path) -> io::Result<u64> {
        let (mut reader, mut line, mut count) = (BufReader::new(File::open(path)?), Vec::new(), 0);
        while self.verdict.faults.len() < MOST_FAULTS {
            line.clear();
            let len = (&mut reader).take(LONGEST_LINE).read_until(b'\n', &mut line)?;
            let location = |text: &str| format!("{}:{}: {text}", path.display(), count + 1);
            // Half a last line is being written, or was when the node died. But whole JSON is a
            // record to other programs, even without a line's end, and so must pass as one.
            let is_last = !line.ends_with(b"\n") && (len as u64) < LONGEST_LINE;
            let first_value = || serde_json::Deserializer::from_slice(&line).into_iter().next();
            if is_last && !matches!(first_value(), Some(Ok(IgnoredAny))) {
                let note = (len > 0).then(|| location("the line is unfinished, and was not read"));
                self.verdict.unread.extend(note);
                break;
            }
            line.truncate(line.trim_ascii_end().len());
            line.push(b'\n');
            let link = match &self.judge {
                Judge::Macs(chain) => chain.check(&line),
                Judge::Signatures(_) => split_mac(&line).and(serde_json::from_slice(&line).ok()),
            };
            let fault = match link {
                // Its name is printed, and under a public key nothing has vouched for it yet.
                Some(link) if link.node.contains(char::is_control) => Some(ALTERED.into()),
                Some(link) => {
                    let unproven = self.prove(&link, &line);
                    let is_covered = self.scope.covers(&link.node);
                    is_covered.then(|| self.follow(link, &line)).flatten().or(unproven)
                }
                None => Some(ALTERED.into()),
            };
            self.verdict.faults.extend(fault.as_deref().map(location));
            count += 1;
        }
        Ok(count)
    }

    /// Takes a line into its group, and checks the signature if it ends one. Returns any fault.
    fn prove(&mut self, Link { node, seq, signs, .. }: &Link, line: &[u8]) -> Option<String> {
        let is_asked = self.scope.question.is_some() && self.scope.covers(node);
        let Judge::Signatures(key) = self.judge else {
            is_asked.then(|| self.ask(line));
            return None;
        };
        let unsigned = self.unsigned.entry(node.clone()).or_default();
        let signed = split_mac(line).and_then(|(body, _)| signature::split(body));
        unsigned.group.add(signed.as_ref().map_or(line, |(part, _)| part));
        unsigned.lines.extend(is_asked.then(|| line.to_vec()));
        unsigned.count += 1;
        let (_, signature) = signed?;
        let Unsigned { group, count, lines } = self.unsigned.remove(node)?;
        if !group.is_signed(*signs, key, &signature) {
            return Some(format!(
                "the records of {node} that {seq} signs were altered, are not all here, or are \
                 under another key"
            ));
        } else if count > *signs {
            let (first, more) = (seq.saturating_sub(*signs as u64 - 1), count - signs);
            return Some(format!("the {more} records of {node} before {first} {NOT_SIGNED}"));
        }
        lines.iter().for_each(|line| self.ask(line));
        None
    }

    /// Puts the question to a line that is known to be the node's. One that is repeated answers once.
    fn ask(&mut self, line: &[u8]) {
        let answer = self.scope.question.as_ref().and_then(|question| question.answer(line));
        self.verdict.answers.extend(answer.filter(|_| self.answered.insert(identity(line))));
    }

    fn follow(
        &mut self,
        Link { node, seq, event, follows, prev, mac, .. }: Link,
        line: &[u8],
    ) -> Option<String> {
        let tail = self.tails.entry(node.clone()).or_default();
        if let Some(anchor) = self.anchors.get(&*node).filter(|anchor| anchor.seq == seq) {
            tail.misses_anchor = anchor.mac != mac;
        }
        let number = |digits: String| u128::from_str_radix(&digits, 16).unwrap_or_default();
        let ([prev, mac, hash], follows) =
            ([prev, mac, hash_of(line)].map(number), follows.map(number));
        if event == RESUMED && tail.resumptions.insert(identity(line)) {
            tail.branch(seq, prev, mac);
        }
        let fault = match tail.macs.front() {
            None if !self.scope.partial && seq > 1 => {
                Some(format!("the records of {node} before {seq} are missing"))
            }
            Some(_) if seq != tail.seq.wrapping_add(1) => Some(format!(
                "record {seq} of {node} follows {}: some are missing or moved",
                tail.seq
            )),
            Some(last) if prev != last.0 || follows.is_some_and(|hash| hash != last.1) => {
                Some(format!("record {seq} of {node} does not follow from the one before"))
            }
            _ => None,
        };
        tail.seq = seq;
        tail.macs.truncate(LONGEST_TAIL);
        tail.macs.push_front((mac, hash));
        let first = self.verdict.chains.get(&node).map_or(seq, |records| *records.start());
        self.verdict.chains.insert(node, first..=seq);
        fault
    }

    /// Holds what was read against what the store and the caller expect.
    fn find_missing(&mut self) {
        let Verdict { chains, faults, unread, .. } = &mut self.verdict;
        for (node, Unsigned { count, .. }) in self.unsigned.iter().take(MOST_FAULTS) {
            faults.push(format!("the last {count} records of {node} {NOT_SIGNED}"));
        }
        for (node, Anchor { seq, .. }) in &self.anchors {
            if self.tails.get(*node).is_some_and(|tail| tail.misses_anchor) {
                faults.push(format!("record {seq} of {node} is not the one that the store knows"));
            }
            match (chains.get(*node).map(RangeInclusive::end), self.scope.partial) {
                (None, false) => faults.push(format!(
                    "the whole log of {node} is missing; give its folder too, or name the nodes \
                     to check with --node"
                )),
                (None, true) => unread
                    .push(format!("the store also knows the log of {node}, which is not here")),
                (Some(end), false) if end < seq => faults.push(format!(
                    "the log of {node} was cut short: it ends with record {end}, and the store \
                     knows of {seq}"
                )),
                _ => {}
            }
        }
        for node in &self.scope.nodes {
            if !chains.keys().any(|chain| is_chain_of(chain, node)) {
                faults.push(format!("there is no record of the node {node:?}"));
            }
        }
    }
}

impl Tail {
    /// Goes back to the record that a resumed chain follows from, if that was read. What the crashed
    /// process wrote after it has been checked, and ends there.
    fn branch(&mut self, seq: u64, prev: u128, mac: u128) {
        let Some(age) = self.seq.checked_sub(seq).map(|age| age as usize) else { return };
        if self.macs.get(age.saturating_add(1)).is_some_and(|it| it.0 == prev)
            && self.macs[age].0 != mac
        {
            self.macs.drain(..=age);
            self.seq = seq.saturating_sub(1);
        }
    }
}

/// Tells a line from every other, by what neither key lets anyone alter.
fn identity(line: &[u8]) -> String {
    let signed = split_mac(line).and_then(|(body, _)| signature::split(body));
    hash_of(signed.map_or(line, |(part, _)| part))
}

fn is_chain_of(chain: &str, node: &str) -> bool {
    chain == node || chain.strip_suffix(LOCAL_SUFFIX) == Some(node)
}

pub(super) fn unreadable(path: &Path, why: io::Error) -> Error {
    Error(format!("cannot read {}: {why}", path.display()))
}
