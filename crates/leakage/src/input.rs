//! A case with its secrets, ready to run on either tier. All that is public in it has the same
//! shape, whatever the secrets are.

use anyhow::{Context, Result, bail, ensure};
use aws_lc_rs::hmac;
use warpseal_core::arithmetic::Element;
use warpseal_core::secrecy::declassify;
use warpseal_core::{
    Batch, Column, DigestFit, Hash, Inputs, Key, KeySet, Keys, Operation, PrivateKey, Scheme,
    SignatureFormat, Work, split_encapsulation,
};
use warpseal_cpu::{Batcher, Instructions};
use warpseal_gpu::Lane;

use crate::cases::{Case, Task};
use crate::output::Output;
use crate::secrets::{Role, Secrets};
use crate::vectors;

/// Of messages and plaintexts.
const TEXT_LEN: usize = 32;

/// A case with its secrets.
pub struct Input<'a> {
    case: &'a Case,
    secrets: Secrets,
    items: usize,
    /// The batch; for presigning, one that the entries can sign.
    work: Option<Work>,
    /// The secret columns, but for the keys that items share.
    columns: Vec<Column>,
}

impl Case {
    /// So many items with these secrets. Each brings its own key, except in RSA.
    pub fn input(&self, secrets: Secrets, items: usize) -> Result<Input<'_>> {
        let texts = || Column::fixed(TEXT_LEN, secrets.bytes(TEXT_LEN, Role::Text, items));
        let mut columns = Vec::new();
        let batch = match self.task {
            Task::Calculate(group, calculation, _) => {
                for index in 0..calculation.operands().len() {
                    let integers = secrets.integers(group.curve(), Role::Operand(index), items);
                    columns.push(Column::fixed(Element::Scalar.value_len(group), integers)?);
                }
                None
            }
            #[cfg(feature = "testing")]
            Task::Leak(_) => {
                columns.push(texts()?);
                None
            }
            Task::HashToCurve => {
                columns.push(texts()?);
                None
            }
            Task::Batch(Operation::Encrypt) => {
                columns.push(texts()?);
                let key = self.shared_key(Secrets::Least)?;
                Some(self.padded(Batch::encrypt(self.scheme, &key, columns[0].clone())))
            }
            Task::Presign => {
                let messages = self.messages(None, items);
                Some(Batch::sign(self.scheme, &self.shared_key(secrets)?, messages))
            }
            Task::Batch(Operation::Encapsulate) => {
                let seeds = self.raw_keys(secrets, items)?.context("its keys have seeds")?;
                let keys = Keys::per_item(on_cpu(Batch::public_keys(self.scheme, seeds))?);
                Some(Batch::encapsulate(self.scheme, keys))
            }
            _ => Some(match self.raw_keys(secrets, items)? {
                None => {
                    self.batch(Keys::one(self.shared_key(secrets)?), None, secrets, texts()?)?
                }
                Some(raw) => {
                    columns.push(raw);
                    let keys = Keys::per_item(columns[0].clone());
                    self.batch(keys, Some(&columns[0]), secrets, texts()?)?
                }
            }),
        };
        Ok(Input { case: self, secrets, items, work: batch.map(Work::new).transpose()?, columns })
    }

    /// One item under a key that has been loaded, if the case has one that brings its own.
    pub fn input_with_loaded_key(&self) -> Result<Option<Input<'_>>> {
        use Operation::{Agree, Decapsulate, Decrypt, Sign};
        if self.bits > 0 || !matches!(self.task, Task::Batch(Sign | Agree | Decrypt | Decapsulate))
        {
            return Ok(None);
        }
        let (secrets, texts) = (Secrets::Least, Column::from(vec![[1; TEXT_LEN]]));
        let batch = self.batch(Keys::one(self.shared_key(secrets)?), None, secrets, texts)?;
        let work = Some(Work::new(batch)?);
        Ok(Some(Input { case: self, secrets, items: 1, work, columns: Vec::new() }))
    }

    fn shared_key(&self, secrets: Secrets) -> Result<PrivateKey> {
        let Some(raw) = self.raw_keys(secrets, 1)? else { return secrets.rsa_key(self.bits) };
        Ok(PrivateKey::from_bytes(self.scheme.key_type(), raw.as_bytes())?)
    }

    /// Scalars or seeds, for a scheme whose keys are such.
    fn raw_keys(&self, secrets: Secrets, items: usize) -> Result<Option<Column>> {
        let (width, bytes) = match (self.scheme.curve(), self.scheme.parameter_set()) {
            (Some(curve), _) => (curve.width, secrets.keys(curve, items)),
            (_, Some(set)) => (set.seed_len, secrets.bytes(set.seed_len, Role::Key, items)),
            _ => return Ok(None),
        };
        Ok(Some(Column::fixed(width, bytes)?))
    }

    /// A batch that uses private `keys`, which are `raw` unless they are shared.
    fn batch(
        &self,
        keys: Keys,
        raw: Option<&Column>,
        secrets: Secrets,
        texts: Column,
    ) -> Result<Batch> {
        let (scheme, items) = (self.scheme, texts.len());
        let public_keys = |raw: Column| on_cpu(Batch::public_keys(scheme, raw));
        let sign = |keys, raw| {
            let batch = Batch::sign(scheme, keys, self.messages(raw, items));
            if scheme == Scheme::Ed25519ctx { batch.context("context") } else { batch }
        };
        Ok(match self.task {
            Task::Batch(Operation::Sign) => sign(keys, None),
            Task::SignDeterministically => sign(keys, raw).deterministic(true),
            Task::SignRecoverably => {
                sign(keys, None).signature_format(SignatureFormat::Recoverable)
            }
            Task::Batch(Operation::PublicKey) => {
                Batch::public_keys(scheme, raw.context("the keys are loaded")?.clone())
            }
            Task::Batch(Operation::Agree) => {
                let peer = self.shared_key(Secrets::Key(u64::from(u32::MAX)))?;
                let peers = std::iter::repeat_n(peer.public_key().as_bytes(), items);
                Batch::agree(scheme, keys, peers.collect::<Column>())
            }
            Task::Batch(operation @ (Operation::Decrypt | Operation::Decapsulate)) => {
                let to = raw.map(|raw| public_keys(raw.clone()).map(Keys::per_item)).transpose()?;
                let (to, decrypts) =
                    (to.unwrap_or_else(|| keys.clone()), operation == Operation::Decrypt);
                let ciphertexts = match decrypts {
                    true => on_cpu(self.padded(Batch::encrypt(scheme, to, texts)))?,
                    false => {
                        let made = on_cpu(Batch::encapsulate(scheme, to))?;
                        made.iter().map(|value| split_encapsulation(value).0).collect()
                    }
                };
                let damaged = ciphertexts.iter().enumerate().map(|(index, ciphertext)| {
                    let mut bytes = ciphertext.to_vec();
                    bytes[100] ^= u8::from(secrets == Secrets::Extremes && index % 2 == 1);
                    // It is a ciphertext.
                    declassify(&mut bytes[..]);
                    bytes
                });
                let open = if decrypts { Batch::decrypt } else { Batch::decapsulate };
                self.padded(open(scheme, keys, damaged.collect::<Column>()))
            }
            task => bail!("{task:?} takes no private keys"),
        })
    }

    fn padded(&self, batch: Batch) -> Batch {
        if self.scheme.row().has_masks { batch.oaep_hash(self.hash) } else { batch }
    }

    /// The same message for every item. But RFC 6979 draws again for a third of all on
    /// brainpoolP256r1, which is no secret, so each of `keys` gets the first that it does not.
    fn messages(&self, keys: Option<&Column>, items: usize) -> Inputs {
        let keys = keys.filter(|_| self.scheme == Scheme::EcdsaBrainpoolP256r1);
        let message = |item| {
            let mut all = (0..=u8::MAX).map(|byte| [byte; TEXT_LEN]);
            let key = keys.and_then(|keys| keys.get(item));
            let found = all.find(|it| key.is_none_or(|key| self.first_nonce(key, it).is_some()));
            found.unwrap_or_default()
        };
        Inputs::messages(self.hash, (0..items).map(message).collect::<Vec<_>>())
    }

    /// The start of RFC 6979's first candidate, if that and the digest are surely below the order.
    fn first_nonce(&self, key: &[u8], message: &[u8]) -> Option<Vec<u8>> {
        let algorithm = match self.hash {
            Hash::Sha224 => hmac::HMAC_SHA224,
            Hash::Sha256 => hmac::HMAC_SHA256,
            Hash::Sha384 => hmac::HMAC_SHA384,
            _ => hmac::HMAC_SHA512,
        };
        let mac = |key: &[u8], pieces: &[&[u8]]| {
            hmac::sign(&hmac::Key::new(algorithm, key), &pieces.concat()).as_ref().to_vec()
        };
        let (digest, mut z) = (self.hash.digest(message).unwrap_or_default(), vec![0; key.len()]);
        let curve = self.scheme.curve()?;
        DigestFit::of(self.scheme, curve).write(&digest, &mut z);
        let (mut k, mut v) = (vec![0; digest.len()], vec![1; digest.len()]);
        for step in 0..2 {
            k = mac(&k, &[&v, &[step], key, &z]);
            v = mac(&k, &[&v]);
        }
        Some(mac(&k, &[&v])).filter(|nonce| z[0].max(nonce[0]) < curve.order[0])
    }
}

fn on_cpu(batch: Batch) -> Result<Column> {
    let results = warpseal_cpu::run_batch(batch)?;
    ensure!(results.all_ok(), "the CPU could not prepare an input");
    Ok(results.values().clone())
}

impl Input<'_> {
    /// Its batch, if it is one.
    pub fn work(&self) -> Option<&Work> {
        self.work.as_ref()
    }

    /// Where its secrets lie. RSA's are those that go to a card: AWS-LC has its own copy.
    pub fn secret_bytes(&self) -> Vec<&[u8]> {
        let work = self.work.iter().filter(|work| work.has_private_keys());
        let keys = work.map(Work::keys).flat_map(KeySet::shared).filter_map(Key::private_key);
        let keys = keys.flat_map(|key| match key.rsa() {
            Some(key) => [key.halves().unwrap_or_default(), &[]],
            None => [key.danger_secret_bytes(), key.danger_expanded()],
        });
        self.columns.iter().map(Column::as_bytes).chain(keys).collect()
    }

    /// A seed and nonces of its secrets' class, for a test that can give them.
    pub fn randomness(&self) -> ([u8; 32], Vec<u8>) {
        let seed = self.secrets.bytes(32, Role::Nonce, 1);
        let nonces = |curve| self.secrets.integers(curve, Role::Nonce, self.items);
        let nonces = self.case.scheme.curve().map(nonces).unwrap_or_default();
        (std::array::from_fn(|index| seed[index]), nonces)
    }

    /// Computes it on a lane whose device has the case's settings. The entries that presigning makes
    /// are spent on the CPU.
    pub fn run(&self, lane: &mut Lane) -> Result<Output> {
        match (self.case.task, &self.work) {
            (Task::Calculate(group, calculation, method), _) => {
                vectors::calculate(lane, (group, calculation, method), &self.columns)
            }
            (Task::Presign, _) => self.presign(lane, Instructions::best()),
            (_, Some(work)) => Output::on_lane(work, lane),
            #[cfg(feature = "testing")]
            (Task::Leak(step), _) => {
                let values = lane.run_leaky(step, self.columns[0].as_bytes())?;
                Ok(Output { statuses: vec![0; self.items], values })
            }
            _ => vectors::hash(lane, &self.columns[0]),
        }
    }

    /// Signs with entries from a lane, which these instructions finish.
    pub fn presign(&self, lane: &mut Lane, instructions: Instructions) -> Result<Output> {
        let work = self.work.as_ref().context("it is no batch")?;
        let mut entries = vec![0; self.items * warpseal_cpu::entry_len(work.scheme())];
        lane.presign(work.scheme(), &mut [&mut entries])?;
        Output::of(work, |mut part| {
            warpseal_cpu::finish_presigned(&mut part, &entries, instructions);
            Ok(())
        })
    }

    /// Computes it on the CPU tier, unless only a card has it.
    pub fn run_on_cpu(&self) -> Result<Option<Output>> {
        Ok(Some(match (self.case.task, &self.work) {
            (Task::Calculate(group, calculation, _), _) => {
                vectors::calculate_on_cpu(group, calculation, &self.columns)
            }
            (Task::HashToCurve, _) => vectors::hash_on_cpu(&self.columns[0])?,
            (Task::Presign, _) | (_, None) => return Ok(None),
            (_, Some(work)) => Output::of(work, |mut part| {
                warpseal_cpu::run(&mut part);
                Ok(())
            })?,
        }))
    }

    /// Computes it by the CPU tier's batched arithmetic, if that takes all its items.
    pub fn run_together(&self, batcher: &Batcher) -> Result<Option<Output>> {
        Ok(match (self.case.task, &self.work) {
            (Task::Calculate(group, calculation, _), _)
                if calculation.is_scalar_multiplication() =>
            {
                Some(vectors::multiply_together(batcher, group, &self.columns))
            }
            (Task::Presign, _) | (_, None) => None,
            (_, Some(work)) if work.on_curve().is_none() => None,
            (_, Some(work)) => {
                let mut settled = 0;
                let output = Output::of(work, |part| {
                    settled = batcher.run(&mut [part]);
                    Ok(())
                })?;
                (settled == self.items).then_some(output)
            }
        })
    }

    /// Fails unless the CPU confirms every item, so that no test passes on work that was not done.
    pub fn confirm(&self, output: &mut Output) -> Result<()> {
        match &self.work {
            Some(work) => output.confirm(work),
            None => {
                let is_right = self.run_on_cpu()?.is_none_or(|due| due == *output);
                is_right.then_some(()).context("the CPU found a wrong result")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use num_bigint::BigUint;

    use super::*;

    #[test]
    fn deterministic_signing_takes_its_first_candidate() {
        let wanted = (Scheme::EcdsaBrainpoolP256r1, Task::SignDeterministically);
        let mut items = 0;
        for case in Case::all().iter().filter(|case| (case.scheme, case.task) == wanted) {
            let input = case.input(Secrets::Random(0), 16).unwrap();
            let (work, output) = (input.work().unwrap(), input.run_on_cpu().unwrap().unwrap());
            for (index, signature) in output.values.chunks(64).enumerate() {
                let (key, mut digest) = (work.raw_key(index), [0; 32]);
                work.on_curve().unwrap().digest(index, &mut digest).unwrap();
                let numbers = [
                    key,
                    &digest,
                    &signature[..32],
                    &signature[32..],
                    case.scheme.curve().unwrap().order,
                ];
                let [d, z, r, s, n] = numbers.map(BigUint::from_bytes_be);
                let nonce = (z + r * d) * s.modinv(&n).unwrap() % n;
                let first = case.first_nonce(key, work.input(index).unwrap()).unwrap();
                assert_eq!(nonce >> 32, BigUint::from_bytes_be(&first[..28]));
                items += 1;
            }
        }
        assert_eq!(items, 4 * 16);
    }
}
