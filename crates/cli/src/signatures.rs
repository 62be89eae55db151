//! `sign` and `verify`, for one file.

use std::io::{BufRead, BufReader, IsTerminal, Read};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use warpseal::{
    Batch, Column, Ed25519Rule, Hash, Inputs, Operation, Scheme, SignatureFormat, Status,
};
use warpseal_core::{Algorithm, Assumed, Kind};

use crate::assumed::{note_default, note_scheme};
use crate::files::{self, Holds, Output};
use crate::padding::Padding;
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
    /// The context of ed25519ph or ed25519ctx, as text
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

        let (scheme, hash) = subject.settings(&runner)?;
        let mut output = Output::create(path, Holds::Public)?;
        let (version, inputs) =
            subject.read(&runner, (scheme, hash), runner.key_version())?.remove(0);
        let format = self.signature_format.or(runner.defaults.signature_format_for(scheme));
        let batch = Batch::sign(scheme, TheKey, inputs)
            .signature_format(format.unwrap_or(usual_format(scheme)))
            .deterministic(self.deterministic);
        output.write(runner.run(subject.with_options(batch), version)?.results.item(0)?)?;
        output.finish().map(|()| Outcome::Done)
    }
}

impl Verify {
    pub fn run(self) -> Result<Outcome> {
        let runner = self.target.open(Some(&self.subject.key))?;
        let mut signature = files::read_small(&self.signature)?;
        let (scheme, hash) = self.subject.settings(&runner)?;
        check_rule_flag(scheme, self.ed25519_rule)?;
        let format = self.signature_format.unwrap_or(guess_format(scheme, hash, &signature));
        if let (SignatureFormat::Recoverable, Some(id)) = (format, signature.last_mut()) {
            *id = recovery_id(u64::from(*id)).unwrap_or(*id);
        }
        let mut failure = Status::InvalidSignature;
        for (version, inputs) in self.subject.read(&runner, (scheme, hash), None)? {
            let batch = Batch::verify(scheme, TheKey, inputs, one(&signature))
                .signature_format(format)
                .ed25519_rule(self.ed25519_rule.unwrap_or_default());
            let reply = runner.run(self.subject.with_options(batch), version)?;
            if let Err(status) = reply.results.item(0) {
                failure = status;
                continue;
            }
            reply.key_version(0, 0).inspect(|version| note!("the key's version {version} fits"));
            return Ok(say!("valid").map(|()| Outcome::Done)?);
        }
        self.explain(&runner, (scheme, hash, format), failure).map(|()| Outcome::Failed)
    }

    /// Prints the verdict on a signature that failed, and the defaults that it rests on.
    fn explain(
        &self,
        runner: &Runner,
        (scheme, hash, format): (Scheme, Hash, SignatureFormat),
        failure: Status,
    ) -> Result<()> {
        let (subject, name) = (&self.subject, self.signature.display());
        let assumed = Assumed {
            hash: subject.hash.is_none().then_some(hash),
            mgf1_hash: subject.padding.mgf1_hash.is_none(),
            context: subject.sm2_id.is_none() && subject.context.is_none(),
            ..Assumed::default()
        };
        // What parses as DER is DER, and no other layout would help it.
        let is_in_doubt = format != SignatureFormat::Der || failure == Status::MalformedSignature;
        if failure == Status::InvalidSignature {
            assumed.explain(scheme, Operation::Verify).iter().for_each(note_default);
            let key_type = runner.key_type().filter(|_| subject.scheme.is_none());
            key_type.into_iter().for_each(|key_type| note_scheme(scheme, key_type));
        }
        if self.signature_format.is_none() && scheme.has_der() && is_in_doubt {
            note_default(&(format!("the layout was taken to be {format}"), "signature_format"));
        }
        Ok(match failure {
            Status::InvalidSignature => say!("invalid"),
            Status::InvalidPublicKey if scheme.algorithm() == Algorithm::Ed25519 => {
                say!("invalid: the key has a small order, so anyone could sign under it")
            }
            Status::MalformedSignature if scheme.is_rsa() => {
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
    fn with_options(&self, batch: Batch<TheKey>) -> Batch<TheKey> {
        self.context.iter().fold(self.padding.apply(batch).low_s(self.low_s), Batch::context)
    }

    /// The scheme and the hash: those that were named, else the stored key's, else the usual ones.
    fn settings(&self, runner: &Runner) -> Result<(Scheme, Hash)> {
        let usual = runner.key_type().and_then(|key_type| key_type.scheme_for(Operation::Sign));
        let scheme = self
            .scheme
            .or(runner.defaults.scheme)
            .or(usual)
            .context("no scheme signs with this kind of key")?;
        ensure!(scheme.offers(Operation::Sign), "{scheme} has no signatures");
        if let Some(key_type) = runner.key_type().filter(|key_type| !scheme.takes(*key_type)) {
            bail!("{scheme} cannot use a {key_type} key");
        }
        check_context_flags(scheme, &self.sm2_id, &self.context)?;
        self.padding.check(scheme)?;
        Ok((scheme, self.hash.unwrap_or(runner.defaults.hash_for(scheme))))
    }

    /// Hashes the file as it streams by. Where a digest covers the key, there is one for `version`,
    /// or without that for each version that may have signed.
    fn read(
        &self,
        runner: &Runner,
        (scheme, hash): (Scheme, Hash),
        version: Option<u32>,
    ) -> Result<Vec<Reading>> {
        let whole = scheme.signs_whole_messages();
        let mut hashers = match hash {
            Hash::None if whole => {
                let message = self.read_whole(scheme.name())?;
                let message = Column::variable([message.len()], message)?;
                return Ok(vec![(version, Inputs::messages(hash, message))]);
            }
            Hash::Eip191 => {
                scheme.check_hash(hash, true)?;
                let digest = hash.digest(&self.read_whole(hash.name())?)?;
                return Ok(vec![(version, Inputs::digests(hash, one(&digest)))]);
            }
            Hash::None => {
                let digest = files::read_small(&self.file)?;
                ensure!(
                    digest.len() <= LONGEST_DIGEST,
                    "with the hash none, {} must be a digest, and none has more than \
                     {LONGEST_DIGEST} bytes; name a hash with --hash",
                    self.file.display()
                );
                return Ok(vec![(version, Inputs::digests(hash, one(&digest)))]);
            }
            _ if whole || !scheme.hashes_public_key() => {
                scheme.check_hash(hash, true)?;
                vec![(version, hash.hasher()?)]
            }
            _ => {
                let id = self.sm2_id.as_deref().map(str::as_bytes);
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

pub fn check_rule_flag(scheme: Scheme, rule: Option<Ed25519Rule>) -> Result<()> {
    let is_ed25519 = scheme.algorithm() == Algorithm::Ed25519;
    ensure!(rule.is_none() || is_ed25519, "--ed25519-rule is for Ed25519, not {scheme}");
    Ok(())
}

/// Ethereum's v is 27 more.
pub fn recovery_id(number: u64) -> Result<u8, String> {
    match number {
        0..=3 => Ok(number as u8),
        27..=30 => Ok(number as u8 - 27),
        _ => Err(format!("the recovery id is {number}, not 0 to 3 or 27 to 30")),
    }
}

/// Whether the scheme takes what these two flags give.
pub fn check_context_flags(
    scheme: Scheme,
    sm2_id: &Option<String>,
    context: &Option<String>,
) -> Result<()> {
    ensure!(sm2_id.is_none() || scheme == Scheme::Sm2, "--sm2-id is for sm2");
    ensure!(
        context.is_none() || scheme != Scheme::RsaOaep,
        "rsa-oaep takes --oaep-label, not --context"
    );
    ensure!(context.is_none() || scheme != Scheme::Sm2, "sm2 takes --sm2-id, not --context");
    Ok(sm2_id.iter().chain(context).try_for_each(|text| scheme.check_context(text.len()))?)
}

fn one(bytes: &[u8]) -> Column {
    [bytes].into_iter().collect()
}

/// The length of a scheme's signatures in the fixed format, if it has a curve.
pub fn fixed_len(scheme: Scheme, hash: Hash) -> usize {
    Kind { hash: Some(hash), ..Kind::new(scheme, Operation::Sign) }.signature_len()
}

fn usual_format(scheme: Scheme) -> SignatureFormat {
    if scheme.has_der() { SignatureFormat::Der } else { SignatureFormat::Fixed }
}

/// Only the command line guesses.
pub fn guess_format(scheme: Scheme, hash: Hash, signature: &[u8]) -> SignatureFormat {
    if !scheme.has_der() {
        return SignatureFormat::Fixed;
    }
    let is_der = || SignatureFormat::Der.decode(signature, &mut [0; 2], 1).is_ok();
    match signature.len().checked_sub(fixed_len(scheme, hash)) {
        Some(0) => SignatureFormat::Fixed,
        Some(1) if scheme.offers(Operation::Recover) && !is_der() => SignatureFormat::Recoverable,
        _ => usual_format(scheme),
    }
}
