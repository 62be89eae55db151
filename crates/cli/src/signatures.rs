//! `sign` and `verify`, for one file.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use warpseal::{Batch, Column, Ed25519Rule, Hash, Operation, Scheme, SignatureFormat, Status};
use warpseal_core::{Named, Policy, Setting, Settings, attached_recovery_id, decode_printed};

use crate::digests::{self, Reading};
use crate::files::{self, Holds, Output};
use crate::flags::{self, Padding, note_default, note_scheme};
use crate::formats::guess_format;
use crate::key_file::Chosen;
use crate::runner::{Runner, Target, TheKey};
use crate::{Outcome, note, say};

#[derive(Args)]
struct Subject {
    /// The key file, or with --server the key's name
    #[arg(long, value_name = "KEYFILE")]
    key: PathBuf,
    /// The file, or - for standard input
    file: PathBuf,
    /// The scheme [default: the key's usual one]
    #[arg(long)]
    scheme: Option<Scheme>,
    /// The hash, or none if the file is a digest already [default: a stored key's own, else the
    /// scheme's usual one]
    #[arg(long)]
    hash: Option<Hash>,
    /// Sign with the lower of s and n - s; or take the higher for invalid
    #[arg(long)]
    low_s: bool,
    /// The signer's SM2 user id, as text; it may be empty [default: 1234567812345678]
    #[arg(long, value_name = "TEXT")]
    sm2_id: Option<String>,
    /// The context of ML-DSA, ed25519ph or ed25519ctx, as text
    #[arg(long, value_name = "TEXT")]
    context: Option<String>,
    #[command(flatten)]
    padding: Padding,
}

#[derive(Args)]
pub struct Sign {
    #[command(flatten)]
    subject: Subject,
    /// Where to write the signature [default: standard output]
    #[arg(short, long, value_name = "SIGFILE")]
    output: Option<PathBuf>,
    /// der; fixed for r then s; or recoverable, which adds the recovery id [default: der if the
    /// scheme has it]
    #[arg(long, value_name = "FORMAT")]
    signature_format: Option<SignatureFormat>,
    /// Derive the nonce from key and file alone: for ECDSA, by RFC 6979
    #[arg(long)]
    deterministic: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(Args)]
pub struct Verify {
    #[command(flatten)]
    subject: Subject,
    /// The signature: binary, Base64 or hex
    #[arg(long, value_name = "SIGFILE")]
    signature: PathBuf,
    /// der, fixed or recoverable [default: fixed if it has that length, else der]
    #[arg(long, value_name = "FORMAT")]
    signature_format: Option<SignatureFormat>,
    /// strict, or cofactorless, which also accepts a key or an R of small order [default: strict]
    #[arg(long, value_name = "RULE")]
    ed25519_rule: Option<Ed25519Rule>,
    #[command(flatten)]
    target: Target,
}

impl Sign {
    pub fn run(self) -> Result<Outcome> {
        let (subject, path) = (&self.subject, self.output.as_deref());
        ensure!(
            path.is_some() || !std::io::stdout().is_terminal(),
            "a signature is binary: name a file with -o"
        );
        let runner = self.target.open(Some(&subject.key))?;
        let Self { signature_format, deterministic, .. } = self;
        let named = Named { signature_format, deterministic, ..Named::default() };
        let policy = subject.policies((&runner, Operation::Sign), named)?.remove(0);
        ensure!(
            runner.has_private_key(),
            "{} holds a public key, and signing needs the private one",
            subject.key.display()
        );

        let mut output = Output::create(path, Holds::Public)?;
        let Reading { version, inputs, .. } =
            digests::read(&subject.file, &runner, [(&policy, runner.key_version())])?.remove(0);
        let batch = settled(&policy, Batch::sign(policy.settings().scheme, TheKey, inputs));
        output.write(runner.run(batch, version)?.results.item(0)?)?;
        output.finish().map(|()| Outcome::Done)
    }
}

impl Verify {
    pub fn run(self) -> Result<Outcome> {
        let runner = self.target.open(Some(&self.subject.key))?;
        let file = files::read_small(&self.signature)?;
        let printed = decode_printed(&file);
        let Self { signature_format, ed25519_rule, .. } = self;
        let named = Named { signature_format, ed25519_rule, ..Named::default() };
        let policies = self.subject.policies((&runner, Operation::Verify), named)?;
        let numbers = (1..).map(|number| runner.has_key_set().then_some(number));
        let mut failures = Vec::new();
        for reading in digests::read(&self.subject.file, &runner, policies.iter().zip(numbers))? {
            let Reading { policy, version, inputs } = reading;
            let Settings { scheme, hash, .. } = policy.settings();
            let mut signature = printed.as_ref().unwrap_or(&file).to_vec();
            let format = self.signature_format.unwrap_or(guess_format(scheme, hash, &signature));
            if let (SignatureFormat::Recoverable, Some(id)) = (format, signature.last_mut()) {
                *id = attached_recovery_id(*id, false).unwrap_or(*id);
            }
            let batch = settled(policy, Batch::verify(scheme, TheKey, inputs, one(&signature)));
            let reply = runner.run(batch.signature_format(format), version)?;
            let number = version.filter(|_| runner.has_key_set()).unwrap_or(1);
            let key = &runner.keys()[number as usize - 1];
            if let Err(status) = reply.results.item(0) {
                failures.push((key, (policy, format), status));
                continue;
            }
            reply.key_version(0, 0).inspect(|version| note!("the key's version {version} fits"));
            if runner.has_key_set() {
                note!("the key {} fits", key.id);
            }
            return Ok(say!("valid").map(|()| Outcome::Done)?);
        }
        // Of a set, the key that at least fits the signature's shape explains the most.
        let (key, settings, failure) = failures
            .into_iter()
            .min_by_key(|(.., status)| *status != Status::InvalidSignature)
            .context("no version of the key may verify")?;
        if let (Some(bytes), Status::MalformedSignature) = (&printed, failure) {
            note!(
                "{} was read as {} bytes in hex or Base64",
                self.signature.display(),
                bytes.len()
            );
        }
        self.explain(key, settings, failure).map(|()| Outcome::Failed)
    }

    /// Prints the verdict on a signature that failed, and the defaults that it rests on.
    fn explain(
        &self,
        Chosen { key, is_assumed_public, .. }: &Chosen,
        (policy, format): (&Policy, SignatureFormat),
        failure: Status,
    ) -> Result<()> {
        let (subject, name) = (&self.subject, self.signature.display());
        let (scheme, assumed) =
            (policy.settings().scheme, policy.assumed(&Named::default(), false, false));
        // What parses as DER is DER, and no other layout would help it.
        let is_in_doubt = format != SignatureFormat::Der || failure == Status::MalformedSignature;
        if failure == Status::InvalidSignature {
            assumed.explain(scheme, Operation::Verify).iter().for_each(note_default);
            let limits = key.public_key().limits().map(|it| it.defaults(Operation::Verify));
            if subject.scheme.or(limits.and_then(|it| it.scheme)).is_none() {
                note_scheme(scheme, key.key_type());
            }
            if *is_assumed_public {
                note_default(&("the bare key was taken to be the public half".into(), "key_half"));
            }
        }
        if self.signature_format.is_none() && scheme.row().has_der && is_in_doubt {
            note_default(&(format!("the layout was taken to be {format}"), "signature_format"));
        }
        Ok(match failure {
            Status::InvalidSignature => say!("invalid"),
            Status::InvalidPublicKey if scheme.row().has_rules => {
                say!("invalid: the key has a small order, so anyone could sign under it")
            }
            Status::MalformedSignature if scheme.has_own_digest() => {
                say!("invalid: {}, and {name} has not", scheme.explain(failure))
            }
            Status::MalformedSignature if scheme.curve().is_none() => {
                say!("invalid: {name} is not as long as the key's modulus")
            }
            Status::MalformedSignature => {
                say!("invalid: {name} is not a signature in the {format} format")
            }
            other => bail!(other),
        }?)
    }
}

impl Subject {
    /// `named` has the flags that only one of the two commands has.
    fn policies(&self, operation: (&Runner, Operation), named: Named) -> Result<Vec<Policy>> {
        let Self { scheme, hash, low_s, padding: Padding { salt_length, mgf1_hash }, .. } = *self;
        let caller = Named { scheme, hash, low_s, salt_length, mgf1_hash, ..named };
        let front = Named { signature_format: Some(SignatureFormat::Der), ..Named::default() };
        let contexts = [(Setting::Sm2Id, &self.sm2_id), (Setting::Context, &self.context)];
        flags::policies(operation, (caller, front), &contexts)
    }
}

/// The batch with the policy's settings, and its context unless the digest has that in it.
fn settled(policy: &Policy, batch: Batch<TheKey>) -> Batch<TheKey> {
    let settings = policy.settings();
    let context = policy.named_context().filter(|_| !settings.scheme.digest_covers_key());
    context.into_iter().fold(settings.apply(batch), Batch::context)
}

fn one(bytes: &[u8]) -> Column {
    [bytes].into_iter().collect()
}
