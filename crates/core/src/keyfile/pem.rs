//! Chooses the PEM block of a key in text, and opens it.

use super::entry::{Found, alone};
use super::passphrase::{Cost, Passphrase};
use super::refusals::{invalid, unreadable};
use super::{asn1, ciphers, hashes, openssh, text};
use crate::Error;
use crate::key::Secret;

/// How the labels of blocks end, in order of preference.
const PREFERRED: [&[&str]; 3] = [
    &["PRIVATE KEY", "PKCS12"],
    &["PUBLIC KEY", "CERTIFICATE"],
    &["CERTIFICATE REQUEST", "PKCS7", "PKCS #7 SIGNED DATA", "CMS"],
];

/// The first private key, or else the first public one. Nothing if the text has no block.
pub(super) fn read(text: &str, passphrase: &Passphrase<'_>) -> Option<Found> {
    let text = text::unescape(text);
    let blocks = text.split("-----BEGIN ").skip(1).map(split_label);
    match blocks.collect::<Result<Vec<_>, _>>() {
        Ok(blocks) => (!blocks.is_empty()).then(|| read_best(&blocks, passphrase)),
        Err(error) => Some(Err(error)),
    }
}

fn read_best(blocks: &[(&str, &str)], passphrase: &Passphrase<'_>) -> Found {
    let of_kind = |endings: &[&str]| {
        let is_one = |(label, _): &&(&str, &str)| endings.iter().any(|it| label.ends_with(it));
        blocks.iter().filter(is_one).collect::<Vec<_>>()
    };
    let Some(best) = PREFERRED.into_iter().map(of_kind).find(|all| !all.is_empty()) else {
        return Err(invalid(format!("the file holds {:.40}, but no key", blocks[0].0)));
    };
    let mut entries = read_block(*best[0], passphrase)?;
    entries.iter_mut().for_each(|entry| entry.is_first_block = best.len() > 1);
    Ok(entries)
}

fn read_block((label, rest): (&str, &str), passphrase: &Passphrase<'_>) -> Found {
    let Some((body, _)) = rest.split_once("-----END ") else {
        return Err(invalid(format!(
            "the {label:.40} block has no END line: the file is cut short"
        )));
    };
    let decode = |body| {
        let why = || invalid(format!("the {label:.40} block is not valid Base64"));
        text::base64(body).ok_or_else(why)
    };
    if let Some((_, rest)) = body.split_once("DEK-Info:") {
        let (name, rest) = rest.split_once(',').unwrap_or_default();
        let (iv, body) = rest.trim_start().split_once(char::is_whitespace).unwrap_or_default();
        return alone(asn1::read_decrypted(&decrypt(name.trim(), iv, &decode(body)?, passphrase)?));
    }
    let bytes = decode(body)?;
    let found =
        openssh::read_private(&bytes, passphrase).or_else(|| asn1::read(&bytes, passphrase));
    found.unwrap_or_else(|| Err(unreadable(&bytes)))
}

/// OpenSSL's old encryption. The key is a chain of MD5 digests, salted with the start of the IV.
fn decrypt(
    name: &str,
    iv: &str,
    ciphertext: &[u8],
    passphrase: &Passphrase<'_>,
) -> Result<Secret, Error> {
    let damaged = || invalid("the key's DEK-Info line is damaged");
    let is_name = name.len() < 24 && name.contains('-') && !name.contains(char::is_whitespace);
    let cipher = ciphers::ALL.iter().find(|cipher| cipher.name.eq_ignore_ascii_case(name));
    let cipher =
        cipher.ok_or_else(|| if is_name { ciphers::unsupported(name) } else { damaged() })?;
    let iv = text::hex(iv).filter(|iv| iv.len() == cipher.iv_len).ok_or_else(damaged)?;
    let passphrase = passphrase.spend(Cost(1))?;
    let first = (hashes::MD5.digest)(&[passphrase, &iv[..8]]);
    let second = (hashes::MD5.digest)(&[&first, passphrase, &iv[..8]]);
    let key = Secret::new([&first[..], &second[..]].concat());
    cipher.decrypt(&key[..cipher.key_len], &iv, ciphertext)
}

/// Messages quote the label, so a broken BEGIN line must not let it run on into the key.
fn split_label(block: &str) -> Result<(&str, &str), Error> {
    let is_label = |text: &str| {
        text.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b' ' | b'#'))
    };
    let split = block.split_once("-----").filter(|(label, _)| is_label(label));
    split.ok_or_else(|| invalid("a PEM block's BEGIN line is damaged"))
}

pub(super) fn write(label: &str, der: &[u8]) -> String {
    der::pem::encode_string(label, der::pem::LineEnding::LF, der).expect("the label is valid")
}
