//! RSA's checks, at each size that has kernels.

mod cases;
mod keys;

use warpseal_core::{Batch, Column, Hash, Inputs, Keys, Kind, Operation, Scheme, Status};

use self::keys::{Model, UNUSUAL, USUAL};
use super::family::{Capacity, Register, Tests};
use super::trial::{Due, Run, Trial, bytes, kind, on_cpu, signs};
use crate::failure::Failure;

/// The hashes of a round trip: that of the padding, and that of its mask.
type Hashes = (Hash, Hash);
const PLAIN: Hashes = (Hash::Sha256, Hash::Sha256);

pub(super) struct Rsa;

impl Tests for Rsa {
    fn short(&self, scheme: Scheme, run: &mut Run<'_>) -> Result<(), Failure> {
        USUAL
            .iter()
            .try_for_each(|model| round_trip(scheme, run, &[model], PLAIN, (1, 3)).map(drop))
    }

    /// One full launch of the private operation, at the smallest size.
    fn full_launch(
        &self,
        scheme: Scheme,
        run: &mut Run<'_>,
        capacity: &Capacity<'_>,
    ) -> Result<(), Failure> {
        let [(private, _), _] = lone(scheme, &USUAL[0])?;
        round_trip(scheme, run, &[&USUAL[0]], PLAIN, (capacity(private), capacity(private)))
            .map(drop)
    }

    fn full(
        &self,
        scheme: Scheme,
        run: &mut Run<'_>,
        _: &mut Register<'_>,
        passed: &mut dyn FnMut(&str),
    ) -> Result<(), Failure> {
        let mut check_all = |make: &dyn Fn(&Model) -> Vec<Trial>| -> Result<usize, Failure> {
            USUAL.iter().flat_map(make).map(|trial| trial.check(run)).sum()
        };
        passed(&format!(
            "{} known answers",
            check_all(&|model| vec![cases::known_signature(model)])?
        ));
        passed(&format!("{} constructed cases", check_all(&|model| cases::all(scheme, model))?));

        let oldest = if signs(scheme) { Hash::Sha384 } else { Hash::Sha1 };
        let all_hashes =
            [(Hash::Sha512, Hash::Sha224), (Hash::Sha224, oldest), (oldest, Hash::Sha512)];
        let mut confirmed = 0;
        for ((usual, [small, large]), hashes) in USUAL.iter().zip(&*UNUSUAL).zip(all_hashes) {
            confirmed += round_trip(scheme, run, &[usual, small, large], hashes, (5, 33))?;
        }
        let sha3 = [Hash::Sha3_224, Hash::Sha3_256, Hash::Sha3_384, Hash::Sha3_512];
        for hashes in sha3.into_iter().zip(sha3.into_iter().rev()) {
            confirmed += round_trip(scheme, run, &[&USUAL[0]], hashes, (2, 3))?;
        }
        passed(&format!(
            "random batches under mixed keys and hashes, {confirmed} results confirmed"
        ));
        Ok(())
    }

    fn large(
        &self,
        scheme: Scheme,
        run: &mut Run<'_>,
        capacity: &Capacity<'_>,
    ) -> Result<String, Failure> {
        let (mut sizes, mut confirmed) = (Vec::new(), 0);
        for (model, [other, _]) in USUAL.iter().zip(&*UNUSUAL) {
            let [private, public] = lone(scheme, model)?.map(|(kind, _)| capacity(kind) + 1);
            confirmed += round_trip(scheme, run, &[model, other], PLAIN, (private, public))?;
            sizes.extend([private, public]);
        }
        Ok(format!("random batches of {sizes:?} items, {confirmed} results confirmed"))
    }

    fn lone_items(&self, scheme: Scheme) -> Result<Vec<(Kind, Batch)>, Failure> {
        let all = USUAL.iter().map(|model| lone(scheme, model));
        Ok(all.collect::<Result<Vec<_>, _>>()?.concat())
    }
}

/// One item of the private operation, and one of the public.
fn lone(scheme: Scheme, Model { key, .. }: &Model) -> Result<[(Kind, Batch); 2], Failure> {
    let digest = Column::from(vec![[1; 32]]);
    let values = |batch: &Batch| on_cpu(batch).map(|results| results.values().clone());
    let (private, public) = if signs(scheme) {
        let inputs = Inputs::digests(Hash::Sha256, digest);
        let sign = Batch::sign(scheme, key, inputs.clone());
        let verify = Batch::verify(scheme, key, inputs, values(&sign)?);
        (sign, verify)
    } else {
        let encrypt = Batch::encrypt(scheme, key, digest);
        (Batch::decrypt(scheme, key, values(&encrypt)?), encrypt)
    };
    Ok([(kind(&private)?, private), (kind(&public)?, public)])
}

/// Runs so many random items of the private and of the public operation, on keys in turn. The
/// public items are no fewer, and repeat the private ones. Returns how many the CPU confirmed.
fn round_trip(
    scheme: Scheme,
    run: &mut Run<'_>,
    models: &[&Model],
    (hash, mask_hash): Hashes,
    (private, public): (usize, usize),
) -> Result<usize, Failure> {
    const SAMPLE: usize = 100;
    let len = hash.digest_len().unwrap_or_default();
    let random: Column = bytes(private * len)?.chunks(len).collect();
    let repeated = |column: &Column| column.iter().cycle().take(public).collect::<Column>();
    let keys = |items| {
        let indices: Vec<_> =
            (0..items).map(|item| (item % private % models.len()) as u32).collect();
        Keys::indexed(models.iter().map(|model| model.key.clone()), indices)
    };
    let mut check = |batch: Batch, due: &dyn Fn(usize) -> Due| {
        let batch = match (scheme, batch.parts().0.operation) {
            (Scheme::RsaPkcs1, _) => batch,
            (_, Operation::Sign | Operation::Verify) => batch.mgf1_hash(mask_hash),
            _ => batch.mgf1_hash(mask_hash).oaep_hash(hash),
        };
        let due = (0..batch.len()).map(due).collect();
        Trial { batch, due }.check_sample(run, SAMPLE).map(|results| results.values().clone())
    };
    let done = |_| Due::new("a random item", Status::Ok);

    if signs(scheme) {
        let signatures = check(
            Batch::sign(scheme, keys(private), Inputs::digests(hash, random.clone())),
            &done,
        )?;
        let mut altered = repeated(&random).as_bytes().to_vec();
        altered.iter_mut().skip(2 * len).step_by(3 * len).for_each(|byte| *byte ^= 1);
        let inputs = Inputs::digests(hash, altered.chunks(len).collect::<Column>());
        check(Batch::verify(scheme, keys(public), inputs, repeated(&signatures)), &|item| {
            Due::new(
                "a random signature",
                if item % 3 == 2 { Status::InvalidSignature } else { Status::Ok },
            )
        })?;
    } else {
        let sealed = check(Batch::encrypt(scheme, keys(public), repeated(&random)), &done)?;
        check(Batch::decrypt(scheme, keys(private), sealed.slice(0..private)), &|item| {
            Due::value("a random ciphertext", random.get(item).unwrap_or_default().into())
        })?;
    }
    Ok([private, public].iter().map(|items| items.div_ceil(items.div_ceil(SAMPLE))).sum())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Backend, Config, Engine};

    #[test]
    fn the_emulated_device_passes_the_constructed_cases_of_rsa_2048() {
        let config = Config::default().backend(Backend::Gpu).emulate(Default::default());
        let engine = Engine::new(config).unwrap();
        let run = &mut |batch| engine.run(batch).map_err(Failure::from);
        for scheme in [Scheme::RsaPkcs1, Scheme::RsaPss, Scheme::RsaOaep] {
            for trial in cases::all(scheme, &USUAL[0]) {
                assert_eq!(trial.check(run), Ok(trial.due.len()));
            }
        }
    }
}
