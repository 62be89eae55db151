//! `init`.

use std::fs::File;
use std::io::IsTerminal;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::json;
use warpseal_server::{FIRST_TENANT, issue_first_token};
use warpseal_store::{MasterKey, Store, TenantRecord, random_hex, user_folder};
use warpseal_wire::{Code, Refusal};

use super::master_key::{create, refuse_fleeting};
use crate::config::{FILE_NAME, Values, answered, is_within, make_folder};
use crate::files::{self, Holds, Output};
use crate::serve::USUAL_ADDRESS;
use crate::{Outcome, custody, note};

const USUAL_STORE: &str = "sqlite:store.db";

#[derive(Args)]
pub struct Init {
    /// The folder for the configuration, the SQLite file and the audit log
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// A PostgreSQL URL to keep the store at. To keep a password out of sight, set WARPSEAL_STORE_URL
    #[arg(long, value_name = "URL", default_value = USUAL_STORE)]
    store: String,
    /// file:PATH, which is made if it is not there, env:NAME, passphrase-file:PATH, passphrase-env:NAME,
    /// prompt, command:LINE, transit:URL or pkcs11:URI [default: a new file in ~/.config/warpseal]
    #[arg(long, value_name = "SOURCE")]
    master_key: Option<String>,
    /// Print the token and its description as one JSON object
    #[arg(long)]
    json: bool,
    /// Where to write the token, with mode 0600 [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Issue no token. That is the default where standard output is a pod's log or the journal
    #[arg(long, conflicts_with_all = ["output", "json"])]
    no_token: bool,
    /// If the store exists, check that the master key opens it, and have DIR name it
    #[arg(long)]
    if_absent: bool,
}

impl Init {
    pub fn run(self) -> Result<Outcome> {
        let (folder, file) = (&self.folder, self.folder.join(FILE_NAME));
        ensure!(
            !folder.to_string_lossy().contains("://"),
            "DIR is a folder; a URL goes after --store"
        );
        if file.exists() {
            return self.join_configured(&file);
        }
        let bare = self.values("")?.1;
        let is_random_name =
            self.master_key.is_none() && bare.settings.store.master_key.get().is_none();
        let master_key = self.master_key(&bare)?;
        let (text, values) = self.values(&master_key)?;
        let (location, source) = (values.location()?, values.master_source()?);

        // Runs that would each make a key of their own take turns.
        let usual_key = source.path().filter(|_| is_random_name && self.if_absent);
        let turn = usual_key.map(|key| lock(&key.with_file_name("init.lock"))).transpose()?;
        if turn.is_some() && file.exists() {
            return self.join_configured(&file);
        }

        make_folder(folder)?;
        refuse_fleeting(&source)?;
        // Several nodes may do all this at once. Whichever makes a file first, the others use it.
        let unless_made = |path: &Path, made: Result<()>| {
            made.or_else(|why| if self.if_absent && path.exists() { Ok(()) } else { Err(why) })
        };
        let configure = || unless_made(&file, files::create_secret(&file, text.as_bytes()));
        let may_join = || anyhow::Ok(self.if_absent && Store::exists(values.location()?)?);
        let join = || joined(&values).and_then(|outcome| configure().map(|()| outcome));
        if may_join()? {
            return join();
        }
        let output = Output::create(self.output.as_deref(), Holds::Secret)?;
        let new_key = source.generated_path().filter(|path| !path.exists());
        if let Some(path) = new_key {
            unless_made(path, create(path, &source.stored_form(&MasterKey::generate()?)?))?;
            if let Err(why) = values.check_lasts(path) {
                note!("warning: {why}. Copy the master key now.");
            }
        }
        if let Some(path) = source.generated_path().filter(|_| self.if_absent) {
            // The node that made it may not have got so far.
            files::sync_name(path).with_context(|| format!("cannot write {}", path.display()))?;
        }
        let master = answered(source.clone(), "New master passphrase", true)?;
        let has_token = !self.no_token && (self.output.is_some() || !is_output_logged());
        let created = Store::create(location, master, |transaction| {
            if has_token {
                return issue_first_token(transaction).map(Some);
            }
            transaction.put_tenant(FIRST_TENANT, &TenantRecord::new(None)?)?;
            Ok(None)
        });
        if created.is_err() && may_join()? {
            return join();
        }
        let (store, issued) = created.inspect_err(|refusal: &Refusal| {
            // A key whose name was given may already seal the store of another `init`.
            if let Some(path) = new_key.filter(|_| is_random_name)
                && refusal.code != Code::InDoubt
            {
                let _ = std::fs::remove_file(path);
            }
        })?;
        configure()?;
        let id = issued.as_ref().map(|issued| &issued.description.id);
        let details = json!({"for_token": id, "outcome": "done"});
        values.local_control(store)?.record("init", details)?;

        if let Some(issued) = issued {
            match &issued.token {
                Some(token) if !self.json => output.put_line(token.expose())?,
                _ => output.put_line(&serde_json::to_string(&issued)?)?,
            }
            note!("That is the first token, an operator's, and it is given out only now.");
        } else {
            let issue = "warpseal token create --operator --allow all --data";
            note!(
                "No token was issued. For one, where no log takes it: {issue} {}",
                folder.display()
            );
        }
        let location = source.path().map_or(source.to_string(), |path| path.display().to_string());
        note!("The master key comes from {location}.");
        note!("It needs a backup, apart from the store's: without it, no key and no backup opens.");
        note!("Next: warpseal serve --data {}", folder.display());
        Ok(Outcome::Done)
    }

    fn join_configured(&self, file: &Path) -> Result<Outcome> {
        ensure!(
            self.if_absent,
            "{} is there already; a store is never overwritten",
            file.display()
        );
        let values = Values::read(Some(file), &self.folder)?;
        self.refuse_contradiction(&values)?;
        joined(&values)
    }

    /// Fails if a flag says something else than the configuration that is there.
    fn refuse_contradiction(&self, found: &Values) -> Result<()> {
        let named = self.master_key.as_ref().map(|_| self.master_key(found)).transpose()?;
        let asked = self.values(named.as_deref().unwrap_or_default())?.1;
        let (asked, found) = (&asked.settings.store, &found.settings.store);
        ensure!(
            (self.store == USUAL_STORE || asked.url.get() == found.url.get())
                && (named.is_none() || asked.master_key.get() == found.master_key.get()),
            "{} is there already, and differs from --store or --master-key",
            self.folder.join(FILE_NAME).display()
        );
        Ok(())
    }

    /// The value of `store.master_key`. For the default, this makes the folder of the key.
    fn master_key(&self, values: &Values) -> Result<String> {
        if let Some(text) = &self.master_key {
            return custody::setting(text, &std::env::current_dir()?, &self.folder);
        }
        if let Some(text) = values.settings.store.master_key.get() {
            return Ok(text);
        }
        values.location()?;
        let path = self.usual_key_file(values).context(
            "say where to keep the master key, as by --master-key file:PATH on a volume of its own",
        )?;
        Ok(format!("file:{path}"))
    }

    /// Its name is random, since a store can move, and another be made in its place.
    fn usual_key_file(&self, values: &Values) -> Result<String> {
        let folder = user_folder().context("this user has no configuration folder")?;
        ensure!(
            !is_within(&folder, &self.folder),
            "{} is in the store's folder, so one copy would hold both",
            folder.display()
        );
        values.check_lasts(&folder)?;
        make_folder(&folder)?;
        let path = folder.join(format!("master-{}.key", random_hex::<8>()?));
        Ok(path.to_str().context("the path of the configuration folder is not UTF-8")?.into())
    }

    /// The configuration's text, and its values under the environment.
    fn values(&self, master_key: &str) -> Result<(String, Values)> {
        let text = self.configuration(master_key);
        let values = Values::of_text(&text, &self.folder.join(FILE_NAME), &self.folder)?;
        Ok((text, values))
    }

    fn configuration(&self, master_key: &str) -> String {
        // A JSON string is a TOML one.
        let (url, master_key) = (json!(self.store), json!(master_key));
        format!(
            r#"# docs/operations.md lists every setting. WARPSEAL_SECTION_NAME overrides one.
# Relative paths start at this folder.

[server]
listen = ["{USUAL_ADDRESS}"]

[store]
url = {url}
master_key = {master_key}

[tls]
# certificate = "tls.crt"
# key = "tls.key"

[monitor]
# listen = "127.0.0.1:7421"
"#
        )
    }
}

fn joined(values: &Values) -> Result<Outcome> {
    values.open_store()?;
    note!("The store exists, and the master key opens it.");
    Ok(Outcome::Done)
}

/// The lock lasts until the file is dropped.
fn lock(path: &Path) -> Result<File> {
    let locked = File::create(path).and_then(|file| file.lock().map(|()| file));
    locked.with_context(|| format!("cannot lock {}", path.display()))
}

/// Whether standard output is systemd's journal, or a pod's log, which is that of its first process.
fn is_output_logged() -> bool {
    let stream = |path| std::fs::metadata(path).map(|it| format!("{}:{}", it.dev(), it.ino())).ok();
    let in_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").and_then(|_| stream("/proc/1/fd/1"));
    let (logs, own) = ([in_pod, std::env::var("JOURNAL_STREAM").ok()], stream("/proc/self/fd/1"));
    own.is_some() && logs.contains(&own) && !std::io::stdout().is_terminal()
}
