//! Keys and tokens from files, or made up for development, as a store that lives in memory.

use std::collections::{BTreeMap, HashMap};

use warpseal::{Key, Operation, Scheme};
use warpseal_store::{
    KeyRecord, Location, MasterKey, MasterSource, Store, StoredVersion, TenantRecord, TokenRecord,
};
use warpseal_wire::admin::{Purpose, check_name};

use crate::clock::Now;
use crate::control::token_record;
use crate::{Control, ControlSettings, Error, FIRST_TENANT};

const LONGEST_TOKEN: usize = 1024;

/// Keys by name.
#[derive(Default)]
pub struct Keyring {
    by_name: BTreeMap<String, (Key, Purpose)>,
    /// So that no key gains a second purpose under another name.
    purposes: HashMap<Vec<u8>, Purpose>,
}

impl Keyring {
    /// Adds a key. A public one can only verify or encrypt.
    pub fn add(&mut self, name: &str, key: Key, purpose: Purpose) -> Result<(), Error> {
        check_name("key", name)
            .map_err(|rule| Error(format!("a key's name will not do: {rule}")))?;
        if self.by_name.contains_key(name) {
            return Err(Error(format!("two keys are named {name:?}")));
        }
        let key_type = key.key_type();
        if !purpose.suits(key_type) {
            return Err(Error(format!(
                "{name:?} is a {key_type} key, and no scheme lets it {purpose}"
            )));
        }
        // A SEC 1 point counts by its x, since its negative agrees on the same secrets.
        let identity = match key.public_key().as_bytes() {
            [4, both @ ..] if both.len().is_multiple_of(2) => &both[..both.len() / 2],
            other => other,
        };
        if *self.purposes.entry(identity.into()).or_insert(purpose) != purpose {
            return Err(Error(format!(
                "{name:?} is already held for another purpose, and a key has one"
            )));
        }
        self.by_name.insert(name.into(), (key, purpose));
        Ok(())
    }

    /// The usual schemes of its keys.
    pub fn schemes(&self) -> impl Iterator<Item = Scheme> {
        self.by_name.values().flat_map(|(key, purpose)| {
            purpose
                .operations()
                .iter()
                .filter_map(|operation| key.key_type().scheme_for(*operation))
        })
    }

    /// Each token may use every key, and has a fair share of the engine to itself. If they are
    /// `operators`, they may do everything else too.
    pub fn into_control(self, tokens: &[&str], operators: bool) -> Result<Control, Error> {
        if tokens.is_empty() {
            return Err(Error("a server needs at least one token".into()));
        }
        if tokens.iter().any(|token| !(1..=LONGEST_TOKEN).contains(&token.len())) {
            return Err(Error(format!("a token has 1 to {LONGEST_TOKEN} bytes")));
        }
        let rights = if operators { "all" } else { "use" };
        let allow = vec![rights.parse().expect("both are grants")];
        let (mut keys, created) = (Vec::new(), Now::read().seconds());
        for (name, (key, purpose)) in &self.by_name {
            let policy = KeyRecord::new(key, *purpose)?;
            let version = StoredVersion::new(&policy, key, created, true);
            keys.push((name.clone(), policy, version));
        }
        let source = MasterSource::Given(MasterKey::generate()?);
        let (store, ()) = Store::create(Location::Memory, source, |it| {
            it.put_tenant(FIRST_TENANT, &TenantRecord::default())?;
            for (id, record) in tokens.iter().map(|token| token_record(token.as_bytes(), false)) {
                let record = TokenRecord { allow: allow.clone(), operator: operators, ..record };
                it.put_token(FIRST_TENANT, &id, &record)?;
            }
            it.add_keys(FIRST_TENANT, &keys)
        })?;
        let settings = ControlSettings { share_per_token: true, ..ControlSettings::default() };
        let control = Control::start(store, settings)?;
        let (state, tenant) = (&control.state, control.state.directory.tenant(FIRST_TENANT));
        for name in self.by_name.keys() {
            let from = (&state.store, FIRST_TENANT);
            tenant.keys.load(from, &name.as_str().into(), Operation::PublicKey)?;
        }
        Ok(control)
    }
}
