//! `psi`: private set intersection, by files that two parties send each other.

mod set;

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use warpseal::psi::{Party, Reveal, Rule, Secret};
use warpseal::{Config, Engine};
use zeroize::Zeroizing;

use self::set::SetFile;
use crate::files::{self, Holds, Output};
use crate::runner::BackendChoice;
use crate::{Outcome, note};

/// The most bytes of a set, a message or a secret: enough for 200 million items.
const LARGEST_FILE: u64 = 16 << 30;

/// The start of a file, which shows whether it can be what is wanted.
const HEAD: u64 = 64 << 10;

/// How every message begins, as docs/psi.md has it.
const MESSAGE_START: &[u8] = b"warpseal psi\0";

#[derive(Args)]
pub struct Psi {
    #[command(subcommand)]
    step: Step,
}

#[derive(Subcommand)]
enum Step {
    /// Step 1, by the party that will learn the result: make a request, and a secret to keep
    Request(Request),
    /// Step 2, by the other party: answer the request
    Respond(Respond),
    /// Step 3, by the first party: print the common items, or their number, and delete the secret
    Finish(Finish),
}

#[derive(Args)]
struct Request {
    #[command(flatten)]
    set: SetFile,
    /// Both sides compare items byte for byte [default: without quotes and surrounding spaces, in
    /// Unicode's NFC, and e-mail addresses in lower case]
    #[arg(long)]
    exact: bool,
    /// A new file to keep to yourself until step 3
    #[arg(long, value_name = "FILE")]
    secret: PathBuf,
    /// The request, to send to the other party
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    backend: BackendChoice,
}

#[derive(Args)]
struct Respond {
    #[command(flatten)]
    set: SetFile,
    /// The request that you were sent
    #[arg(long, value_name = "FILE")]
    request: PathBuf,
    /// Let the other party learn only how many items are common
    #[arg(long)]
    size_only: bool,
    /// The response, to send back
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    backend: BackendChoice,
}

#[derive(Args)]
struct Finish {
    /// The secret of step 1
    #[arg(long, value_name = "FILE")]
    secret: PathBuf,
    /// The response that you were sent
    #[arg(long, value_name = "FILE")]
    response: PathBuf,
    /// Where the result goes [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    backend: BackendChoice,
}

impl Psi {
    pub fn run(self) -> Result<Outcome> {
        match self.step {
            Step::Request(step) => step.run(),
            Step::Respond(step) => step.run(),
            Step::Finish(step) => step.run(),
        }?;
        Ok(Outcome::Done)
    }
}

impl Request {
    fn run(self) -> Result<()> {
        let kept = self.secret.display();
        ensure!(!files::is_standard(&self.secret), "the secret must be a file");
        ensure!(
            fs::symlink_metadata(&self.secret).is_err(),
            "{kept} exists, and may belong to a run that is still open; name another file"
        );
        let output = Output::create(Some(&self.output), Holds::Public)?;
        let keeper = Output::create(Some(&self.secret), Holds::Key)?;
        let rule = if self.exact { Rule::Exact } else { Rule::Text };
        let set = self.set.items(read_set(&self.set.path)?, rule)?;
        let (request, secret) = party(&self.backend)?.request_with(&set, rule)?;
        keeper.put(&secret.danger_to_bytes()?)?;
        output.put(&request).inspect_err(|_| _ = fs::remove_file(&self.secret))?;
        note!(
            "{} distinct items. Send {} to the other party, and keep {kept} to yourself.",
            secret.size(),
            self.output.display()
        );
        Ok(())
    }
}

impl Respond {
    fn run(self) -> Result<()> {
        let mut output = Output::create(Some(&self.output), Holds::Public)?;
        let (text, request) = (read_set(&self.set.path)?, read_all(&self.request)?);
        let rule = Rule::of_request(&request)?;
        let set = self.set.items(text, rule)?;
        let (reveal, revealed) = match self.size_only {
            true => (Reveal::Size, "how many items"),
            false => (Reveal::Items, "which items"),
        };
        output.write(&party(&self.backend)?.respond(&set, &request, reveal)?)?;
        output.finish()?;
        note!(
            "Send {} back. It tells {revealed} you both have{}.",
            self.output.display(),
            if rule == Rule::Exact { ", compared byte for byte as the request asks" } else { "" }
        );
        Ok(())
    }
}

impl Finish {
    fn run(self) -> Result<()> {
        ensure!(!files::is_standard(&self.secret), "the secret must be a file");
        let output = Output::create(self.output.as_deref(), Holds::Secret)?;
        let mut secret = Secret::from_bytes(&Zeroizing::new(read_all(&self.secret)?))?;
        let response = read_all(&self.response)?;
        let common = party(&self.backend)?.finish(&mut secret, &response)?;
        let text = match common.items() {
            Some(items) => set::to_lines(items),
            None => format!("{}\n", common.size()).into(),
        };
        // The result outlasts a crash before the only way to it goes.
        output.put(&text)?;
        let is_file = self.secret.is_file();
        if is_file {
            let deleted = self.secret.canonicalize().and_then(fs::remove_file);
            deleted.with_context(|| format!("cannot delete the used {}", self.secret.display()))?;
        }
        note!(
            "{} of your {} items are among the other party's {}{}. {}",
            common.size(),
            secret.size(),
            common.responder_size(),
            if common.items().is_some() { "" } else { ", who chose not to tell which" },
            if is_file { "The secret is deleted." } else { "Delete the secret now." }
        );
        Ok(())
    }
}

fn party(choice: &BackendChoice) -> Result<Party> {
    Ok(Party::new(&Engine::new(Config::default().backend(choice.backend))?)?)
}

fn read_all(path: &Path) -> Result<Vec<u8>> {
    read_within_limit(path, |file| file, |head| head.starts_with(MESSAGE_START))
}

/// Reads no more than the head of a file that `looks_right` rejects, and leaves refusing it to the
/// caller.
fn read_within_limit<R: Read>(
    path: &Path,
    decode: impl FnOnce(File) -> R,
    looks_right: impl FnOnce(&[u8]) -> bool,
) -> Result<Vec<u8>> {
    let too_large = || format!("{} is larger than {} GiB", path.display(), LARGEST_FILE >> 30);
    let unreadable = || format!("cannot read {}", path.display());
    let file = files::open(path)?;
    let size = file.metadata()?.len();
    ensure!(size <= LARGEST_FILE, too_large());
    let mut reader = decode(file).take(LARGEST_FILE + 1);
    // Each has its room from the start, since growing would leave a copy of a secret behind.
    let (mut head, mut bytes) = (Zeroizing::new(Vec::with_capacity(HEAD as usize + 1)), Vec::new());
    reader.by_ref().take(HEAD).read_to_end(&mut head).with_context(unreadable)?;
    if !looks_right(&head) {
        return Ok(head.to_vec());
    }
    bytes.try_reserve_exact(size as usize + 1).with_context(unreadable)?;
    head.as_slice().chain(reader).read_to_end(&mut bytes).with_context(unreadable)?;
    ensure!(bytes.len() as u64 <= LARGEST_FILE, too_large());
    Ok(bytes)
}

/// The text of a set, as UTF-8 if the file is UTF-16.
fn read_set(path: &Path) -> Result<Vec<u8>> {
    let text = read_within_limit(path, warpseal_core::text::as_utf8, |head| !head.contains(&0))?;
    ensure!(
        !text.contains(&0),
        "{} has zero bytes, so it is not text, or is UTF-16 without a byte-order mark",
        path.display()
    );
    Ok(text)
}
