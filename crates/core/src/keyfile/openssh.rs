//! OpenSSH's private keys, and its public keys and certificates as lines.

use std::collections::HashSet;

use ssh_key::private::KeypairData;
use ssh_key::public::KeyData;
use ssh_key::{Certificate, EcdsaCurve, Kdf, Mpint};

use super::entry::{Found, KeyEntry, readable};
use super::passphrase::{Cost, Passphrase};
use super::refusals::{invalid, unsupported};
use crate::{Error, Key, KeyType, PrivateKey, PublicKey, rsa};

/// Nothing if `bytes` are not those of a private key's block.
pub(super) fn read_private(bytes: &[u8], passphrase: &Passphrase<'_>) -> Option<Found> {
    bytes.starts_with(b"openssh-key-v1\0").then(|| {
        let mut key = ssh_key::PrivateKey::from_bytes(bytes).map_err(damaged)?;
        if let Kdf::Bcrypt { rounds, .. } = *key.kdf() {
            public_key(key.public_key().key_data())?;
            let passphrase = passphrase.spend(Cost::of_bcrypt(rounds))?;
            key = key.decrypt(passphrase).map_err(|_| Error::WrongPassphrase)?;
        }
        let comment = key.comment().as_str_lossy().into();
        Ok(vec![KeyEntry::new(private_key(&key)?, Some(comment))])
    })
}

/// The lines of a `.pub` file, `authorized_keys` or `known_hosts`. Nothing if none is a key's.
pub(super) fn read_lines(text: &str) -> Option<Found> {
    let lines = || text.split(['\n', '\r']);
    // A revocation holds against every line that has the key.
    let revoked = lines().filter(|line| line.trim_start().starts_with("@revoked"));
    let revoked: HashSet<_> = revoked.flat_map(str::split_whitespace).collect();
    let mut lines = lines().filter_map(|line| read_line(line, &revoked)).peekable();
    lines.peek()?;
    Some(readable("the file", lines))
}

fn read_line(line: &str, revoked: &HashSet<&str>) -> Option<Result<KeyEntry, Error>> {
    let words: Vec<_> = line.split_whitespace().collect();
    let is_key = |two: &[&str]| {
        ["ssh-", "ecdsa-sha2-", "sk-"].iter().any(|start| two[0].starts_with(start))
            && two[1].starts_with("AAAA")
    };
    let start = words.windows(2).position(is_key).filter(|_| !words[0].starts_with('#'))?;
    let mut options = words[..start].iter().flat_map(|word| word.split(','));
    let is_mark = |it: &str| it.starts_with('@') || it.eq_ignore_ascii_case("cert-authority");
    if options.any(is_mark) || revoked.contains(words[start + 1]) {
        return Some(Err(invalid("the OpenSSH key is marked as revoked, or as an authority's")));
    }
    let key = words[start..start + 2].join(" ");
    let key = match words[start].contains("-cert-") {
        true => Certificate::from_openssh(&key).map(|it| it.public_key().clone()),
        false => ssh_key::PublicKey::from_openssh(&key).map(|it| it.key_data().clone()),
    };
    let key = key.map_err(damaged).and_then(|key| public_key(&key));
    Some(key.map(|key| KeyEntry::new(key, Some(words[start + 2..].join(" "))).in_set()))
}

fn public_key(key: &KeyData) -> Result<Key, Error> {
    Ok(match key {
        KeyData::Ed25519(key) => PublicKey::from_bytes(KeyType::Ed25519, &key.0)?.into(),
        KeyData::Ecdsa(key) => {
            PublicKey::from_bytes(key_type(key.curve()), key.as_sec1_bytes())?.into()
        }
        KeyData::Rsa(key) => rsa::public_from_numbers(number(key.n()), number(key.e()))?,
        other => return Err(unsupported(&other.algorithm().as_str().escape_debug().to_string())),
    })
}

fn private_key(key: &ssh_key::PrivateKey) -> Result<Key, Error> {
    let public = public_key(key.public_key().key_data())?;
    let (key_type, public) = (public.key_type(), Some(public.public_key().as_bytes()));
    match key.key_data() {
        KeypairData::Ed25519(pair) => {
            PrivateKey::from_bytes(key_type, pair.private.as_ref())?.matching(public)
        }
        KeypairData::Ecdsa(pair) => {
            PrivateKey::from_bytes(key_type, pair.private_key_bytes())?.matching(public)
        }
        KeypairData::Rsa(pair) => {
            let (open, secret) = (pair.public(), pair.private());
            let [n, e, d, p, q] =
                [open.n(), open.e(), secret.d(), secret.p(), secret.q()].map(number);
            rsa::private_from_numbers([n, e, d], Some([p, q]))
        }
        _ => Err(damaged(ssh_key::Error::FormatEncoding)),
    }
}

fn key_type(curve: EcdsaCurve) -> KeyType {
    match curve {
        EcdsaCurve::NistP256 => KeyType::P256,
        EcdsaCurve::NistP384 => KeyType::P384,
        EcdsaCurve::NistP521 => KeyType::P521,
    }
}

fn number(number: &Mpint) -> &[u8] {
    number.as_bytes()
}

fn damaged(_: ssh_key::Error) -> Error {
    invalid("the OpenSSH key is damaged, or of a kind that is not supported")
}
