//! `audit`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use serde_json::{Map, Value};
use warpseal::{KeyType, PublicKey};
use warpseal_server::{
    AuditKey, AuditScope, Control, Loss, Question, RequestId, Verdict, public_audit_key,
    verify_audit,
};
use zeroize::Zeroizing;

use super::question::{Signed, sentence};
use crate::config::{ConfigChoice, Values};
use crate::files::{self, Holds, Output};
use crate::{Outcome, note, say};

#[derive(Args)]
pub struct Audit {
    #[command(subcommand)]
    act: Act,
    #[command(flatten)]
    config: ConfigChoice,
}

#[derive(Subcommand)]
enum Act {
    /// Check that no record was altered, removed, added or moved, and that the store was not rolled back
    Verify(Logs),
    /// Say who had something signed with a key that keeps evidence, and check the logs
    Who {
        #[command(flatten)]
        signed: Signed,
        #[command(flatten)]
        logs: Logs,
        /// Print the records as JSON, one a line
        #[arg(long)]
        json: bool,
    },
    /// Print the records of a request over HTTP, and check the logs
    Find {
        /// The request_id of its reply
        #[arg(value_name = "REQUEST_ID")]
        id: RequestId,
        #[command(flatten)]
        logs: Logs,
    },
    /// After a rollback of the store, apply the logged revocations, disablings, retirements and
    /// deletions again, and accept the loss of all else
    Replay {
        /// Logs, or folders of them, to read beside the configuration's
        #[arg(value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// The audit key of a lost store whose logs these are, after its backup was restored into this one
        #[arg(long, value_name = "FILE", requires = "paths")]
        key_file: Option<PathBuf>,
        /// Say what was undone and what would be applied, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// Go on although the logs lack some of what was taken away, which then stays in use
        #[arg(long)]
        partial: bool,
    },
    /// Print the audit key, for whoever checks logs without the store. It can also forge them
    Key {
        /// Print the public key instead, which checks the logs and cannot forge them
        #[arg(long)]
        public: bool,
        /// Where to write it, with mode 0600 [default: standard output]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

#[derive(Args)]
struct Logs {
    /// Logs in order, or folders of them [default: the configuration's]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The audit key or its public key, in place of --data. Without the store, a log that is absent or cut short goes unnoticed
    #[arg(long, value_name = "FILE", requires = "paths", conflicts_with_all = ["data", "config"])]
    key_file: Option<PathBuf>,
    /// Check only this node's log, and that of its commands with --data; may be repeated
    /// [default: every node that the store knows of]
    #[arg(long = "node", value_name = "NAME")]
    nodes: Vec<String>,
    /// Accept stretches of logs, whose other files are elsewhere
    #[arg(long)]
    partial: bool,
}

impl Audit {
    pub fn run(self) -> Result<Outcome> {
        let values = || {
            ensure!(
                self.config.is_given(),
                "this needs --data or --config, or to verify --key-file"
            );
            self.config.read()
        };
        let check = |Logs { paths, key_file, nodes, partial }, question| {
            let scope = &AuditScope { nodes, partial, question };
            match key_file {
                Some(file) => verify_by_file(&file, &paths, scope),
                None => verify(&values()?, paths, scope),
            }
        };
        let as_json = |record: &Map<String, Value>| Value::from(record.clone()).to_string();
        match self.act {
            Act::Verify(logs) => show(check(logs, None)?),
            Act::Who { signed, logs, json } => answer(
                check(logs, Some(signed.question()?))?,
                if json { as_json } else { sentence },
            ),
            Act::Find { id, logs } => answer(check(logs, Some(Question::request(id)))?, as_json),
            Act::Replay { paths, key_file, dry_run, partial } => {
                replay(&values()?, (paths, key_file), dry_run, partial)
            }
            Act::Key { public: true, output } => {
                let (values, output) =
                    (values()?, Output::create(output.as_deref(), Holds::Public)?);
                let key = public_audit_key(values.open_store()?.danger_audit_key());
                output.put(key.to_pem().as_bytes()).map(|()| Outcome::Done)
            }
            Act::Key { public: false, output } => {
                let (values, output) = (values()?, Output::create(output.as_deref(), Holds::Key)?);
                let control = values.local_control(values.open_store()?)?;
                output.put_line(&Zeroizing::new(hex::encode(control.danger_audit_key()?)))?;
                Ok(Outcome::Done)
            }
        }
    }
}

/// The file is read once, since it may be a pipe.
fn verify_by_file(file: &Path, paths: &[PathBuf], scope: &AuditScope) -> Result<Verdict> {
    let text = files::read_text(file)?;
    let public = PublicKey::parse(text.as_bytes()).ok().filter(|_| text.contains("PUBLIC KEY"));
    Ok(match public.filter(|key| key.key_type() == KeyType::Ed25519) {
        Some(key) => verify_audit(AuditKey::Public(&key), paths, &[], scope)?,
        None => verify_audit(AuditKey::Secret(&secret_key(file, &text)?), paths, &[], scope)?,
    })
}

fn read_key(file: &Path) -> Result<Zeroizing<Vec<u8>>> {
    secret_key(file, &files::read_text(file)?)
}

fn secret_key(file: &Path, text: &str) -> Result<Zeroizing<Vec<u8>>> {
    let key = hex::decode(text.trim()).ok();
    let key = key.filter(|key| key.len() == 32).map(Zeroizing::new);
    key.with_context(|| format!("{} holds no audit key, which is 64 hex digits", file.display()))
}

fn verify(values: &Values, paths: Vec<PathBuf>, scope: &AuditScope) -> Result<Verdict> {
    let store = values.open_store()?;
    let paths = if paths.is_empty() { own_logs(values)? } else { paths };
    let anchors = store.read(|it| it.anchors())?;
    let mut verdict =
        verify_audit(AuditKey::Secret(store.danger_audit_key()), &paths, &anchors, scope)?;

    let loss = Loss::find(&store, &values.audit_folder(), &paths)?;
    if !loss.is_none() {
        let cause = loss.cause.as_deref().unwrap_or("rows of the store were rolled back");
        verdict.faults.push(format!("{cause}; run `{}`", values.replay_command()));
        verdict.faults.extend(loss.due.changed.iter().map(|it| format!("undone: {it}")));
        verdict.faults.extend(loss.undone.iter().map(|it| format!("undone: {it}")));
    }
    Ok(verdict)
}

/// Prints what was found, and notes the faults. It is done if there is something, and no fault.
fn answer(verdict: Verdict, print: impl Fn(&Map<String, Value>) -> String) -> Result<Outcome> {
    verdict.answers.iter().try_for_each(|record| say!("{}", print(record)))?;
    verdict.unread.iter().for_each(|what| note!("{what}"));
    verdict.faults.iter().for_each(|fault| note!("FAULT {fault}"));
    if !verdict.faults.is_empty() {
        note!("the logs are not valid, so records may be missing");
    } else if verdict.answers.is_empty() {
        note!("these logs have no such record");
    }
    Ok(Outcome::of(verdict.faults.is_empty() && !verdict.answers.is_empty()))
}

fn show(verdict: Verdict) -> Result<Outcome> {
    verdict.unread.iter().for_each(|what| note!("{what}"));
    for (node, records) in &verdict.chains {
        say!("{node}: records {} to {}", records.start(), records.end())?;
    }
    verdict.faults.iter().try_for_each(|fault| say!("FAULT {fault}"))?;
    say!("{}", if verdict.faults.is_empty() { "valid" } else { "invalid" })?;
    Ok(Outcome::of(verdict.faults.is_empty()))
}

fn replay(
    values: &Values,
    (mut paths, key_file): (Vec<PathBuf>, Option<PathBuf>),
    dry_run: bool,
    partial: bool,
) -> Result<Outcome> {
    let store = values.open_store()?;
    let inherited = key_file.map(|file| (file, std::mem::take(&mut paths)));
    let mut loss =
        Loss::find(&store, &values.audit_folder(), &[own_logs(values)?, paths].concat())?;
    if let Some((file, paths)) = inherited {
        let (key, scope) = (read_key(&file)?, AuditScope { partial, ..AuditScope::default() });
        let faults = verify_audit(AuditKey::Secret(&key), &paths, &[], &scope)?.faults;
        ensure!(faults.is_empty(), "those logs are not valid under that key: {}", faults[0]);
        loss.inherit(&store, &key, &paths)?;
    }
    if loss.is_none() {
        say!("nothing was undone")?;
        return Ok(Outcome::Done);
    }
    loss.cause.iter().try_for_each(|cause| say!("{cause}"))?;
    loss.undone.iter().try_for_each(|act| say!("undone: {act}"))?;
    ensure!(
        loss.is_known_whole || partial,
        "the logs here lack some of what was taken away since the store's state; name the files \
         that were moved away, or run this on a node whose log goes back further, or say --partial"
    );
    let (applied, [apply, accept]) = match dry_run {
        true => (loss.due, ["would apply", "would accept"]),
        false => {
            (Control::replay(store, values.local_settings()?, &loss)?, ["applied", "accepted"])
        }
    };
    applied.changed.iter().try_for_each(|it| say!("{apply} again: {it}"))?;
    applied.left_out.iter().for_each(|it| note!("left out {it}"));
    say!("{accept} the loss of all else; `warpseal restore` can add what a later backup has")?;
    Ok(Outcome::of(applied.conflicts.is_empty()))
}

/// If the node's own folder is gone, its logs are missing: a fault, and not wrong usage.
fn own_logs(values: &Values) -> Result<Vec<PathBuf>> {
    let folder = values.audit_folder();
    Ok(Vec::from_iter(folder.try_exists().unwrap_or(true).then_some(folder)))
}
