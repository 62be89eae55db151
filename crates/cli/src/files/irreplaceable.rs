//! Recognises the files that no output may replace, by what they hold.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use warpseal::{Error, Key};
use warpseal_server::TOKEN_PREFIX;
use warpseal_store::MasterKey;
use zeroize::Zeroizing;

use crate::config::FILE_NAME;
use warpseal_core::text::as_utf8;

/// More than any key file has.
const HEAD: usize = 64 << 10;

const SQLITE: &[u8] = b"SQLite format 3\0";
const BACKUP: &[u8] = b"{\"warpseal_backup\":";
const EARLIER_KEY: &str = "{\"earlier_master_key\":";

/// How some files begin.
const STARTS: [(&[u8], &str); 4] = [
    (b"warpseal psi\0\x01\x03", "is a secret of psi"),
    (SQLITE, "is a store, or another database"),
    (BACKUP, "is a backup"),
    (b"{\"v\":1,\"node\":", "is an audit log"),
];

/// Why nothing may be written to `path`, in words that follow "which".
pub fn reason(path: &Path) -> Option<&'static str> {
    let name = path.as_os_str().to_string_lossy();
    let database = ["-wal", "-shm", "-journal"].iter().find_map(|end| name.strip_suffix(end));
    if database.is_some_and(|it| begins(Path::new(it), SQLITE)) {
        return Some("is part of a store, or of another database");
    }
    let facts = path.metadata().ok().filter(|facts| facts.is_file())?;
    let Ok(head) = head(path) else { return Some("cannot be read, and so may be a key") };
    if let Some((_, reason)) = STARTS.iter().find(|(start, _)| head.starts_with(start)) {
        return Some(reason);
    }
    if path.ends_with(FILE_NAME) {
        return Some("says where a store and its master key are");
    }
    let mut text = Zeroizing::new(Vec::with_capacity(2 * HEAD));
    let _ = as_utf8(&head[..]).read_to_end(&mut text);
    if is_private_key(&head)
        || memchr::memmem::find(&text, b" PRIVATE KEY").is_some_and(|at| is_label(&text[..at]))
    {
        return Some("is a private key");
    }
    let text = str::from_utf8(&text).ok()?;
    if text.contains("\"kty\"") && text.contains("\"d\"") {
        return Some("is a private key");
    } else if text.contains(EARLIER_KEY) || MasterKey::is_wrapped_line(text) {
        return Some("holds master keys");
    }
    // Notes may follow a key, and more of the same make a list of hashes.
    let is_key = |word: &str| word.len() == 64 && is_hex(word);
    let mut words = text.lines().filter_map(|line| line.split_whitespace().next());
    if words.next().is_some_and(is_key) && !words.any(is_key) {
        return Some("holds 64 hex digits, as a master key does; if it is none, remove it first");
    }
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let (line, None) = (lines.next()?, lines.next()) else { return None };
    let is_result = line.starts_with('{')
        || line.starts_with(TOKEN_PREFIX)
        || line.ends_with("error")
        || is_hex(line) && line.len() > 64;
    let is_private = facts.permissions().mode() & 0o007 == 0;
    (is_private && !is_result && line.chars().count() >= warpseal_store::SHORTEST_PASSPHRASE)
        .then_some("is one private line, as a passphrase is; if it is none, remove it first")
}

pub fn is_backup(path: &Path) -> bool {
    begins(path, BACKUP)
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|it| it.is_ascii_hexdigit())
}

fn begins(path: &Path, start: &[u8]) -> bool {
    path.is_file() && head(path).is_ok_and(|head| head.starts_with(start))
}

fn head(path: &Path) -> io::Result<Zeroizing<Vec<u8>>> {
    let mut head = Zeroizing::new(Vec::with_capacity(HEAD + 1));
    File::open(path)?.take(HEAD as u64).read_to_end(&mut head)?;
    Ok(head)
}

/// Whether the last line of `text` opens a block of PEM, as it does for any program's key.
fn is_label(text: &[u8]) -> bool {
    let line = text.rsplit(|byte| matches!(byte, b'\n' | b'\r')).next().unwrap_or_default();
    line.trim_ascii_start().starts_with(b"-----BEGIN")
}

/// PKCS#8, PKCS#1, SEC 1 and PKCS#12 all begin with a small version, whatever key they hold.
fn is_private_key(file: &[u8]) -> bool {
    let has_version = matches!(
        file,
        [0x30, ..=0x80, 2, 1, ..=3, ..]
            | [0x30, 0x81, _, 2, 1, ..=3, ..]
            | [0x30, 0x82, _, _, 2, 1, ..=3, ..]
    );
    has_version
        || match Key::parse_all(file) {
            Ok(all) => all.iter().any(|entry| entry.key.private_key().is_some()),
            Err(why) => matches!(why, Error::PassphraseNeeded),
        }
}
