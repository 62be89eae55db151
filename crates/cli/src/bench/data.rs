//! Random inputs for benchmarks and loads.

use std::ops::Range;

use anyhow::{Result, ensure};
use warpseal::{Batch, Column, Engine, Hash, Inputs, Keys, PrivateKey, Results, Scheme, Status};

/// One signature in this many is wrong, so that a verifier that accepts everything is caught.
/// Finding that out is as much work as accepting one.
const WRONG_EVERY: usize = 16;

/// Signatures to verify.
pub struct Signed {
    pub inputs: Inputs,
    pub signatures: Column,
    /// One for each item, if each has its own key.
    pub public_keys: Column,
}

/// 32 bytes each: digests, or for a scheme that signs nothing else, messages.
pub fn digests(scheme: Scheme, items: usize) -> Result<Inputs> {
    inputs(scheme, random_bytes(32 * items))
}

fn inputs(scheme: Scheme, bytes: Vec<u8>) -> Result<Inputs> {
    let (hash, column) = (scheme.default_hash(), Column::fixed(32, bytes)?);
    Ok(match hash.digest_len() {
        None => Inputs::messages(hash, column),
        Some(32) => Inputs::digests(hash, column),
        Some(_) => Inputs::digests(Hash::Sha256, column),
    })
}

/// Of 64 bytes each.
pub fn messages(scheme: Scheme, items: usize) -> Result<Inputs> {
    Ok(Inputs::messages(scheme.default_hash(), Column::fixed(64, random_bytes(64 * items))?))
}

/// The status codes that are due when these items of a [`Signed`] are verified.
pub fn verdicts(items: Range<usize>) -> Vec<u8> {
    let verdict = |item| {
        if item % WRONG_EVERY == WRONG_EVERY - 1 { Status::InvalidSignature } else { Status::Ok }
    };
    items.map(|item| verdict(item).code()).collect()
}

/// Raw private keys, and their public keys. Of RSA there are only four, which take turns.
pub fn key_pairs(engine: &Engine, scheme: Scheme, items: usize) -> Result<(Column, Column)> {
    if let Some(set) = scheme.parameter_set() {
        let seeds = Column::fixed(set.seed_len, random_bytes(set.seed_len * items))?;
        return Ok((seeds.clone(), values(engine.run(Batch::public_keys(scheme, seeds))?)?));
    }
    let Some(curve) = scheme.curve() else {
        let keys = [(); 4].map(|()| PrivateKey::generate(scheme.key_type().smallest()));
        let keys = keys.into_iter().collect::<Result<Vec<_>, _>>()?;
        let each = || keys.iter().cycle().take(items);
        let public = each().map(|key| key.public_key().as_bytes()).collect();
        return Ok((each().map(PrivateKey::danger_secret_bytes).collect(), public));
    };
    let width = curve.width;
    let mut scalars = random_bytes(width * items);
    curve.shorten(&mut scalars);
    let scalars = Column::fixed(width, scalars)?;
    Ok((scalars.clone(), values(engine.run(Batch::public_keys(scheme, scalars))?)?))
}

impl Signed {
    pub fn with_own_keys(engine: &Engine, scheme: Scheme, items: usize) -> Result<Self> {
        let (scalars, public_keys) = key_pairs(engine, scheme, items)?;
        Ok(Self { public_keys, ..Self::by(engine, scheme, Keys::per_item(scalars), items)? })
    }

    pub fn by(engine: &Engine, scheme: Scheme, keys: Keys, items: usize) -> Result<Self> {
        let signed = digests(scheme, items)?;
        let signatures = values(engine.run(Batch::sign(scheme, keys, signed.clone()))?)?;
        let mut altered = signed.column().as_bytes().to_vec();
        altered
            .chunks_mut(32)
            .skip(WRONG_EVERY - 1)
            .step_by(WRONG_EVERY)
            .for_each(|digest| digest[16] ^= 1);
        let inputs = inputs(scheme, altered)?;
        Ok(Self { inputs, signatures, public_keys: Column::default() })
    }
}

pub fn values(results: Results) -> Result<Column> {
    ensure!(results.all_ok(), "preparing the inputs failed: {results:?}");
    Ok(results.values().clone())
}

/// Nothing that is made of them is kept, so they need not be fit for secrets.
pub fn random_bytes(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::new().fill(&mut bytes);
    bytes
}
