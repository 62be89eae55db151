//! `batch`: a row out for each row in, in order.

mod buffer;
mod chunks;
mod claims;
mod compute;
mod encoding;
mod fields;
mod formula;
mod group;
mod header;
mod in_memory;
mod input;
mod interrupt;
mod item;
mod json;
mod keys;
mod layout;
mod output;
mod pipeline;
mod progress;
pub(crate) mod record;
mod row;
mod rsa;
mod source;
mod table;

use std::path::PathBuf;
use std::sync::{Arc, PoisonError, RwLock};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use warpseal::{CiphertextFormat, Ed25519Rule, Hash, Operation, Scheme, SignatureFormat};
use warpseal_core::Algorithm;

use self::chunks::Chunks;
use self::encoding::Encoding;
use self::fields::Mapping;
pub use self::in_memory::InMemory;
use self::pipeline::SharedRunner;
use self::progress::Progress;
use self::source::Source;
use crate::Outcome;
use crate::files::{self, Holds, Output};
use crate::padding::Padding;
use crate::runner::{Runner, Target};
use crate::signatures::{check_context_flags, check_rule_flag};

#[derive(Args)]
pub struct Batch {
    #[command(flatten)]
    task: Task,
    /// CSV or JSON Lines, or - for standard input
    #[arg(default_value = "-")]
    input: PathBuf,
    /// Where to write the rows [default: standard output]
    #[arg(short, long)]
    output: Option<PathBuf>,
    /// One key for all rows, in place of their own: a key file, or with --server a key's name
    #[arg(long, value_name = "KEYFILE")]
    key: Option<PathBuf>,
    #[command(flatten)]
    target: Target,
}

/// What is done to every row.
#[derive(Args, Clone)]
struct Task {
    /// sign, verify, recover, agree, encrypt, decrypt or pubkey
    operation: Operation,
    /// The scheme, such as ecdsa-p256
    #[arg(long)]
    scheme: Scheme,
    /// The hash of every row; one that names another fails [default: the row's, else a stored key's
    /// own, else the scheme's usual one]
    #[arg(long)]
    hash: Option<Hash>,
    /// fixed or der [default: write a stored key's own, else fixed; read fixed if it has that length, else der]
    #[arg(long, value_name = "FORMAT")]
    signature_format: Option<SignatureFormat>,
    /// c1c3c2, c1c2c3, either with bare- before it for no leading 04, or der [default: write
    /// c1c3c2; read that, bare or not, and der]
    #[arg(long, value_name = "FORMAT")]
    ciphertext_format: Option<CiphertextFormat>,
    /// The SM2 user id of every row, as text [default: the row's, else 1234567812345678]
    #[arg(long, value_name = "TEXT")]
    sm2_id: Option<String>,
    /// The context of ed25519ph or ed25519ctx for every row, as text [default: the row's]
    #[arg(long, value_name = "TEXT")]
    context: Option<String>,
    /// The label of rsa-oaep for every row, as text [default: the row's, else none]
    #[arg(long, value_name = "TEXT")]
    oaep_label: Option<String>,
    #[command(flatten)]
    padding: Padding,
    /// Derive nonces from key and input alone: for ECDSA, by RFC 6979
    #[arg(long)]
    deterministic: bool,
    /// Sign with the lower of s and n - s; or take the higher for invalid
    #[arg(long)]
    low_s: bool,
    /// strict, or cofactorless, which also accepts a key or an R of small order [default: strict]
    #[arg(long, value_name = "RULE")]
    ed25519_rule: Option<Ed25519Rule>,
    /// How bytes are written in the rows
    #[arg(long, value_enum, ignore_case = true, default_value = "hex")]
    encoding: Encoding,
    /// The name that a field has in the rows, as in digest=SHA256; with no name, it is not read.
    /// May be repeated
    #[arg(long = "column", value_name = "FIELD=NAME")]
    mappings: Vec<Mapping>,
    /// Put ' before each CSV cell that passes through and that a spreadsheet would take for a
    /// formula. A text that is so changed no longer matches its signature
    #[arg(long)]
    escape_formulas: bool,
    /// The hash of a stored key's signatures.
    #[arg(skip)]
    key_hash: Option<Hash>,
    /// Whether the key is a server's, and so has versions.
    #[arg(skip)]
    has_versions: bool,
}

impl Batch {
    pub fn run(mut self) -> Result<Outcome> {
        // With huge pages, what the allocator sets aside for each thread triples the memory in use.
        let _ = rustix::thread::disable_transparent_huge_pages(true);
        let runner = self.open()?;
        let runner = Arc::new(RwLock::new(Some(runner)));
        let outcome = self.stream(&runner);
        // A GPU's driver crashes if a worker still calls it while the process exits.
        runner.write().unwrap_or_else(PoisonError::into_inner).take();
        outcome
    }

    /// Finds the key, and takes over what a server holds for it.
    fn open(&mut self) -> Result<Runner> {
        let (runner, task) = (self.target.open(self.key.as_deref())?, &mut self.task);
        task.check(&runner)?;
        task.has_versions = runner.key_version().is_some();
        if task.operation.has_signatures() {
            task.key_hash = Some(runner.defaults.hash_for(task.scheme));
        }
        if task.operation == Operation::Sign && task.signature_format.is_none() {
            task.signature_format = runner.defaults.signature_format_for(task.scheme);
        }
        Ok(runner)
    }

    fn stream(self, runner: &SharedRunner) -> Result<Outcome> {
        let file = files::open(&self.input)?;
        let is_secret = matches!(self.task.operation, Operation::Decrypt | Operation::Agree);
        let holds = if is_secret { Holds::Secret } else { Holds::Public };
        let mut output = Output::create(self.output.as_deref(), holds)?;
        interrupt::discard_on_signal(&output)?;
        let name = match files::is_standard(&self.input) {
            true => "cannot read standard input".into(),
            false => format!("cannot read {}", self.input.display()),
        };
        let source = Source::new(file).context(name.clone())?;
        let mut progress = Progress::new(&source, &output);
        let (layout, mut chunks) =
            Chunks::open(source, &self.task, self.key.is_some()).context(name.clone())?;
        // Where no rows are an error, the heading waits for the first.
        let (operation, mut heading) = (self.task.operation, layout.heading().to_vec());
        let needs_rows = matches!(operation, Operation::Verify | Operation::Recover);
        if !needs_rows {
            output.write(&std::mem::take(&mut heading))?;
        }
        let fill = move |chunk: &mut _| chunks.fill(chunk).with_context(|| name.clone());
        pipeline::run(self.task, layout, runner, fill, |job| {
            if job.tally.rows() > 0 {
                output.write(&std::mem::take(&mut heading))?;
                output.write(&job.output)?;
            }
            progress.advance(job.chunk.position, &job.tally);
            Ok(())
        })?;
        ensure!(progress.rows() > 0 || !needs_rows, "the input has no rows to {operation}");
        output.finish()?;
        Ok(progress.finish(operation))
    }
}

impl Task {
    /// The hash of a row that names none.
    fn usual_hash(&self) -> Hash {
        self.hash.or(self.key_hash).unwrap_or(self.scheme.default_hash())
    }

    /// Refuses at once what would fail every row.
    fn check(&self, runner: &Runner) -> Result<()> {
        let Self { operation, scheme, .. } = *self;
        scheme.check_operation(operation)?;
        self.padding.check(scheme)?;
        self.check_mappings()?;
        ensure!(
            self.oaep_label.is_none() || scheme == Scheme::RsaOaep,
            "--oaep-label is for rsa-oaep"
        );
        ensure!(
            !self.deterministic || operation == Operation::Sign,
            "--deterministic is for signing"
        );
        ensure!(
            !self.deterministic || scheme.can_be_deterministic(),
            "{scheme} has no deterministic signing"
        );
        ensure!(
            !self.low_s || operation.has_signatures() && scheme.algorithm() == Algorithm::Ecdsa,
            "--low-s is for signatures by ECDSA"
        );
        ensure!(
            self.ciphertext_format.is_none()
                || operation.has_ciphertexts() && scheme == Scheme::Sm2,
            "--ciphertext-format is for encrypt and decrypt by sm2"
        );
        ensure!(
            self.ed25519_rule.is_none() || operation == Operation::Verify,
            "--ed25519-rule is for verify"
        );
        ensure!(
            self.hash.is_none() || operation != Operation::Agree,
            "agree gives the secret as it is, and takes no --hash"
        );
        ensure!(
            self.sm2_id.is_none() || !operation.has_ciphertexts(),
            "--sm2-id is for signatures; a ciphertext does not bind it"
        );
        check_rule_flag(scheme, self.ed25519_rule)?;
        check_context_flags(scheme, &self.sm2_id, &self.context)?;
        self.hash.iter().try_for_each(|hash| scheme.check_hash(*hash, true))?;
        match self.signature_format {
            Some(SignatureFormat::Recoverable) if !scheme.offers(Operation::Recover) => {
                bail!("{scheme} has no recovery ids")
            }
            Some(SignatureFormat::Der) if !scheme.has_der() => {
                bail!("{scheme} has no DER signatures")
            }
            _ => {}
        }
        let secret = operation.uses_private_keys();
        match runner.key_type() {
            Some(_) if operation == Operation::Recover => bail!("recover takes no --key"),
            Some(key_type) if !scheme.takes(key_type) => {
                bail!("{scheme} cannot use a {key_type} key")
            }
            Some(_) if secret && operation != Operation::PublicKey && !runner.has_private_key() => {
                bail!("--key is a public key, and {operation} needs the private one")
            }
            None if runner.is_remote() && secret => {
                bail!("private keys are not sent to a server: name one of its keys with --key")
            }
            _ => Ok(()),
        }
    }
}
