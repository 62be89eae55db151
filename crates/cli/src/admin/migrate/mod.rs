//! `migrate`.

mod choice;
mod confirm;
mod source;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::{Deserialize, Serialize};
use warpseal_client::{Client, Code, KeyDescription, KeyName, KeyUpdate, NewKey, NewVersion};

use self::choice::VaultChoice;
use self::source::{Source, Version, purpose};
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
            true => vault.read::<List>("keys?list=true")?.keys,
            false => self.names.clone(),
        };
        let (all, mut failed) = (names.len(), 0);
        for name in names {
            let mut report = Report { name, ..Report::default() };
            if let Err(why) = self.copy((&vault, client), &mut report) {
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

    /// Nothing is added to a key until its versions on both sides have been confirmed.
    fn copy(&self, (vault, client): (&Vault, &mut Client), report: &mut Report) -> Result<()> {
        let source = &Source::read(vault, &report.name)?;
        for version in &source.versions {
            confirm::with_vault(vault, source, version).with_context(|| of(version))?;
        }
        let held = match client.admin().describe_key(&source.name) {
            Err(error) if error.code() == Some(Code::UnknownKey) => None,
            held => Some(held?),
        };
        match &held {
            Some(held) => report.kept = check_held(client, source, held)?,
            None => self.check_retired(source, report)?,
        }
        if source.policy.auto_rotate_period > 0 {
            report.notes.push("its auto_rotate_period is not offered; call rotate".into());
        }
        let latest = held.as_ref().map_or(0, |held| held.latest_version);
        for version in source.versions.iter().filter(|version| version.number > latest) {
            if !self.dry_run {
                let is_first = held.is_none() && report.copied.is_empty();
                self.add(client, (source, version), is_first).with_context(|| of(version))?;
                confirm::with_server(client, source, version).with_context(|| of(version))?;
            }
            report.copied.push(version.number);
        }
        if self.dry_run { Ok(()) } else { settle(client, source, !report.copied.is_empty()) }
    }

    /// Lowering `min_decryption_version` brings such versions back in Vault. It could not here.
    fn check_retired(&self, source: &Source, report: &mut Report) -> Result<()> {
        let (oldest, first) =
            (source.policy.min_available_version.max(1), source.versions[0].number);
        if oldest < first {
            let retired = versions(&[oldest, first - 1]);
            ensure!(
                self.without_retired,
                "Vault does not export its retired {retired}; set its min_decryption_version to \
                 {oldest} for the move, or give --without-retired"
            );
            report.notes.push(format!("without its retired {retired}"));
        }
        Ok(())
    }

    fn add(&self, client: &mut Client, new: (&Source, &Version), is_first: bool) -> Result<()> {
        let (Source { name, key_type, derivation, .. }, version) = new;
        let (key_file, hmac_key) = (Some((&version.key).into()), Some((&version.hmac_key).into()));
        if is_first {
            let mut key = NewKey::generate(name, *key_type);
            (key.key_file, key.hmac_key, key.version) = (key_file, hmac_key, Some(version.number));
            (key.purpose, key.derivation) = (Some(purpose(*key_type)), *derivation);
            key.exportable = self.exportable;
            client.admin().create_key(key)?;
        } else {
            let mut next = NewVersion::new(name, key_file);
            (next.hmac_key, next.version) = (hmac_key, Some(version.number));
            client.admin().add_version(next)?;
        }
        Ok(())
    }
}

/// Confirms that the server's key is an earlier copy of Vault's, and returns the common versions.
fn check_held(client: &mut Client, source: &Source, held: &KeyDescription) -> Result<Vec<u32>> {
    ensure!(
        (held.key_type, held.derivation, held.private)
            == (source.key_type, source.derivation, true),
        "the server has another kind of key of that name"
    );
    let is_common = |it: &&Version| (held.min_version..=held.latest_version).contains(&it.number);
    let mut common = Vec::new();
    for version in source.versions.iter().filter(is_common) {
        confirm::with_server(client, source, version).with_context(|| of(version))?;
        common.push(version.number);
    }
    ensure!(
        !common.is_empty(),
        "the server has a key of that name, and no version in use on both sides shows that it is \
         the same"
    );
    Ok(common)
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
    let raised = |theirs: u32, own: u32| (theirs > own).then_some(theirs);
    update.min_version = raised(policy.min_decryption_version, held.min_version);
    update.min_signing_version = raised(policy.min_encryption_version, held.min_signing_version);
    update.deletable = (was_extended && policy.deletion_allowed && !held.deletable).then_some(true);
    if update.min_version.or(update.min_signing_version).is_some() || update.deletable.is_some() {
        admin.update_key(update)?;
    }
    Ok(())
}

fn of(version: &Version) -> String {
    format!("version {}", version.number)
}

/// Consecutive numbers, in words.
fn versions(numbers: &[u32]) -> String {
    match numbers {
        [first, .., last] if first != last => format!("versions {first} to {last}"),
        [one, ..] => format!("version {one}"),
        [] => "nothing".into(),
    }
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
