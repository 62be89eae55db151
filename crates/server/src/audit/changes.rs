//! Reading back from the logs what they say of the store's changes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use warpseal_store::{Mark, Withdrawal};

use super::chain::Chain;
use super::files;
use super::verify::{LONGEST_LINE, unreadable};
use crate::Error;

/// What a line must contain to be read. Records of acts on tokens did not always name their change.
const SIGNS: [&str; 3] =
    ["\"change\":{", "\"event\":\"token.revoke\"", "\"event\":\"token.create\""];

/// A record of an act that changed the store, or of what a change took away.
#[derive(Deserialize)]
pub(crate) struct Logged {
    pub time: String,
    pub event: String,
    pub tenant: Option<String>,
    pub key: Option<String>,
    pub for_tenant: Option<String>,
    pub for_token: Option<String>,
    pub outcome: Option<String>,
    pub change: Option<Mark>,
    #[serde(default)]
    pub withdrawals: Vec<Withdrawal>,
    /// The withdrawal before this one.
    pub after: Option<Mark>,
}

/// Hands over each such record of some files and folders, if its `mac` holds.
pub(crate) fn read_changes(
    key: &[u8],
    paths: &[PathBuf],
    mut visit: impl FnMut(Logged),
) -> Result<(), Error> {
    let chain = Chain::new(key, "");
    for path in paths {
        let mut logs = vec![path.clone()];
        if path.is_dir() {
            logs = files::list(path).map_err(|why| unreadable(path, why))?;
            logs.retain(|file| files::node_of(file).is_some());
        }
        for log in logs {
            read_file(&chain, &log, &mut visit).map_err(|why| unreadable(&log, why))?;
        }
    }
    Ok(())
}

fn read_file(chain: &Chain, path: &Path, visit: &mut impl FnMut(Logged)) -> io::Result<()> {
    let (mut reader, mut line) = (BufReader::new(File::open(path)?), Vec::new());
    while (&mut reader).take(LONGEST_LINE).read_until(b'\n', &mut line)? > 0 {
        // Nearly all records are uses, and are not worth a hash.
        if str::from_utf8(&line).is_ok_and(|text| SIGNS.iter().any(|it| text.contains(it))) {
            line.truncate(line.trim_ascii_end().len());
            line.push(b'\n');
            if chain.check(&line).is_some() {
                visit(serde_json::from_slice(&line)?);
            }
        }
        line.clear();
    }
    Ok(())
}
