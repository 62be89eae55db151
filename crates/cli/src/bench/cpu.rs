//! The CPU tier on all cores, beside direct calls of a library on the same cores.

use std::time::{Duration, Instant};

use anyhow::Result;
use warpseal::arithmetic::Group;
use warpseal::{Backend, Config, Scheme};

use super::arithmetic::ArithmeticRow;
use super::engines::Engines;
use super::families::{LibraryRow, Task};
use super::library::Keyring;
use super::peers::Peer;
use super::{Row, parallel};

const BATCH: usize = 4096;

pub struct CpuRow {
    pub name: String,
    is_portable: bool,
    /// Without one, it multiplies points of P-256.
    work: Option<(Scheme, Task)>,
    peer: Peer,
}

pub fn rows() -> Vec<CpuRow> {
    use Scheme::{EcdsaP224, EcdsaP256, EcdsaSecp256k1, Ed25519, Sm2};
    let works = [
        ("ecdsa-p256/sign", Some((EcdsaP256, Task::Sign)), Peer::P256Sign),
        (
            "ecdsa-p256/sign-deterministic",
            Some((EcdsaP256, Task::SignDeterministic)),
            Peer::P256Sign,
        ),
        ("ecdsa-p256/verify", Some((EcdsaP256, Task::Verify)), Peer::P256Verify),
        (
            "ecdsa-p256/verify-known-key",
            Some((EcdsaP256, Task::VerifyKnownKey)),
            Peer::P256VerifyParsed,
        ),
        ("p256/mul", None, Peer::P256Agree),
        ("ecdsa-p224/verify", Some((EcdsaP224, Task::Verify)), Peer::P256Verify),
        ("sm2/sign", Some((Sm2, Task::Sign)), Peer::P256Sign),
        ("sm2/verify", Some((Sm2, Task::Verify)), Peer::P256Verify),
        ("ecdsa-secp256k1/sign", Some((EcdsaSecp256k1, Task::Sign)), Peer::Secp256k1Sign),
        ("ecdsa-secp256k1/verify", Some((EcdsaSecp256k1, Task::Verify)), Peer::Secp256k1Verify),
        ("ed25519/sign", Some((Ed25519, Task::Sign)), Peer::Ed25519Sign),
        ("ed25519/verify", Some((Ed25519, Task::Verify)), Peer::Ed25519Verify),
        ("ed25519/verify-known-key", Some((Ed25519, Task::VerifyKnownKey)), Peer::Ed25519Verify),
    ];
    let tier = |(prefix, is_portable)| {
        works.map(|(name, work, peer)| CpuRow {
            name: format!("{prefix}/{name}"),
            is_portable,
            work,
            peer,
        })
    };
    [("cpu", false), ("cpu-portable", true)].into_iter().flat_map(tier).collect()
}

impl CpuRow {
    pub fn measure(&self, keys: &mut Keyring, duration: Duration) -> Result<Row> {
        let config = Config::default().backend(Backend::Cpu);
        let mut engines = Engines::open(
            if self.is_portable { config.without_avx512() } else { config },
            duration,
        )?;
        engines.cpu_batch = Some(BATCH);
        // The library runs before and after, so that a drift of the machine favours neither.
        let before = self.library_rate(duration / 2)?;
        let name = self.name.clone();
        let row = match self.work {
            Some((scheme, task)) => {
                let row =
                    LibraryRow { name, scheme, key_type: scheme.key_type(), task, size: None };
                row.measure(&engines, keys, None)?
            }
            None => ArithmeticRow::multiplying(name, Group::P256).measure(&engines, None)?,
        };
        let library = (before + self.library_rate(duration / 2)?) / 2.0;
        Ok(Row { of_library: Some(row.ops_per_s / library), ..row })
    }

    fn library_rate(&self, duration: Duration) -> Result<f64> {
        let rates = parallel::map(0..crate::cores(), |_| {
            let mut call = self.peer.prepare()?;
            call()?;
            let (start, mut calls) = (Instant::now(), 0_u32);
            while calls == 0 || start.elapsed() < duration {
                (0..16).try_for_each(|_| call())?;
                calls += 16;
            }
            Ok(f64::from(calls) / start.elapsed().as_secs_f64())
        })?;
        Ok(rates.into_iter().sum())
    }
}
