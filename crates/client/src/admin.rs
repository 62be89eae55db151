//! The calls that manage keys, tenants, tokens and backups.

use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::time::Duration;

use bytes::Bytes;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::de::{DeserializeOwned, IgnoredAny};
use warpseal_wire::admin::{Act, Answer, BackupPart, Quoted, RestoredPart};

use crate::{
    Alias, Client, Der, Error, ExportedKey, Holder, IssuedToken, Key, KeyDescription, KeyName,
    KeyUpdate, NewKey, NewRole, NewToken, NewVersion, Page, Paging, RestoreOptions, Restored, Role,
    Secret, SecretId, SecretIdLimits, Tenant, TenantUpdate, Token, TokenUpdate,
};

/// No line of a backup is longer.
const LONGEST_PART: u64 = 64 << 20;

/// The administrative calls of a [`Client`]. Keys are those of the token's tenant;
/// tenants, tokens and backups need an operator's token.
///
/// ```no_run
/// # use warpseal_client::*;
/// # fn example(client: &mut Client) -> Result<(), Box<dyn std::error::Error>> {
/// client.admin().create_key(NewKey::generate("payments", KeyType::P256))?;
/// let issued = client.admin().create_token(NewToken::new("default", ["sign:payments".parse()?]))?;
/// # Ok(()) }
/// ```
pub struct Admin<'a>(Route<'a>);

enum Route<'a> {
    Server(&'a mut Client),
    Other(&'a mut dyn FnMut(Act) -> Result<Bytes, Error>),
}

impl Client {
    /// The calls that manage keys, tenants, tokens and backups.
    pub fn admin(&mut self) -> Admin<'_> {
        Admin::of(self)
    }
}

impl<'a> Admin<'a> {
    pub(crate) fn of(client: &'a mut Client) -> Self {
        Self(Route::Server(client))
    }

    /// Without a server: `send` gives the body of the frame that answers an act.
    #[doc(hidden)]
    pub fn through(send: &'a mut dyn FnMut(Act) -> Result<Bytes, Error>) -> Self {
        Self(Route::Other(send))
    }

    /// Generates or imports a key. A name that is taken is refused.
    pub fn create_key(&mut self, key: NewKey) -> Result<KeyDescription, Error> {
        self.ask(Act::CreateKey(key))
    }

    /// A key's settings and all its versions.
    pub fn describe_key(&mut self, name: &str) -> Result<KeyDescription, Error> {
        self.ask(Act::ShowKey { name: name.into() })
    }

    /// The names of the keys that the token may read.
    pub fn list_keys(&mut self, paging: Paging) -> Result<Page<String>, Error> {
        self.ask(Act::ListKeys(paging))
    }

    /// Adds a version, which becomes the latest: `to`, or else a generated one.
    pub fn rotate_key(&mut self, name: &str, to: Option<&Key>) -> Result<KeyDescription, Error> {
        self.add_version(NewVersion::new(name, to.map(Secret::from)))
    }

    /// As [`rotate_key`](Self::rotate_key), also for a symmetric key to import, or with the
    /// version's number or HMAC key. Material that the key already has is refused.
    pub fn add_version(&mut self, version: NewVersion) -> Result<KeyDescription, Error> {
        self.ask(Act::RotateKey(version))
    }

    /// Changes a key's settings. Its purpose and exportability are not among them.
    pub fn update_key(&mut self, update: KeyUpdate) -> Result<KeyDescription, Error> {
        self.ask(Act::UpdateKey(update))
    }

    /// Attaches to a key's version the certificates of a PEM file, its own first, or one in DER.
    /// Nothing else of the file is sent.
    pub fn certify_key(
        &mut self,
        key: impl Into<KeyName>,
        file: &[u8],
    ) -> Result<KeyDescription, Error> {
        let chain =
            CertificateDer::pem_slice_iter(file).map(|der| der.map(|der| Der(der.to_vec())));
        let certificates = match chain.collect::<Result<Vec<_>, _>>() {
            Ok(chain) if !chain.is_empty() => chain,
            _ if file.starts_with(&[0x30]) && matches!(Key::parse(file), Ok(Key::Public(_))) => {
                vec![Der(file.into())]
            }
            _ => {
                return Err(Error::Usage("the file holds no certificate, or a damaged one".into()));
            }
        };
        self.set_certificates(key, certificates)
    }

    /// Replaces the certificates of a key's version. An empty list takes them off.
    pub fn set_certificates(
        &mut self,
        key: impl Into<KeyName>,
        certificates: Vec<Der>,
    ) -> Result<KeyDescription, Error> {
        let key = key.into();
        self.ask(Act::CertifyKey { name: key.name().into(), version: key.version(), certificates })
    }

    /// Destroys the versions below this one, which the key's `min_version` must have retired.
    pub fn trim_key(&mut self, name: &str, below: u32) -> Result<KeyDescription, Error> {
        self.ask(Act::TrimKey { name: name.into(), below })
    }

    /// Destroys a key that has been made deletable.
    pub fn delete_key(&mut self, name: &str) -> Result<(), Error> {
        self.ask(Act::DeleteKey { name: name.into() }).map(|IgnoredAny| ())
    }

    /// Disables a key now, and has it destroyed after `wait`, which is from a second to a year.
    pub fn schedule_deletion(
        &mut self,
        name: &str,
        wait: Duration,
    ) -> Result<KeyDescription, Error> {
        self.ask(Act::ScheduleDeletion { name: name.into(), wait: wait.as_secs() })
    }

    /// Keeps a key whose deletion is scheduled. It stays disabled.
    pub fn cancel_deletion(&mut self, name: &str) -> Result<KeyDescription, Error> {
        self.ask(Act::CancelDeletion { name: name.into() })
    }

    /// Gives a key an alias, for AWS KMS's API. A name that is taken is refused.
    pub fn create_alias(&mut self, name: &str, key: &str) -> Result<Alias, Error> {
        self.ask(Act::CreateAlias { name: name.into(), key: key.into() })
    }

    /// Moves an alias to another key of the same purpose.
    pub fn update_alias(&mut self, name: &str, key: &str) -> Result<Alias, Error> {
        self.ask(Act::UpdateAlias { name: name.into(), key: key.into() })
    }

    /// Removes an alias, and returns what it was. Its key stays.
    pub fn delete_alias(&mut self, name: &str) -> Result<Alias, Error> {
        self.ask(Act::DeleteAlias { name: name.into() })
    }

    /// The aliases of one key, or of all that the token may read.
    pub fn list_aliases(&mut self, key: Option<&str>, page: Paging) -> Result<Page<Alias>, Error> {
        self.ask(Act::ListAliases { key: key.map(String::from), page })
    }

    /// The secrets of a key that was created exportable.
    pub fn export_key(&mut self, key: impl Into<KeyName>) -> Result<ExportedKey, Error> {
        let key = key.into();
        self.ask(Act::ExportKey { name: key.name().into(), version: key.version() })
    }

    /// Adds a tenant, with a quota in units a second or with none.
    pub fn create_tenant(&mut self, name: &str, quota: Option<u64>) -> Result<Tenant, Error> {
        self.ask(Act::CreateTenant { name: name.into(), quota })
    }

    /// The tenants.
    pub fn list_tenants(&mut self, paging: Paging) -> Result<Page<Tenant>, Error> {
        self.ask(Act::ListTenants(paging))
    }

    /// Changes a tenant's quota, or disables or enables it.
    pub fn update_tenant(&mut self, update: TenantUpdate) -> Result<Tenant, Error> {
        self.ask(Act::UpdateTenant(update))
    }

    /// Removes a tenant that has no keys, and revokes its tokens.
    pub fn delete_tenant(&mut self, name: &str) -> Result<(), Error> {
        self.ask(Act::DeleteTenant { name: name.into() }).map(|IgnoredAny| ())
    }

    /// Issues a token, or has a name in client certificates stand for one.
    pub fn create_token(&mut self, token: NewToken) -> Result<IssuedToken, Error> {
        self.ask(Act::CreateToken(token))
    }

    /// The token with this id, or else the caller's own, which needs no operator.
    pub fn describe_token(&mut self, id: Option<&str>) -> Result<Token, Error> {
        self.ask(Act::ShowToken { id: id.map(String::from) })
    }

    /// The tokens of all tenants.
    pub fn list_tokens(&mut self, paging: Paging) -> Result<Page<Token>, Error> {
        self.ask(Act::ListTokens(paging))
    }

    /// Revokes a token for good. Any token may revoke itself.
    pub fn revoke_token(&mut self, id: &str) -> Result<Token, Error> {
        self.ask(Act::RevokeToken { id: id.into() })
    }

    /// Changes a token's grants or lifetime. Its secret stays, and so do its connections.
    pub fn update_token(&mut self, update: TokenUpdate) -> Result<Token, Error> {
        self.ask(Act::UpdateToken(update))
    }

    /// Adds a role, or replaces all of it but its id, tenant and kind of method. Its tokens take the
    /// new grants at once.
    pub fn set_role(&mut self, role: NewRole) -> Result<Role, Error> {
        self.ask(Act::SetRole(role.into()))
    }

    /// The role of this name.
    pub fn describe_role(&mut self, name: &str) -> Result<Role, Error> {
        self.ask(Act::ShowRole { name: name.into() })
    }

    /// The roles of all tenants.
    pub fn list_roles(&mut self, paging: Paging) -> Result<Page<Role>, Error> {
        self.ask(Act::ListRoles(paging))
    }

    /// Removes a role for good, with its secret ids and its tokens.
    pub fn delete_role(&mut self, name: &str) -> Result<(), Error> {
        self.ask(Act::DeleteRole { name: name.into() }).map(|IgnoredAny| ())
    }

    /// Issues a secret id of an AppRole. `limits` can only be narrower than the role's.
    pub fn create_secret_id(
        &mut self,
        role: &str,
        limits: SecretIdLimits,
    ) -> Result<SecretId, Error> {
        self.ask(Act::CreateSecretId { role: role.into(), limits })
    }

    /// A role's secret ids, without their secrets.
    pub fn list_secret_ids(&mut self, role: &str, page: Paging) -> Result<Page<SecretId>, Error> {
        self.ask(Act::ListSecretIds { role: role.into(), page })
    }

    /// Revokes a secret id, and the tokens that it has logged in.
    pub fn revoke_secret_id(&mut self, role: &str, accessor: &str) -> Result<(), Error> {
        let (role, accessor) = (role.into(), accessor.into());
        self.ask(Act::RevokeSecretId { role, accessor }).map(|IgnoredAny| ())
    }

    /// The names of any tenant's keys, for a reviewer or an operator.
    pub fn review_keys(&mut self, tenant: &str, page: Paging) -> Result<Page<String>, Error> {
        self.ask(Act::ReviewKeys { tenant: tenant.into(), page })
    }

    /// The roles and then the valid tokens that may use a key. A page may be short, or even empty,
    /// and still have a next.
    pub fn review_key(
        &mut self,
        tenant: &str,
        name: &str,
        page: Paging,
    ) -> Result<Page<Holder>, Error> {
        self.ask(Act::ReviewKey { tenant: tenant.into(), name: name.into(), page })
    }

    /// Writes a backup of all tenants, tokens and keys, which only the store's master key opens.
    pub fn backup(&mut self, to: impl Write) -> Result<(), Error> {
        self.backup_from(None, to)
    }

    #[doc(hidden)]
    pub fn backup_from(
        &mut self,
        mut after: Option<String>,
        mut to: impl Write,
    ) -> Result<(), Error> {
        let unwritable = |why| Error::Backup(format!("cannot write the backup: {why}"));
        loop {
            let BackupPart { part, next } = self.ask(Act::Backup { after })?;
            to.write_all((part + "\n").as_bytes()).map_err(unwritable)?;
            match next {
                Some(next) => after = Some(next),
                None => return to.flush().map_err(unwritable),
            }
        }
    }

    /// Checks all of a backup, and then merges it into the store. It adds what the store lacks, unless
    /// that was deleted, trimmed or revoked, and applies the backup's own deletions, trims and
    /// revocations. So backups can be restored in any order, and again. `master_key` is the backup's
    /// key, in hex, or its passphrase, unless that is also the store's.
    pub fn restore(
        &mut self,
        from: impl BufRead + Seek,
        master_key: Option<&Secret>,
    ) -> Result<Restored, Error> {
        self.restore_with(from, master_key, RestoreOptions::default())
    }

    /// As [`restore`](Self::restore), but as a dry run, of only some keys, or reviving some.
    pub fn restore_with(
        &mut self,
        mut from: impl BufRead + Seek,
        master_key: Option<&Secret>,
        mut options: RestoreOptions,
    ) -> Result<Restored, Error> {
        options.check().map_err(|why| Error::Usage(why.message))?;
        let (_, found) = self.restore_parts(&mut from, master_key, &options, true)?;
        for name in options.only.iter_mut().chain(&mut options.revive) {
            *name = full_name(name, &found)?;
        }
        from.rewind().map_err(unreadable)?;
        Ok(self.restore_parts(&mut from, master_key, &options, false)?.0)
    }

    /// Also returns the backup's keys that `options` name.
    fn restore_parts(
        &mut self,
        from: &mut impl BufRead,
        master_key: Option<&Secret>,
        options: &RestoreOptions,
        check_only: bool,
    ) -> Result<(Restored, Vec<String>), Error> {
        let from = &mut BufReader::new(warpseal_core::text::as_utf8(from));
        let (mut all, mut found) = (Restored::default(), Vec::new());
        let (mut first, mut carry, mut due, mut is_over) = (None, None, 0, false);
        for line in 1_u64.. {
            let mut part = String::new();
            if from.take(LONGEST_PART).read_line(&mut part).map_err(unreadable)? == 0 {
                break;
            }
            if part.len() as u64 == LONGEST_PART {
                let most = LONGEST_PART >> 20;
                return Err(Error::Backup(format!("line {line} of the backup is over {most} MiB")));
            }
            let part = part.trim().to_owned();
            if part.is_empty() {
                continue;
            }
            let (master_key, options) = (master_key.cloned(), options.clone());
            let reply: RestoredPart =
                self.ask(Act::Restore { part, master_key, check_only, options, carry })?;
            if reply.index != due || *first.get_or_insert(reply.backup.clone()) != reply.backup {
                return Err(Error::Backup(format!("line {line} of the backup is out of place")));
            }
            all.append(reply.restored);
            found.extend(reply.found);
            (carry, due, is_over) = (reply.carry, due + 1, reply.last);
        }
        if is_over {
            Ok((all, found))
        } else {
            Err(Error::Backup("the backup is cut short".into()))
        }
    }

    fn ask<T: DeserializeOwned>(&mut self, act: Act) -> Result<T, Error> {
        let body = match &mut self.0 {
            Route::Server(client) => client.administer(&act),
            Route::Other(send) => send(act),
        };
        Answer::decode(body?).map_err(Error::unreadable)
    }
}

/// The one key among `found` that a name stands for, as `TENANT/NAME`.
fn full_name(name: &str, found: &[String]) -> Result<String, Error> {
    let is_meant = |key: &&str| *key == name || key.split_once('/').is_some_and(|it| it.1 == name);
    match found.iter().map(String::as_str).filter(is_meant).collect::<Vec<_>>()[..] {
        [key] => Ok(key.into()),
        [] => Err(Error::Usage(format!(
            "the backup has no key {}",
            Quoted(name.rsplit('/').next().unwrap_or(name))
        ))),
        ref keys => Err(Error::Usage(format!(
            "the backup has several keys {name:?}; name one of {}",
            keys.join(", ")
        ))),
    }
}

fn unreadable(why: std::io::Error) -> Error {
    Error::Backup(format!("cannot read the backup: {why}"))
}

impl std::fmt::Debug for Admin<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Admin").finish_non_exhaustive()
    }
}
