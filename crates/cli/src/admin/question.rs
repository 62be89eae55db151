//! What `audit who` looks for, and how it tells what it found.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::{Map, Value};
use warpseal::Hash;
use warpseal_core::decode_printed;
use warpseal_server::Question;

use crate::{digests, files};

/// Up to this length, a file may itself be the digest that was signed.
const LONGEST_DIGEST: usize = 66;

#[derive(Args)]
#[group(required = true, multiple = true)]
pub struct Signed {
    /// The file that was signed
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// The digest that was signed, in hex
    #[arg(long, value_name = "HEX")]
    digest: Option<String>,
    /// A signature: as bytes, in hex or Base64, as Transit gave it, or a whole JWT
    #[arg(long, value_name = "FILE")]
    signature: Option<PathBuf>,
}

impl Signed {
    pub fn question(&self) -> Result<Question> {
        let (mut sought, mut signatures) = (Vec::new(), Vec::new());
        if let Some(path) = &self.file {
            sought.extend(digests_of(|take| digests::stream(path, take))?);
        }
        if let Some(text) = &self.digest {
            let digest = hex::decode(text.trim().trim_start_matches("0x")).ok();
            let digest = digest.filter(|it| !it.is_empty()).context("--digest is not hex")?;
            // BIP-340 and Ed25519 sign a digest as a message.
            sought.extend(digests_of(|take| {
                take(&digest);
                Ok(())
            })?);
            sought.push(digest);
        }
        if let Some(path) = &self.signature {
            let file = files::read_small(path)?;
            ensure!(!file.is_empty(), "{} is empty", path.display());
            let text = warpseal_core::text::read_small(&file[..], file.len() as u64).ok();
            let last_part = text.as_ref().and_then(|text| text.rsplit([':', '.']).next());
            let printed = [Some(&file[..]), last_part.map(str::as_bytes)].into_iter().flatten();
            signatures.extend(printed.filter_map(decode_printed).map(|bytes| bytes.to_vec()));
            signatures.push(file.to_vec());
        }
        Ok(Question::signed(&sought, &signatures))
    }
}

/// What a message may stand as in the log: its digest under each hash, or if it is short, itself.
fn digests_of(read: impl FnOnce(&mut dyn FnMut(&[u8])) -> Result<()>) -> Result<Vec<Vec<u8>>> {
    let mut hashers = Vec::from_iter(Hash::ALL.iter().filter_map(|hash| hash.hasher().ok()));
    let mut start = Vec::new();
    read(&mut |piece| {
        hashers.iter_mut().for_each(|hasher| hasher.update(piece));
        start.extend(piece.iter().take(LONGEST_DIGEST + 1 - start.len()));
    })?;
    let itself = Some(start).filter(|it| it.len() <= LONGEST_DIGEST);
    Ok(hashers.into_iter().map(|hasher| hasher.finish()).chain(itself).collect())
}

/// A `signed` record on one line. What callers chose stays in JSON's quotes.
pub fn sentence(record: &Map<String, Value>) -> String {
    let word = |name: &str| match record.get(name) {
        Some(Value::String(text)) => text.escape_debug().to_string(),
        other => other.map(Value::to_string).unwrap_or_default(),
    };
    let named = |name: &str| record.get(name).map(|value| format!(", {name} {value}"));
    let more: String =
        ["label", "role", "subject", "peer", "request_id"].into_iter().filter_map(named).collect();
    let [time, tenant, key, version, token, node, seq] =
        ["time", "tenant", "key", "version", "token", "node", "seq"].map(word);
    format!("{time} {tenant}/{key} version {version}: token {token}{more} (record {seq} of {node})")
}
