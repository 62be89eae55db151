//! `sign` and `verify`, for one file.

use std::io::{BufRead, BufReader, IsTerminal, Read};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use warpseal::{
    Batch, Column, Ed25519Rule, Hash, Inputs, Operation, Scheme, SignatureFormat, Status,
};
use warpseal_core::{Named, Policy, Setting, Settings};

use crate::files::{self, Holds, Output};
use crate::flags::{self, Padding, note_default, note_scheme};
use crate::formats::{guess_format, recovery_id};
use crate::runner::{Runner, Target, TheKey};
use crate::{Outcome, note, say};

/// The longest file that a scheme may take as it is.
const LONGEST_WHOLE: u64 = 1 << 30;

/// A longer file is no digest, and a signature would cover only its start.
const LONGEST_DIGEST: usize = 64;

/// A file as it is signed, under the version of the key that goes with that, if only one does.
type Reading = (Option<u32>, Inputs);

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
    /// The signature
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
        ensure!(
            runner.has_private_key(),
            "{} holds a public key, and signing needs the private one",
            subject.key.display()
        );

        let Self { signature_format, deterministic, .. } = self;
        let named = Named { signature_format, deterministic, ..Named::default() };
        let policy = subject.policy((&runner, Operation::Sign), named)?;
        let mut output = Output::create(path, Holds::Public)?;
        let (version, inputs) = subject.read(&runner, &policy, runner.key_version())?.remove(0);
        let batch = settled(&policy, Batch::sign(policy.settings().scheme, TheKey, inputs));
        output.write(runner.run(batch, version)?.results.item(0)?)?;
        output.finish().map(|()| Outcome::Done)
    }
}

impl Verify {
    pub fn run(self) -> Result<Outcome> {
        let runner = self.target.open(Some(&self.subject.key))?;
        let mut signature = files::read_small(&self.signature)?;
        let Self { signature_format, ed25519_rule, .. } = self;
        let named = Named { signature_format, ed25519_rule, ..Named::default() };
        let policy = self.subject.policy((&runner, Operation::Verify), named)?;
        let Settings { scheme, hash, .. } = policy.settings();
        let format = self.signature_format.unwrap_or(guess_format(scheme, hash, &signature));
        if let (SignatureFormat::Recoverable, Some(id)) = (format, signature.last_mut()) {
            *id = recovery_id(u64::from(*id)).unwrap_or(*id);
        }
        let mut failure = Status::InvalidSignature;
        for (version, inputs) in self.subject.read(&runner, &policy, None)? {
            let batch = settled(&policy, Batch::verify(scheme, TheKey, inputs, one(&signature)));
            let reply = runner.run(batch.signature_format(format), version)?;
            if let Err(status) = reply.results.item(0) {
                failure = status;
                continue;
            }
            reply.key_version(0, 0).inspect(|version| note!("the key's version {version} fits"));
            return Ok(say!("valid").map(|()| Outcome::Done)?);
        }
        self.explain(&runner, (&policy, format), failure).map(|()| Outcome::Failed)
    }

    /// Prints the verdict on a signature that failed, and the defaults that it rests on.
    fn explain(
        &self,
        runner: &Runner,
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
            let key_type = runner.key_type().filter(|_| subject.scheme.is_none());
            key_type.into_iter().for_each(|key_type| note_scheme(scheme, key_type));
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
    fn policy(&self, operation: (&Runner, Operation), named: Named) -> Result<Policy> {
        let Self { scheme, hash, low_s, padding: Padding { salt_length, mgf1_hash }, .. } = *self;
        let caller = Named { scheme, hash, low_s, salt_length, mgf1_hash, ..named };
        let front = Named { signature_format: Some(SignatureFormat::Der), ..Named::default() };
        let contexts = [(Setting::Sm2Id, &self.sm2_id), (Setting::Context, &self.context)];
        flags::policy(operation, (caller, front), &contexts)
    }

    /// Hashes the file as it streams by. Where a digest covers the key, there is one for `version`,
    /// or without that for each version that may have signed.
    fn read(&self, runner: &Runner, policy: &Policy, version: Option<u32>) -> Result<Vec<Reading>> {
        let Settings { scheme, hash, .. } = policy.settings();
        let mut hashers = match hash {
            Hash::None if scheme.signs_whole_messages() && !scheme.has_own_digest() => {
                let message = self.read_whole(scheme.name())?;
                let message = Column::variable([message.len()], message)?;
                return Ok(vec![(version, Inputs::messages(hash, message))]);
            }
            Hash::Eip191 => {
                let digest = hash.digest(&self.read_whole(hash.name())?)?;
                return Ok(vec![(version, Inputs::digests(hash, one(&digest)))]);
            }
            Hash::None if !scheme.has_own_digest() => {
                let digest = files::read_small(&self.file)?;
                ensure!(
                    digest.len() <= LONGEST_DIGEST,
                    "with the hash none, {} must be a digest, and none has more than \
                     {LONGEST_DIGEST} bytes; name a hash with --hash",
                    self.file.display()
                );
                return Ok(vec![(version, Inputs::digests(hash, one(&digest)))]);
            }
            _ if !scheme.digest_covers_key() => {
                vec![(version, hash.hasher()?)]
            }
            _ => {
                let id = policy.named_context();
                let signers = runner.public_keys(version).map_err(anyhow::Error::msg)?;
                let start = |(version, key)| Ok((version, scheme.hasher(hash, &key, id)?));
                signers.into_iter().map(start).collect::<Result<_>>()?
            }
        };
        let mut file = BufReader::with_capacity(256 << 10, files::open(&self.file)?);
        while let piece @ [_, ..] = file.fill_buf().with_context(|| self.unreadable())? {
            hashers.iter_mut().for_each(|(_, hasher)| hasher.update(piece));
            let len = piece.len();
            file.consume(len);
        }
        let digests = hashers.into_iter().map(|(version, hasher)| (version, hasher.finish()));
        Ok(digests
            .map(|(version, digest)| (version, Inputs::digests(hash, one(&digest))))
            .collect())
    }

    /// `taker` is the scheme or the hash that cannot take a file in pieces.
    fn read_whole(&self, taker: &str) -> Result<Vec<u8>> {
        let too_long = || format!("{taker} holds a whole file in memory, and takes up to 1 GiB");
        let (file, mut message) = (files::open(&self.file)?, Vec::new());
        ensure!(file.metadata()?.len() <= LONGEST_WHOLE, too_long());
        file.take(LONGEST_WHOLE + 1)
            .read_to_end(&mut message)
            .with_context(|| self.unreadable())?;
        ensure!(message.len() as u64 <= LONGEST_WHOLE, too_long());
        Ok(message)
    }

    fn unreadable(&self) -> String {
        format!("cannot read {}", self.file.display())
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
