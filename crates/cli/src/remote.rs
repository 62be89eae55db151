//! A command's connections to a server, and the versions of its key there.

use std::convert::Infallible;
use std::sync::OnceLock;

use warpseal::{Batch, PublicKey};
use warpseal_client::{Code, Config, Error, KeyInfo, KeyName, Pool, Reply};

/// A server keeps no more versions of a key than this.
const MOST_VERSIONS: u32 = 1024;

pub struct Remote {
    pool: Pool,
    key: Option<StoredKey>,
    /// The command's key, if it has no public half to look up.
    secret: Option<KeyName>,
}

struct StoredKey {
    name: KeyName,
    /// Of the version that was named, or else of the one that was the latest at the start.
    info: KeyInfo,
    is_pinned: bool,
    /// The public halves of that version and those before it, newest first, once they are needed.
    public_keys: Vec<OnceLock<Result<PublicKey, Unusable>>>,
}

/// Why a version's public half could not be had.
#[derive(Clone)]
enum Unusable {
    /// The key has no such version, or has retired it.
    Refused(String),
    Unreachable(String),
}

impl Remote {
    /// Connects, and looks up the command's key if it has one.
    pub fn open(config: Config, key: Option<KeyName>) -> Result<Self, Error> {
        let pool = Pool::connect(config)?;
        let look_up = |name: KeyName| {
            let info = pool.key(name.clone())?;
            let public_keys = vec![OnceLock::new(); info.version.min(MOST_VERSIONS) as usize];
            Ok::<_, Error>(StoredKey { is_pinned: name.version() > 0, name, info, public_keys })
        };
        let key = key.map(look_up).transpose()?;
        Ok(Self { pool, key, secret: None })
    }

    /// For a symmetric scheme. Unless a version is named, each batch takes the latest, since a key
    /// that encrypts may be rotated for wear on the way.
    pub fn with_secret(self, name: KeyName) -> Self {
        Self { secret: Some(name), ..self }
    }

    pub fn secret(&self) -> Option<&KeyName> {
        self.secret.as_ref()
    }

    pub fn key(&self) -> Option<&KeyInfo> {
        self.key.as_ref().map(|key| &key.info)
    }

    /// The version that the command named.
    pub fn pinned_version(&self) -> Option<u32> {
        let name = self.key.as_ref().map(|key| &key.name).or(self.secret());
        name.map(KeyName::version).filter(|version| *version > 0)
    }

    /// Without a version, the server tries all of them to verify or decrypt, and to
    /// decapsulate it refuses a key that was rotated. Other operations keep to one, even if the key is rotated meanwhile.
    pub fn run<K>(&self, batch: Batch<K>, version: Option<u32>) -> Result<Reply, Error> {
        let (request, keys) = batch.into_parts();
        let tries_all = request.operation.tries_versions()
            || request.operation == warpseal::Operation::Decapsulate;
        let name = self.key.as_ref().map(|key| {
            let usual = if tries_all && !key.is_pinned { 0 } else { key.info.version };
            key.name.clone().with_version(version.unwrap_or(usual))
        });
        let secret =
            self.secret().map(|it| it.clone().with_version(version.unwrap_or(it.version())));
        let name = name.or(secret);
        let Ok(keys) = keys.try_map(|_| Ok::<_, Infallible>(name.clone().unwrap_or("".into())));
        self.pool.run(&Batch::from_parts(request, keys))
    }

    /// The public half of a version of the key.
    fn public_key(&self, version: u32) -> Result<PublicKey, Unusable> {
        let key = self.key.as_ref().ok_or_else(|| Unusable::Refused("no key was named".into()))?;
        let look_up = || {
            let info = self.pool.key(key.name.clone().with_version(version));
            info.map(|info| info.public_key).map_err(|error| match error {
                Error::Refused(it) if matches!(it.code, Code::UnknownKey | Code::Forbidden) => {
                    Unusable::Refused(it.message)
                }
                other => Unusable::Unreachable(other.to_string()),
            })
        };
        let age = key.info.version.checked_sub(version);
        let cached = age.and_then(|age| key.public_keys.get(age as usize));
        cached.map_or_else(look_up, |cached| cached.get_or_init(look_up).clone())
    }

    /// Each version that may be used, newest first, or the one that was named.
    pub fn public_keys(&self, named: Option<u32>) -> Result<Vec<(u32, PublicKey)>, String> {
        let newest = self.key().map_or(0, |key| key.version);
        let named = named.or(self.pinned_version());
        let mut keys = Vec::new();
        for version in named.map_or(1..=newest, |version| version..=version).rev() {
            match self.public_key(version) {
                Ok(key) => keys.push((version, key)),
                Err(Unusable::Refused(_)) if !keys.is_empty() => break,
                Err(Unusable::Refused(why) | Unusable::Unreachable(why)) => return Err(why),
            }
        }
        Ok(keys)
    }
}
