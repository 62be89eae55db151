//! Reading a key file: its passphrase, which of its keys is meant, and what a bare key is.

use std::io::IsTerminal;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, ValueEnum};
use warpseal::jws::Verifier;
use warpseal::{Error, Key, KeyEntry, KeyType, Operation, PublicKey, Scheme};
use warpseal_core::{BareKey, Half};
use zeroize::Zeroizing;

use crate::files;

/// A message lists this many of a file's keys.
const MOST_LISTED: usize = 10;

#[derive(Args)]
pub struct Passphrase {
    /// A file whose first line opens an encrypted key [default: $WARPSEAL_PASSPHRASE, or a prompt]
    #[arg(long, value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
}

#[derive(Args)]
pub struct KeyChoice {
    #[command(flatten)]
    passphrase: Passphrase,
    /// Which key of a file that holds several: its kid, alias, comment or subject, or its number
    #[arg(long, value_name = "ID")]
    key_id: Option<String>,
    /// The type of a key that is bare hex or Base64 [default: that of --scheme]
    #[arg(long = "key-type", id = "bare_type", value_name = "KEYTYPE")]
    key_type: Option<KeyType>,
    /// Which half a bare key is, where both have its length [default: the one that the operation takes]
    #[arg(long, value_enum, ignore_case = true, value_name = "HALF")]
    key_half: Option<KeyHalf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum KeyHalf {
    Private,
    Public,
}

/// A file that has been opened, before the command has said what it needs of it.
pub struct KeyFile {
    path: String,
    content: Content,
    key_type: Option<KeyType>,
    half: Option<Half>,
}

enum Content {
    /// Each with its number in the file.
    Keys(Vec<(usize, KeyEntry)>),
    Bare(BareKey),
}

/// A key that a command uses.
pub struct Chosen {
    pub key: Key,
    /// How `--key-id` would name it.
    pub id: String,
    /// Whether bare bytes that could be either half were taken for a public key.
    pub is_assumed_public: bool,
}

impl From<Key> for Chosen {
    fn from(key: Key) -> Self {
        Self { key, id: String::new(), is_assumed_public: false }
    }
}

impl Passphrase {
    /// The one key of a file, for a command that has no flags to choose by.
    pub fn read_key(&self, path: &Path) -> Result<Key> {
        let mut entries = self.parse(path, &files::read_small(path)?)?;
        ensure!(entries.len() == 1, "{} holds {} keys, not one", path.display(), entries.len());
        entries[0].check_unrivalled().with_context(|| path.display().to_string())?;
        Ok(entries.remove(0).key)
    }

    /// Asks for the passphrase only if the file needs one.
    fn parse(&self, path: &Path, file: &[u8]) -> Result<Vec<KeyEntry>> {
        let entries = match Key::parse_all(file) {
            Err(Error::PassphraseNeeded) => Key::parse_all_with_passphrase(file, &self.get(path)?),
            parsed => parsed,
        };
        entries.with_context(|| path.display().to_string())
    }

    fn get(&self, key: &Path) -> Result<Zeroizing<Vec<u8>>> {
        let key = key.display();
        Ok(Zeroizing::new(match (&self.passphrase_file, std::env::var_os("WARPSEAL_PASSPHRASE")) {
            (Some(file), _) => files::read_text(file)?.lines().next().unwrap_or_default().into(),
            (None, Some(passphrase)) => passphrase.into_vec(),
            (None, None) if std::io::stdin().is_terminal() => {
                rpassword::prompt_password(format!("Passphrase for {key}: "))?.into()
            }
            (None, None) => {
                bail!(
                    "{key} is encrypted: give its passphrase by --passphrase-file or WARPSEAL_PASSPHRASE"
                )
            }
        }))
    }
}

impl KeyChoice {
    /// The type that was named for a bare key.
    pub fn key_type(&self) -> Option<KeyType> {
        self.key_type
    }

    /// Whether any flag is given that means nothing without a key file.
    pub fn is_meant(&self) -> bool {
        self.key_id.is_some() || self.key_type.is_some() || self.key_half.is_some()
    }

    /// The one key that is meant, whatever it is for.
    pub fn read_key(&self, path: &Path, scheme: Option<Scheme>) -> Result<Key> {
        Ok(self.open(path)?.choose(None, scheme, |_| Ok(()))?.remove(0).key)
    }

    pub fn open(&self, path: &Path) -> Result<KeyFile> {
        let file = files::read_small(path)?;
        let content = match BareKey::find(&file) {
            Some(bare) => {
                ensure!(self.key_id.is_none(), "{} is a bare key, and has no id", path.display());
                Content::Bare(bare)
            }
            None => {
                let all = self.with_id((1..).zip(self.passphrase.parse(path, &file)?).collect());
                Content::Keys(all.with_context(|| path.display().to_string())?)
            }
        };
        let half = self.key_half.map(|half| match half {
            KeyHalf::Private => Half::Private,
            KeyHalf::Public => Half::Public,
        });
        Ok(KeyFile { path: path.display().to_string(), content, key_type: self.key_type, half })
    }

    /// A number counts only if no key has it as its id.
    fn with_id(&self, mut all: Vec<(usize, KeyEntry)>) -> Result<Vec<(usize, KeyEntry)>> {
        let (known, first) = (list(&all), &all[0].1);
        let Some(id) = &self.key_id else {
            let advise = |why| anyhow!("{why}; to use another, name it with --key-id: {known}");
            return first.check_unrivalled().map(|()| all).map_err(advise);
        };
        let has_id = |entry: &KeyEntry| entry.id.as_ref() == Some(id);
        let unread = first.unread.iter().find(|key| key.id.as_ref() == Some(id));
        match (all.iter().any(|(_, entry)| has_id(entry)), unread) {
            (true, _) => all.retain(|(_, entry)| has_id(entry)),
            (false, Some(key)) => bail!("the key with this --key-id cannot be read: {}", key.why),
            (false, None) => all.retain(|(number, _)| id.parse() == Ok(*number)),
        }
        ensure!(!all.is_empty(), "no key that can be read has this --key-id; there are {known}");
        Ok(all)
    }
}

impl KeyFile {
    /// The key for an operation, or to verify every key of a set. Of several keys, only those count
    /// that `check` accepts.
    pub fn choose(
        &self,
        operation: Option<Operation>,
        scheme: Option<Scheme>,
        check: impl Fn(&PublicKey) -> Result<()>,
    ) -> Result<Vec<Chosen>> {
        let chosen = match &self.content {
            Content::Bare(bare) => self.read_bare(bare, operation, scheme).map(|key| vec![key]),
            Content::Keys(all) => self.among(all, operation, check),
        };
        chosen.with_context(|| self.path.clone())
    }

    /// The keys that tokens may be under.
    pub fn verifier(&self) -> Result<Verifier> {
        let entries = match &self.content {
            Content::Bare(_) => {
                vec![self.choose(Some(Operation::Verify), None, |_| Ok(()))?.remove(0).key.into()]
            }
            Content::Keys(all) => {
                let fit = all.iter().filter(|(_, entry)| self.check_flags(&entry.key).is_ok());
                fit.map(|(_, entry)| entry.clone()).collect()
            }
        };
        Verifier::new(entries).with_context(|| self.path.clone())
    }

    fn among(
        &self,
        all: &[(usize, KeyEntry)],
        operation: Option<Operation>,
        check: impl Fn(&PublicKey) -> Result<()>,
    ) -> Result<Vec<Chosen>> {
        let is_choice = all.len() > 1;
        let needs_secret =
            operation.is_some_and(|it| it.uses_private_keys() && it != Operation::PublicKey);
        let check = |key: &Key| {
            self.check_flags(key)?;
            ensure!(!is_choice || !needs_secret || key.private_key().is_some(), "it is public");
            if is_choice { check(key.public_key()) } else { Ok(()) }
        };
        let fit: Vec<_> = all.iter().filter(|(_, it)| check(&it.key).is_ok()).cloned().collect();
        if fit.is_empty() {
            let first = check(&all[0].1.key);
            match is_choice {
                true => first
                    .with_context(|| format!("none of its {} keys fits; the first", all.len()))?,
                false => first?,
            }
        }
        let is_set = operation == Some(Operation::Verify) && fit.iter().all(|it| it.1.is_in_set);
        ensure!(
            fit.len() == 1 || is_set,
            "{} of its keys could be meant; choose one with --key-id: {}",
            fit.len(),
            list(&fit)
        );
        let chosen = |(number, entry): (usize, KeyEntry)| Chosen {
            id: entry.id.map_or(number.to_string(), |id| format!("{id:?}")),
            ..entry.key.into()
        };
        Ok(fit.into_iter().map(chosen).collect())
    }

    fn read_bare(
        &self,
        bare: &BareKey,
        operation: Option<Operation>,
        scheme: Option<Scheme>,
    ) -> Result<Chosen> {
        let Some(key_type) = self.key_type.or(scheme.map(Scheme::key_type)) else {
            let flags = if operation.is_some() { "--scheme or --key-type" } else { "--key-type" };
            bail!(
                "no key found in PEM, DER or the like; if it is a bare key, name its type with {flags}"
            );
        };
        let is_x_only = scheme.is_some_and(|it| it.row().has_x_only_keys);
        let is_open = self.half.is_none() && bare.is_ambiguous(key_type, is_x_only);
        let half = match operation {
            _ if !is_open => self.half,
            Some(operation) if operation.uses_private_keys() => Some(Half::Private),
            Some(_) => Some(Half::Public),
            None => bail!(
                "a bare {key_type} key of this length could be either half; say which with \
                 --key-half private or --key-half public"
            ),
        };
        let is_assumed_public = is_open && half == Some(Half::Public);
        let key = match bare.read(key_type, half) {
            Err(why) if is_assumed_public => {
                bail!("{why}; if it is private, add --key-half private")
            }
            key => key?,
        };
        self.check_flags(&key)?;
        Ok(Chosen { is_assumed_public, ..key.into() })
    }

    fn check_flags(&self, key: &Key) -> Result<()> {
        let own = key.key_type();
        ensure!(
            self.key_type.is_none_or(|it| it.covers(own)),
            "it is a {own} key, unlike --key-type"
        );
        let (half, name) = match key {
            Key::Private(_) => (Half::Private, "private"),
            Key::Public(_) => (Half::Public, "public"),
        };
        ensure!(self.half.is_none_or(|it| it == half), "it is a {name} key, unlike --key-half");
        Ok(())
    }
}

fn list(entries: &[(usize, KeyEntry)]) -> String {
    let describe = |(number, KeyEntry { key, id, .. }): &(usize, KeyEntry)| {
        let id = id.iter().map(|id| format!(", {:?}", id.chars().take(80).collect::<String>()));
        format!("{number} ({}{})", key.key_type(), id.collect::<String>())
    };
    let more = (entries.len() > MOST_LISTED).then(|| "and more".into());
    entries.iter().take(MOST_LISTED).map(describe).chain(more).collect::<Vec<_>>().join(", ")
}
