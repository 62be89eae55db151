//! `migrate`.

mod checks;
mod choice;
mod confirm;
mod source;
mod wrapping;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::{Deserialize, Serialize};
use warpseal::Derivation;
use warpseal_client::{Client, Code, KeyDescription, KeyName, KeyUpdate, NewKey, NewVersion};

use self::choice::VaultChoice;
use self::source::{Export, Source, Version, of, purpose, versions};
use self::wrapping::WrappingKey;
use crate::runner::ServerChoice;
use crate::vault::Vault;
use crate::{Outcome, note, say};

#[derive(Args)]
pub struct Migrate {
    /// The keys to copy [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Read and confirm the keys, and say what would be copied
    #[arg(long)]
    dry_run: bool,
    /// Have the copies be exportable. This cannot be added later
    #[arg(long)]
    exportable: bool,
    /// Copy a key although Vault withholds its retired versions, which can never be added later
    #[arg(long)]
    without_retired: bool,
    /// Have Vault send the keys in the clear, and add nothing to it [default: give it a public key
    /// for this run, and have it wrap them for that]
    #[arg(long)]
    plaintext_export: bool,
    /// Leave out the HMAC key that each version has, which Vault sends only in the clear. Old HMACs
    /// will then never verify, unless their key has the type hmac
    #[arg(long)]
    without_hmac_keys: bool,
    /// State that no convergent key has encrypted with associated_data, or will. Their ciphertexts
    /// then stay Vault's [default: give each a new version, and have only that encrypt]
    #[arg(long)]
    never_used_associated_data: bool,
    /// Print JSON, one object a line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    vault: VaultChoice,
    #[command(flatten)]
    server: ServerChoice,
}

/// What became of one key.
#[derive(Default, Serialize)]
struct Report {
    name: String,
    /// The versions that were added, or in a dry run would be.
    copied: Vec<u32>,
    /// The versions that the server had.
    kept: Vec<u32>,
    notes: Vec<String>,
    error: Option<String>,
}

impl Migrate {
    pub fn run(self) -> Result<Outcome> {
        #[derive(Deserialize)]
        struct List {
            keys: Vec<String>,
        }
        let (vault, client) = (self.vault.connect()?, &mut super::connect(&self.server)?);
        let names = match self.names.is_empty() {
            true => {
                let all = vault.read::<List>("keys?list=true")?.keys.into_iter();
                all.filter(|name| !name.starts_with(wrapping::PREFIX)).collect()
            }
            false => self.names.clone(),
        };
        let wrapping_key = (!self.plaintext_export).then(|| WrappingKey::install(&vault));
        let (wrapping_key, with_hmac_keys) = (wrapping_key.transpose()?, !self.without_hmac_keys);
        let export = Export { wrapping_key: wrapping_key.as_ref(), with_hmac_keys };
        let (all, mut failed) = (names.len(), 0);
        for name in names {
            let mut report = Report { name, ..Report::default() };
            if let Err(why) = self.copy((&vault, &export), client, &mut report) {
                report.error = Some(crate::redact::without_secrets(&format!("{why:#}")));
                failed += 1;
            }
            match self.json {
                true => say!("{}", serde_json::to_string(&report)?)?,
                false => say!("{}", report.text(self.dry_run))?,
            }
        }
        if failed > 0 {
            note!("{failed} of {all} keys still need Vault");
        }
        Ok(Outcome::of(failed == 0))
    }

    /// Nothing is added to a key until all that could stop the copy has been checked. If it stops
    /// even so, a new key only verifies and decrypts until another run has finished it.
    fn copy(
        &self,
        (vault, export): (&Vault, &Export<'_>),
        client: &mut Client,
        report: &mut Report,
    ) -> Result<()> {
        let source = &Source::read(vault, &report.name, export)?;
        checks::rights(client, source)?;
        let held = match client.admin().describe_key(&source.name) {
            Err(error) if error.code() == Some(Code::UnknownKey) => None,
            held => Some(held?),
        };
        let latest = held.as_ref().and_then(|held| held.version_numbers().next_back()).unwrap_or(0);
        let missing = Vec::from_iter(source.versions.iter().filter(|it| it.number > latest));
        let is_unfinished = held.as_ref().is_none_or(|it| it.min_signing_version > latest);
        let needs_own = source.derivation == Derivation::Convergent
            && !self.never_used_associated_data
            && (is_unfinished || !missing.is_empty());
        checks::count(held.as_ref(), missing.len() + usize::from(needs_own))?;
        for version in &source.versions {
            confirm::with_vault(vault, source, version).with_context(|| of(version))?;
        }
        if let Some(held) = &held {
            report.kept = checks::common_versions(client, source, held)?;
            checks::settings(held, self.exportable)?;
            if held.options.scheme.is_some() || held.options.hash.is_some() {
                let note = "the server's key has its own default scheme or hash, so old signatures \
                            may verify only if Vault's are named";
                report.notes.push(note.into());
            }
        }
        self.check_retired(source, held.as_ref(), report)?;
        if source.versions[0].hmac_key.is_none() {
            report.notes.push("without its HMAC keys".into());
        }

        for version in missing {
            let is_first = held.is_none() && report.copied.is_empty();
            let held_back = is_unfinished || version.number < source.policy.min_encryption_version;
            if !self.dry_run {
                let added = self.add(client, (source, version), (is_first, held_back));
                added.with_context(|| of(version))?;
            }
            report.copied.push(version.number);
            if !self.dry_run {
                confirm::with_server(client, source, version).with_context(|| of(version))?;
            }
        }
        if !self.dry_run {
            let own_minimum = held.filter(|_| !is_unfinished).map(|it| it.min_signing_version);
            let was_extended = is_unfinished || !report.copied.is_empty();
            settle(client, source, was_extended)?;
            release(client, source, (own_minimum.unwrap_or(0), needs_own))?;
        }
        if needs_own {
            report.notes.push(format!(
                "only a new version {} encrypts, so rewrap the ciphertexts that you search by; or \
                 see --never-used-associated-data",
                latest.max(source.policy.latest_version).saturating_add(1)
            ));
        }
        Ok(())
    }

    /// Lowering `min_decryption_version` brings such versions back in Vault. It could not here.
    fn check_retired(
        &self,
        source: &Source,
        held: Option<&KeyDescription>,
        report: &mut Report,
    ) -> Result<()> {
        let oldest = source.policy.min_available_version.max(1);
        let first = held.and_then(|held| held.version_numbers().next());
        let first = first.unwrap_or(source.versions[0].number);
        if oldest < first {
            let retired = versions(&[oldest, first - 1]);
            let remedy = if held.is_some() { "delete the copy and " } else { "" };
            ensure!(
                self.without_retired,
                "Vault does not export its retired {retired}; {remedy}set its \
                 min_decryption_version to {oldest} for the move, or give --without-retired"
            );
            report.notes.push(format!("without its retired {retired}"));
        }
        Ok(())
    }

    fn add(
        &self,
        client: &mut Client,
        (Source { name, key_type, derivation, .. }, version): (&Source, &Version),
        (is_first, held_back): (bool, bool),
    ) -> Result<()> {
        let key_file = Some((&version.key).into());
        let hmac_key = version.hmac_key.as_ref().map(Into::into);
        if is_first {
            let mut key = NewKey::generate(name, *key_type);
            (key.key_file, key.hmac_key, key.version) = (key_file, hmac_key, Some(version.number));
            (key.purpose, key.derivation) = (Some(purpose(*key_type)), *derivation);
            (key.exportable, key.held_back) = (self.exportable, held_back);
            client.admin().create_key(key)?;
        } else {
            let mut next = NewVersion::new(name, key_file);
            (next.hmac_key, next.version) = (hmac_key, Some(version.number));
            next.held_back = held_back;
            client.admin().add_version(next)?;
        }
        Ok(())
    }
}

/// Carries over the settings and certificates. It never lifts a restriction of the server's, apart
/// from the guard against deletion on a key that it has just added to.
fn settle(client: &mut Client, source: &Source, was_extended: bool) -> Result<()> {
    let (mut admin, policy) = (client.admin(), &source.policy);
    let held = admin.describe_key(&source.name)?;
    for version in source.versions.iter().filter(|version| !version.certificates.is_empty()) {
        let own = held.versions.iter().find(|own| own.version == version.number);
        if own.is_some_and(|own| own.certificates.is_empty()) {
            let name = KeyName::new(&source.name).with_version(version.number);
            admin.certify_key(name, version.certificates.as_bytes())?;
        }
    }
    let mut update = KeyUpdate::new(&source.name);
    update.min_version = Some(policy.min_decryption_version).filter(|it| *it > held.min_version);
    update.deletable = (was_extended && policy.deletion_allowed && !held.deletable).then_some(true);
    let period = Some(policy.auto_rotate_period).filter(|it| was_extended && *it > 0);
    update.upkeep.auto_rotate_period = period.filter(|_| held.upkeep.auto_rotate_period == 0);
    if update.min_version.is_some() || update.deletable.is_some() || period.is_some() {
        admin.update_key(update)?;
    }
    Ok(())
}

/// Lets a whole key sign and encrypt: with a new version alone, or else with the versions that both
/// Vault and the server's earlier minimum allow.
fn release(
    client: &mut Client,
    source: &Source,
    (own_minimum, needs_own): (u32, bool),
) -> Result<()> {
    let mut admin = client.admin();
    if needs_own {
        admin.rotate_key(&source.name, None)?;
        return Ok(());
    }
    let due = own_minimum.max(source.policy.min_encryption_version);
    if admin.describe_key(&source.name)?.min_signing_version != due {
        let mut update = KeyUpdate::new(&source.name);
        update.min_signing_version = Some(due);
        admin.update_key(update)?;
    }
    Ok(())
}

impl Report {
    fn text(&self, is_dry: bool) -> String {
        let Self { name, copied, kept, notes, error } = self;
        let verb = if is_dry { "would copy" } else { "copied" };
        let parts = [
            (!kept.is_empty()).then(|| format!("has {} already", versions(kept))),
            (!copied.is_empty()).then(|| format!("{verb} {}", versions(copied))),
            error.as_ref().map(|why| format!("FAILED: {why}")),
        ];
        let parts = Vec::from_iter(parts.into_iter().flatten().chain(notes.iter().cloned()));
        format!("{}: {}", name.escape_debug(), parts.join("; "))
    }
}
