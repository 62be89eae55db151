//! Random batches, compared with the CPU tier.

use warpseal_core::{
    Batch, Column, Curve, Inputs, Keys, Kind, Operation, PrivateKey, Scheme, SignatureFormat,
    Status, fill_random,
};

use super::{Run, kind, on_cpu, rsa, signs, work};

/// Runs each of a scheme's operations on `items` random items, each with a key of its own. The CPU
/// confirms about `sample` results of each step; the count of those is returned.
pub(super) fn round_trip(
    scheme: Scheme,
    run: &mut Run<'_>,
    items: usize,
    sample: usize,
) -> Result<usize, String> {
    let mut confirmed = 0;
    let mut step = |batch: Batch, due: &dyn Fn(usize) -> Status| {
        let (work, results) = (work(&batch)?, run(batch)?);
        let wrong =
            |index| format!("{} of {items} random items is wrong at {index}", work.operation());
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
        false => Err(format!("{items} random {what} do not come out even")),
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

/// Round trips of just over what one launch of each operation holds.
pub(crate) fn large(
    scheme: Scheme,
    run: &mut Run<'_>,
    capacity: impl Fn(Kind) -> usize,
) -> Result<String, String> {
    if scheme.is_rsa() {
        return rsa::large(scheme, run, capacity);
    }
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

/// A valid batch of one item for each operation that is worth timing.
pub(crate) fn lone_items(scheme: Scheme) -> Result<Vec<(Kind, Batch)>, String> {
    if scheme.is_rsa() {
        return rsa::lone_items(scheme);
    }
    let key = PrivateKey::generate(scheme.key_type()).map_err(|error| error.to_string())?;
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

/// Gives a batch a context, if it must have one.
fn in_context(batch: Batch) -> Batch {
    if batch.parts().0.scheme == Scheme::Ed25519ctx { batch.context("self-test") } else { batch }
}

/// Random private keys.
fn scalars(scheme: Scheme, items: usize) -> Result<Column, String> {
    let width = Curve::of(scheme.key_type()).width;
    let mut all = bytes(items * width)?;
    Curve::of(scheme.key_type()).shorten(&mut all);
    Column::fixed(width, all).map_err(|error| error.to_string())
}

pub(super) fn bytes(len: usize) -> Result<Vec<u8>, String> {
    let mut bytes = vec![0; len];
    fill_random(&mut bytes).map_err(|error| error.to_string())?;
    Ok(bytes)
}
