//! `sign` and `verify`, for one file.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use warpseal::{Batch, Column, Hash, Inputs, Operation, Scheme, SignatureFormat, Status};

use crate::files::{self, Output};
use crate::runner::{Runner, Target, TheKey};
use crate::{Outcome, say};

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
    /// The hash, or none if the file is a digest already [default: the scheme's usual one]
    #[arg(long)]
    hash: Option<Hash>,
    /// Sign with the lower of s and n - s; or take the higher for invalid
    #[arg(long)]
    low_s: bool,
}

#[derive(Args)]
pub struct Sign {
    #[command(flatten)]
    subject: Subject,
    /// Where to write the signature [default: standard output]
    #[arg(short, long, value_name = "SIGFILE")]
    output: Option<PathBuf>,
    /// der, or fixed for r then s
    #[arg(long, value_name = "FORMAT", default_value = "der")]
    signature_format: SignatureFormat,
    /// Derive the nonce by RFC 6979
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
    /// der or fixed [default: fixed if it has that length, else der]
    #[arg(long, value_name = "FORMAT")]
    signature_format: Option<SignatureFormat>,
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

        let (scheme, inputs) = subject.read(&runner)?;
        let mut output = Output::create(path)?;
        let batch = Batch::sign(scheme, TheKey, inputs).signature_format(self.signature_format);
        output.write(
            runner.run(batch.deterministic(self.deterministic).low_s(subject.low_s))?.item(0)?,
        )?;
        output.finish().map(|()| Outcome::Done)
    }
}

impl Verify {
    pub fn run(self) -> Result<Outcome> {
        let runner = self.target.open(Some(&self.subject.key))?;
        let signature = files::read_small(&self.signature)?;
        let (scheme, inputs) = self.subject.read(&runner)?;
        let format = self.signature_format.unwrap_or(guess_format(scheme, &signature));
        let batch = Batch::verify(scheme, TheKey, inputs, one(&signature)).signature_format(format);
        match runner.run(batch.low_s(self.subject.low_s))?.item(0) {
            Ok(_) => say!("valid")?,
            Err(Status::InvalidSignature) => return Ok(say!("invalid").map(|()| Outcome::Failed)?),
            Err(Status::MalformedSignature) => {
                say!(
                    "invalid: {} is not a signature in the {format} format",
                    self.signature.display()
                )?;
                return Ok(Outcome::Failed);
            }
            Err(other) => bail!(other),
        }
        Ok(Outcome::Done)
    }
}

impl Subject {
    /// Hashes the file as it streams by.
    fn read(&self, runner: &Runner) -> Result<(Scheme, Inputs)> {
        let usual = runner.key_type().and_then(|key_type| key_type.scheme_for(Operation::Sign));
        let scheme = self.scheme.or(usual).context("no scheme signs with this kind of key")?;
        ensure!(scheme.offers(Operation::Sign), "{scheme} has no signatures");
        let hash = self.hash.unwrap_or(scheme.default_hash());
        let digest = match hash {
            Hash::None => files::read_small(&self.file)?.to_vec(),
            _ => hash_file(hash, &self.file)?,
        };
        Ok((scheme, Inputs::digests(hash, one(&digest))))
    }
}

fn hash_file(hash: Hash, path: &Path) -> Result<Vec<u8>> {
    let (mut file, mut hasher) =
        (std::io::BufReader::with_capacity(256 << 10, files::open(path)?), hash.hasher()?);
    std::io::copy(&mut file, &mut hasher)
        .with_context(|| format!("cannot read {}", path.display()))?;
    Ok(hasher.finish())
}

fn one(bytes: &[u8]) -> Column {
    [bytes].into_iter().collect()
}

/// The length of a scheme's signatures in the fixed format.
pub fn fixed_len(scheme: Scheme) -> usize {
    warpseal_core::Kind::new(scheme, Operation::Sign).value_len()
}

/// Only the command line guesses.
pub fn guess_format(scheme: Scheme, signature: &[u8]) -> SignatureFormat {
    if signature.len() == fixed_len(scheme) { SignatureFormat::Fixed } else { SignatureFormat::Der }
}
