//! Random bytes and digests, which any valid token may ask for.

use hyper::StatusCode;
use warpseal::Hash;
use warpseal_core::fill_random;
use zeroize::Zeroizing;

use super::answers::Members;
use super::call::Call;
use super::failure::Failure;
use super::items::Items;
use super::macs;
use super::reply::Reply;

/// Vault's limit.
const MOST_RANDOM_BYTES: u32 = 128 << 10;

/// A request with a short body is worked on by a network thread, so its items together have a limit.
const MOST_IN_A_BATCH: usize = 1 << 20;

#[derive(Clone, Copy)]
enum Format {
    Hex,
    Base64,
}

pub(super) fn random(call: &Call<'_>) -> Result<Reply, Failure> {
    let is_number = |word: &str| word.starts_with(|it: char| it.is_ascii_digit() || it == '-');
    let (source, len) = match call.path.others {
        [Some(len), None] if is_number(len) => (None, Some(len)),
        [source, len] => (source, len),
    };
    let in_body = call.body.word("source")?;
    if source.or(in_body.as_deref()).is_some_and(|source| !["platform", "all"].contains(&source)) {
        return Err("source is not platform or all".into());
    }
    let len =
        len.map(str::parse).transpose().map_err(|_| "bytes is not a whole number from 0 on")?;
    let common = len.or(call.body.number("bytes")?);
    let format = Format::read(call, Format::Base64)?;
    let items = Items::read(call, |item| {
        let own = if item.is_body() { None } else { item.number("bytes")? };
        match own.or(common).unwrap_or(32) {
            len if common.is_some_and(|common| common != len) => {
                Err("the item's bytes are not the request's".into())
            }
            len @ 1..=MOST_RANDOM_BYTES => Ok(len as usize),
            _ => Err(format!("bytes is not from 1 to {MOST_RANDOM_BYTES}")),
        }
    })?;
    let total: usize = items.good().sum();
    if total > MOST_IN_A_BATCH {
        return Err(format!("a batch has up to {MOST_IN_A_BATCH} random bytes").into());
    }
    call.hold(4 * total)?;
    call.meter("random", items.good().count(), total)?;
    let mut bytes = Zeroizing::new(vec![0; total]);
    fill_random(&mut bytes)?;
    let mut rest = &bytes[..];
    let answered = items.write(2 * total, false, |members, len| {
        format.write(members, "random_bytes", rest.split_off(..*len).unwrap_or_default());
        Ok(())
    });
    Ok(answered?.reply(StatusCode::OK))
}

pub(super) fn hash(call: &Call<'_>) -> Result<Reply, Failure> {
    let hash = macs::hash_named(call, &["algorithm"])?.unwrap_or(Hash::Sha256);
    let format = Format::read(call, Format::Hex)?;
    let items = Items::read(call, |item| macs::input(item, hash))?;
    let count = items.good().count();
    call.meter("hash", count, items.good().map(Vec::len).sum())?;
    let answered = items.write(128 * count, false, |members, input| {
        format.write(members, "sum", &hash.digest(input).map_err(|why| why.to_string())?);
        Ok(())
    });
    Ok(answered?.reply(StatusCode::OK))
}

impl Format {
    fn read(call: &Call<'_>, usual: Self) -> Result<Self, String> {
        match call.body.word("format")?.as_deref() {
            None => Ok(usual),
            Some("hex") => Ok(Self::Hex),
            Some("base64") => Ok(Self::Base64),
            Some(_) => Err("format is neither hex nor base64".into()),
        }
    }

    fn write(self, members: &mut Members<'_>, name: &str, bytes: &[u8]) {
        match self {
            Self::Hex => members.hex(name, bytes),
            Self::Base64 => members.bytes(name, bytes),
        }
    }
}
