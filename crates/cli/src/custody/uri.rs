//! `pkcs11:` and `transit:` sources, in the syntax of RFC 7512. No error quotes a value, since a
//! secret may have been typed there.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use warpseal_core::text::read_small;
use zeroize::Zeroizing;

const PKCS11_QUERY: &[&str] = &["module-path", "pin-source", "wrapped-key"];
const TRANSIT_QUERY: &[&str] = &["token-source", "wrapped-key", "ca-file", "namespace"];

const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'&').add(b' ');

pub type Attributes = BTreeMap<String, Vec<u8>>;

pub struct Uri {
    pub scheme: &'static str,
    /// What is between the scheme and the query, as it was written.
    pub head: String,
    query: Attributes,
}

/// Where a PIN or a token is. It is read at each use, so that it can be renewed.
pub struct SecretSource {
    attribute: &'static str,
    value: Vec<u8>,
}

impl Uri {
    /// Nothing for another kind of source.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        let (scheme, known, rest) = match text.trim().split_once(':') {
            Some(("pkcs11", rest)) => ("pkcs11", PKCS11_QUERY, rest),
            Some(("transit", rest)) => ("transit", TRANSIT_QUERY, rest),
            _ => return Ok(None),
        };
        ensure!(
            !rest.contains("pin-value="),
            "pin-value would show the PIN to others; give pin-source=PATH or pin-source=env:NAME"
        );
        let (head, query) = rest.split_once('?').unwrap_or((rest, ""));
        let query = attributes(query, '&', known);
        let query = query.with_context(|| format!("in a {scheme}: source, after the ?"))?;
        Ok(Some(Self { scheme, head: head.into(), query }))
    }

    pub fn text(&self) -> String {
        let pairs = self.query.iter();
        let pairs = pairs.map(|(name, value)| format!("{name}={}", percent_encode(value, ESCAPED)));
        format!("{}:{}?{}", self.scheme, self.head, Vec::from_iter(pairs).join("&"))
    }

    pub fn move_paths(&mut self, to: impl Fn(&Path) -> PathBuf) {
        for (name, value) in &mut self.query {
            if name != "namespace" && !value.starts_with(b"env:") {
                *value = to(as_path(value)).into_os_string().into_encoded_bytes();
            }
        }
    }

    pub fn get(&self, name: &str) -> Option<String> {
        self.query.get(name).map(|value| String::from_utf8_lossy(value).into())
    }

    pub fn path(&self, name: &str) -> Result<PathBuf> {
        Ok(as_path(self.required(name)?).into())
    }

    pub fn secret(&self, attribute: &'static str) -> Result<SecretSource> {
        Ok(SecretSource { attribute, value: self.required(attribute)?.into() })
    }

    fn required(&self, name: &str) -> Result<&[u8]> {
        let value = self.query.get(name).map(Vec::as_slice);
        value.with_context(|| format!("a {}: source needs {name}=PATH after its ?", self.scheme))
    }
}

impl SecretSource {
    pub fn path(&self) -> Option<&Path> {
        (!self.value.starts_with(b"env:")).then(|| as_path(&self.value))
    }

    /// Its first line, without spaces at its ends.
    pub fn read(&self) -> Result<Zeroizing<String>> {
        let attribute = self.attribute;
        let text = match self.value.strip_prefix(b"env:") {
            Some(name) => std::env::var(OsStr::from_bytes(name))
                .map(Zeroizing::new)
                .map_err(|_| anyhow!("the variable that {attribute} names is not set"))?,
            None => read_file(as_path(&self.value))
                .with_context(|| format!("cannot read the file that {attribute} names"))?,
        };
        let line = text.split(['\r', '\n']).next().unwrap_or_default().trim();
        ensure!(!line.is_empty(), "the first line of what {attribute} names is empty");
        Ok(Zeroizing::new(line.into()))
    }
}

/// A pipe is refused, since opening one can wait for ever, and it gives its text only once.
pub fn read_file(path: &Path) -> Result<Zeroizing<String>> {
    let facts = path.metadata()?;
    ensure!(facts.is_file(), "it is not a regular file");
    Ok(read_small(std::fs::File::open(path)?, facts.len())?)
}

/// `NAME=VALUE` pairs, decoded.
pub fn attributes(text: &str, separator: char, known: &[&str]) -> Result<Attributes> {
    let mut all = Attributes::new();
    for pair in text.split(separator).map(str::trim).filter(|pair| !pair.is_empty()) {
        let Some((name, value)) = pair.split_once('=').filter(|(name, _)| known.contains(name))
        else {
            bail!("only {} may stand, as NAME=VALUE with {separator} between", known.join(", "));
        };
        ensure!(!value.is_empty(), "{name} is empty");
        let earlier = all.insert(name.into(), percent_decode_str(value).collect());
        ensure!(earlier.is_none(), "{name} is given twice");
    }
    Ok(all)
}

/// RFC 7512 has `file:` before the path of a PIN.
fn as_path(value: &[u8]) -> &Path {
    let path = value.strip_prefix(b"file://").or(value.strip_prefix(b"file:")).unwrap_or(value);
    OsStr::from_bytes(path).as_ref()
}
