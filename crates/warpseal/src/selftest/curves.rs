//! The tests that both families of curves share: their own cases, and random batches.

use warpseal_core::{
    Batch, Column, Error, Inputs, Key, Keys, Kind, Operation, PrivateKey, Scheme, SignatureFormat,
    Status,
};

use super::family::{Capacity, Register, Tests};
use super::trial::{Run, Trial, bytes, kind, on_cpu, signs, work};
use crate::failure::Failure;

/// A family of curves.
pub(super) trait Cases {
    fn known_answers(scheme: Scheme) -> Vec<Trial>;
    fn edge_cases(scheme: Scheme) -> Result<Vec<Trial>, Failure>;
}

impl<C: Cases> Tests for C {
    fn short(&self, scheme: Scheme, run: &mut Run<'_>) -> Result<(), Failure> {
        C::known_answers(scheme).iter().try_for_each(|trial| trial.check(run).map(drop))?;
        round_trip(scheme, run, 33, 4).map(drop)
    }

    fn full(
        &self,
        scheme: Scheme,
        run: &mut Run<'_>,
        register: &mut Register<'_>,
        passed: &mut dyn FnMut(&str),
    ) -> Result<(), Failure> {
        let mut check_all = |trials: &[Trial]| -> Result<usize, Failure> {
            trials.iter().map(|trial| trial.check(run)).sum()
        };
        passed(&format!("{} known answers", check_all(&C::known_answers(scheme))?));

        let edges = C::edge_cases(scheme)?;
        let mut cases = check_all(&edges)?;
        let could_use_tables = |trial: &&Trial| {
            let (request, keys) = trial.batch.parts();
            request.operation == Operation::Verify && !keys.shared().is_empty()
        };
        for trial in edges.iter().filter(could_use_tables) {
            trial
                .batch
                .parts()
                .1
                .shared()
                .iter()
                .map(Key::public_key)
                .try_for_each(&mut *register)?;
            cases += trial.check(run)?;
        }
        passed(&format!("{cases} constructed cases"));

        let sizes = [0, 1, 31, 32, 33, 127, 129, 513];
        let confirmed = sizes.iter().map(|items| round_trip(scheme, run, *items, *items));
        let confirmed: usize = confirmed.sum::<Result<_, _>>()?;
        passed(&format!("random batches of {sizes:?} items, {confirmed} results confirmed"));
        Ok(())
    }

    fn large(
        &self,
        scheme: Scheme,
        run: &mut Run<'_>,
        capacity: &Capacity<'_>,
    ) -> Result<String, Failure> {
        let mut sizes: Vec<_> = scheme
            .operations()
            .iter()
            .map(|operation| capacity(Kind::new(scheme, *operation)) + 1)
            .collect();
        sizes.sort_unstable();
        sizes.dedup();
        let confirmed = sizes.iter().map(|items| round_trip(scheme, run, *items, 500));
        let confirmed: usize = confirmed.sum::<Result<_, _>>()?;
        Ok(format!("random batches of {sizes:?} items, {confirmed} results confirmed"))
    }

    fn lone_items(&self, scheme: Scheme) -> Result<Vec<(Kind, Batch)>, Failure> {
        let key = PrivateKey::generate(scheme.key_type())?;
        let public_key: Column = [key.public_key().as_bytes()].iter().collect();
        let mut batches = vec![Batch::public_keys(scheme, scalars(scheme, 1)?)];
        if signs(scheme) {
            let hash = scheme.default_hash();
            let digest: Column = [vec![1; hash.digest_len().unwrap_or(32)]].iter().collect();
            let inputs = Inputs::digests(hash, digest.clone());
            let sign = in_context(Batch::sign(scheme, &key, inputs.clone()));
            let signature = on_cpu(&sign)?.values().clone();
            if scheme.offers(Operation::Recover) {
                let signed = on_cpu(&sign.clone().signature_format(SignatureFormat::Recoverable))?;
                batches.push(Batch::recover(scheme, inputs.clone(), signed.values().clone()));
            }
            if scheme.offers(Operation::Encrypt) {
                let encrypt = Batch::encrypt(scheme, key.public_key(), digest);
                batches.extend([
                    Batch::decrypt(scheme, &key, on_cpu(&encrypt)?.values().clone()),
                    encrypt,
                ]);
            }
            batches.extend([
                sign,
                in_context(Batch::verify(scheme, Keys::per_item(public_key), inputs, signature)),
            ]);
        } else {
            batches.push(Batch::agree(scheme, &key, public_key));
        }
        batches.into_iter().map(|batch| Ok((kind(&batch)?, batch))).collect()
    }
}

/// Runs each of a scheme's operations on `items` random items, each with a key of its own. The CPU
/// confirms about `sample` results of each step; the count of those is returned.
fn round_trip(
    scheme: Scheme,
    run: &mut Run<'_>,
    items: usize,
    sample: usize,
) -> Result<usize, Failure> {
    let mut confirmed = 0;
    let mut step = |batch: Batch, due: &dyn Fn(usize) -> Status| {
        let (work, results) = (work(&batch)?, run(batch)?);
        let wrong = |index| {
            Failure::WrongResult(format!(
                "{} of {items} random items is wrong at {index}",
                work.operation()
            ))
        };
        if let Some(index) =
            (0..items).find(|i| results.status_codes().get(*i) != Some(&due(*i).code()))
        {
            return Err(wrong(index));
        }
        // From the end, where the last launch and the last warp are only partly filled.
        for index in (0..items).rev().step_by(items.div_ceil(sample.max(1)).max(1)) {
            let value = results.values().get(index).unwrap_or_default();
            if !warpseal_cpu::confirm(&work, index, due(index), value) {
                return Err(wrong(index));
            }
            confirmed += 1;
        }
        Ok(results.values().clone())
    };

    let all_ok = &|_| Status::Ok;
    let same = |what: &str, found: &Column, due: &[u8]| match found.as_bytes() == due {
        true => Ok(()),
        false => Err(Failure::WrongResult(format!("{items} random {what} do not come out even"))),
    };
    let hash = scheme.default_hash();
    let digest_len = hash.digest_len().unwrap_or(32);
    let (keys, digests) = (scalars(scheme, items)?, bytes(items * digest_len)?);
    let inputs =
        |digests: &[u8]| Inputs::digests(hash, digests.chunks(digest_len).collect::<Column>());
    let public_keys = step(Batch::public_keys(scheme, keys.clone()), all_ok)?;
    if !signs(scheme) {
        // Both sides of each exchange must find the same secret.
        let others = scalars(scheme, items)?;
        let peers = step(Batch::public_keys(scheme, others.clone()), all_ok)?;
        let ours = step(Batch::agree(scheme, Keys::per_item(keys), peers), all_ok)?;
        let theirs = step(Batch::agree(scheme, Keys::per_item(others), public_keys), all_ok)?;
        return same("exchanges", &ours, theirs.as_bytes()).map(|()| confirmed);
    }
    if scheme.offers(Operation::Encrypt) {
        let texts = inputs(&digests).column().clone();
        let sealed =
            step(Batch::encrypt(scheme, Keys::per_item(public_keys.clone()), texts), all_ok)?;
        let opened = step(Batch::decrypt(scheme, Keys::per_item(keys.clone()), sealed), all_ok)?;
        same("encryptions", &opened, &digests)?;
    }
    let sign = in_context(Batch::sign(scheme, Keys::per_item(keys), inputs(&digests)));
    if scheme.offers(Operation::Recover) {
        let signed = step(sign.clone().signature_format(SignatureFormat::Recoverable), all_ok)?;
        let found = step(Batch::recover(scheme, inputs(&digests), signed), all_ok)?;
        same("recoveries", &found, public_keys.as_bytes())?;
    }
    if scheme.can_be_deterministic() {
        step(sign.clone().deterministic(true), all_ok)?;
    }
    let signatures = step(sign, all_ok)?;

    let mut altered = digests;
    altered.iter_mut().skip(2 * digest_len).step_by(3 * digest_len).for_each(|byte| *byte ^= 1);
    let verify = Batch::verify(scheme, Keys::per_item(public_keys), inputs(&altered), signatures);
    step(in_context(verify), &|index| {
        if index % 3 == 2 { Status::InvalidSignature } else { Status::Ok }
    })?;
    Ok(confirmed)
}

/// Gives a batch a context, if it must have one.
fn in_context(batch: Batch) -> Batch {
    let is_needed = batch.parts().0.scheme.row().context.is_some_and(|rule| rule.lengths.0 > 0);
    if is_needed { batch.context("self-test") } else { batch }
}

/// Random private keys.
fn scalars(scheme: Scheme, items: usize) -> Result<Column, Failure> {
    let curve =
        scheme.curve().ok_or_else(|| Error::Unsupported(format!("{scheme} has no curve")))?;
    let mut all = bytes(items * curve.width)?;
    curve.shorten(&mut all);
    Ok(Column::fixed(curve.width, all)?)
}
