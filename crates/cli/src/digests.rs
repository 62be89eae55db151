//! Reads the file of `sign` or `verify` once, into the inputs of each key that may have signed it.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use warpseal::{Column, Hash, Hasher, Inputs};
use warpseal_core::{Policy, Settings};

use crate::files;
use crate::runner::Runner;

/// The longest file that a scheme may take as it is.
const LONGEST_WHOLE: u64 = 1 << 30;

/// A longer file is no digest, and a signature would cover only its start.
const LONGEST_DIGEST: usize = 64;

/// A file as it is signed under one policy.
pub struct Reading<'a> {
    pub policy: &'a Policy,
    /// The version of the key, or its number in a set, if the inputs go with only one.
    pub version: Option<u32>,
    pub inputs: Inputs,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// The file itself, as a message.
    Message,
    /// The file itself, as a digest.
    Digest,
    /// The result of the hasher with this index.
    Hashed(usize),
}

/// Hashes the file as it streams by, unless a scheme takes it whole. Where a digest covers the key,
/// there is one for the policy's version, or without that for each version that may have signed.
pub fn read<'a>(
    path: &Path,
    runner: &Runner,
    policies: impl IntoIterator<Item = (&'a Policy, Option<u32>)>,
) -> Result<Vec<Reading<'a>>> {
    // Keys share a hasher that has no prefix, and only such a one is listed under its hash.
    let mut hashers: Vec<(Option<Hash>, Hasher)> = Vec::new();
    let (mut forms, mut taker) = (Vec::new(), None);
    for (policy, version) in policies {
        let Settings { scheme, hash, .. } = policy.settings();
        if hash == Hash::None && !scheme.has_own_digest() {
            let is_message = scheme.signs_whole_messages();
            taker = taker.or(is_message.then_some(scheme.name()));
            forms.push((policy, version, if is_message { Form::Message } else { Form::Digest }));
        } else if scheme.digest_covers_key() {
            for (version, key) in runner.public_keys(version).map_err(anyhow::Error::msg)? {
                forms.push((policy, version, Form::Hashed(hashers.len())));
                hashers.push((None, scheme.hasher(hash, &key, policy.named_context())?));
            }
        } else {
            taker = taker.or((hash == Hash::Eip191).then_some(hash.name()));
            let index = hashers.iter().position(|it| it.0 == Some(hash)).unwrap_or(hashers.len());
            if index == hashers.len() {
                hashers.push((Some(hash), hash.hasher()?));
            }
            forms.push((policy, version, Form::Hashed(index)));
        }
    }

    let has_digest = forms.iter().any(|(.., form)| *form == Form::Digest);
    let mut update = |piece: &[u8]| hashers.iter_mut().for_each(|(_, hasher)| hasher.update(piece));
    let whole = match taker {
        Some(taker) => read_whole(path, taker)?,
        None if has_digest => files::read_small(path)?.to_vec(),
        None => stream(path, &mut update).map(|()| Vec::new())?,
    };
    update(&whole);
    ensure!(
        !has_digest || whole.len() <= LONGEST_DIGEST,
        "with the hash none, {} must be a digest, and none has more than {LONGEST_DIGEST} bytes; \
         name a hash with --hash",
        path.display()
    );
    let whole = Column::variable([whole.len()], whole)?;
    let digests: Vec<_> = hashers.into_iter().map(|(_, hasher)| hasher.finish()).collect();
    let reading = |(policy, version, form): (&'a Policy, _, _)| {
        let hash = policy.settings().hash;
        let inputs = match form {
            Form::Message => Inputs::messages(hash, whole.clone()),
            Form::Digest => Inputs::digests(hash, whole.clone()),
            Form::Hashed(index) => Inputs::digests(hash, Column::from_iter([&digests[index]])),
        };
        Reading { policy, version, inputs }
    };
    Ok(forms.into_iter().map(reading).collect())
}

pub fn stream(path: &Path, mut take: impl FnMut(&[u8])) -> Result<()> {
    let mut file = BufReader::with_capacity(256 << 10, files::open(path)?);
    while let piece @ [_, ..] = file.fill_buf().with_context(|| unreadable(path))? {
        take(piece);
        let len = piece.len();
        file.consume(len);
    }
    Ok(())
}

/// `taker` is the scheme or the hash that cannot take a file in pieces.
fn read_whole(path: &Path, taker: &str) -> Result<Vec<u8>> {
    let too_long = || format!("{taker} holds a whole file in memory, and takes up to 1 GiB");
    let (file, mut message) = (files::open(path)?, Vec::new());
    ensure!(file.metadata()?.len() <= LONGEST_WHOLE, too_long());
    file.take(LONGEST_WHOLE + 1).read_to_end(&mut message).with_context(|| unreadable(path))?;
    ensure!(message.len() as u64 <= LONGEST_WHOLE, too_long());
    Ok(message)
}

fn unreadable(path: &Path) -> String {
    format!("cannot read {}", path.display())
}
