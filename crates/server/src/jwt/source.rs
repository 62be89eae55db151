//! Where a role's keys come from, and the cache of those that are fetched.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use warpseal_wire::admin::JwtRules;

use super::fetch::Endpoint;
use super::key_set::KeySet;

/// A set is fetched again once it is this old, and so a key that has left it ceases to count.
const FRESH: Duration = Duration::from_secs(300);

/// While it cannot be fetched, it is used up to this age.
const STALE: Duration = Duration::from_secs(3600);

/// The least time between two attempts, however many logins name a key that is not known.
const PAUSE: Duration = Duration::from_secs(3);

pub(crate) struct KeySource(Source);

enum Source {
    Given(Arc<KeySet>),
    Fetched(Arc<Cache>),
}

struct Cache {
    endpoint: Endpoint,
    keys: Mutex<Option<(Arc<KeySet>, Instant)>>,
    /// When the last attempt ended. Whoever fetches holds this lock.
    attempt: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

impl KeySource {
    /// It fetches nothing yet.
    pub fn new(rules: &JwtRules) -> Result<Self, String> {
        match (&rules.keys, &rules.jwks_url, rules.jwks_ca.as_deref()) {
            (Some(keys), None, None) => match KeySet::parse(keys.as_bytes()) {
                Ok(keys) => Ok(Self(Source::Given(keys.into()))),
                Err(why) => Err(format!("the keys will not do: {why}")),
            },
            (None, Some(url), authorities) => {
                let (endpoint, (keys, attempt)) =
                    (Endpoint::new(url, authorities)?, Default::default());
                Ok(Self(Source::Fetched(Cache { endpoint, keys, attempt }.into())))
            }
            _ => Err("a JWT role needs either keys, or a JWKS URL and perhaps its CA".into()),
        }
    }

    /// The keys, unless they cannot be fetched.
    pub async fn keys(&self, role: &str) -> Option<Arc<KeySet>> {
        match &self.0 {
            Source::Given(keys) => Some(keys.clone()),
            Source::Fetched(cache) => match cache.younger_than(FRESH) {
                Some(keys) => Some(keys),
                None => self.newer_keys(role).await,
            },
        }
    }

    /// Fetches the keys, unless that was just tried. Returns nothing if they were given.
    pub async fn newer_keys(&self, role: &str) -> Option<Arc<KeySet>> {
        let Source::Fetched(cache) = &self.0 else { return None };
        let mut attempt = cache.attempt.clone().lock_owned().await;
        if attempt.is_none_or(|ended| ended.elapsed() >= PAUSE) {
            let (own, role) = (cache.clone(), role.to_owned());
            // A thread of its own, so that an issuer that hangs holds up no other role's logins.
            let fetching = crate::spawn("jwks", move || {
                match own.endpoint.clone().fetch() {
                    Ok(keys) => *own.keys.lock() = Some((keys.into(), Instant::now())),
                    Err(why) => tracing::warn!("cannot fetch the JWKS of the role {role}: {why}"),
                }
                *attempt = Some(Instant::now());
            });
            fetching.ok()?;
            drop(cache.attempt.lock().await);
        }
        cache.younger_than(STALE)
    }
}

impl Cache {
    fn younger_than(&self, age: Duration) -> Option<Arc<KeySet>> {
        self.keys
            .lock()
            .clone()
            .filter(|(_, fetched)| fetched.elapsed() < age)
            .map(|(keys, _)| keys)
    }
}
