//! Random batches, compared with the CPU tier.

use warpseal_core::{
    Batch, Column, Curve, Inputs, Keys, Kind, Part, PrivateKey, Results, Scheme, Status, Tier,
    fill_random,
};

use super::{Run, kind, signs, work};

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

    let hash = scheme.default_hash();
    let digest_len = hash.digest_len().unwrap_or(32);
    let (keys, digests) = (scalars(scheme, items)?, bytes(items * digest_len)?);
    let inputs =
        |digests: &[u8]| Inputs::digests(hash, digests.chunks(digest_len).collect::<Column>());
    let public_keys = step(Batch::public_keys(scheme, keys.clone()), &|_| Status::Ok)?;
    if !signs(scheme) {
        // Both sides of each exchange must find the same secret.
        let others = scalars(scheme, items)?;
        let peers = step(Batch::public_keys(scheme, others.clone()), &|_| Status::Ok)?;
        let ours = step(Batch::agree(scheme, Keys::per_item(keys), peers), &|_| Status::Ok)?;
        let theirs =
            step(Batch::agree(scheme, Keys::per_item(others), public_keys), &|_| Status::Ok)?;
        let agreed = ours.as_bytes() == theirs.as_bytes();
        return agreed
            .then_some(confirmed)
            .ok_or_else(|| format!("{items} random exchanges do not agree"));
    }
    let sign = Batch::sign(scheme, Keys::per_item(keys), inputs(&digests));
    step(sign.clone().deterministic(true), &|_| Status::Ok)?;
    let signatures = step(sign, &|_| Status::Ok)?;

    let mut altered = digests;
    altered.iter_mut().skip(2 * digest_len).step_by(3 * digest_len).for_each(|byte| *byte ^= 1);
    let verify = Batch::verify(scheme, Keys::per_item(public_keys), inputs(&altered), signatures);
    step(verify, &|index| if index % 3 == 2 { Status::InvalidSignature } else { Status::Ok })?;
    Ok(confirmed)
}

/// Round trips of just over what one launch of each operation holds.
pub(crate) fn large(
    scheme: Scheme,
    run: &mut Run<'_>,
    capacity: impl Fn(Kind) -> usize,
) -> Result<String, String> {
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
    let key = PrivateKey::generate(scheme.key_type()).map_err(|error| error.to_string())?;
    let public_key: Column = [key.public_key().as_bytes()].iter().collect();
    let mut batches = vec![Batch::public_keys(scheme, scalars(scheme, 1)?)];
    if signs(scheme) {
        let inputs = Inputs::messages(scheme.default_hash(), vec![[0; 32]]);
        let sign = Batch::sign(scheme, &key, inputs.clone());
        let signature = on_cpu(&sign)?.values().clone();
        batches
            .extend([sign, Batch::verify(scheme, Keys::per_item(public_key), inputs, signature)]);
    } else {
        batches.push(Batch::agree(scheme, &key, public_key));
    }
    batches.into_iter().map(|batch| Ok((kind(&batch)?, batch))).collect()
}

fn on_cpu(batch: &Batch) -> Result<Results, String> {
    let work = &work(batch)?;
    let (mut statuses, mut values) = (vec![0; work.len()], vec![0; work.len() * work.value_len()]);
    warpseal_cpu::run(&mut Part { work, start: 0, statuses: &mut statuses, values: &mut values });
    Ok(work.results(statuses.into(), values.into(), Tier::Cpu))
}

/// Random private keys. A clear top bit keeps them below every curve's order.
fn scalars(scheme: Scheme, items: usize) -> Result<Column, String> {
    let width = Curve::of(scheme.key_type()).width;
    let mut all = bytes(items * width)?;
    all.iter_mut().step_by(width).for_each(|top| *top &= 0x7f);
    Column::fixed(width, all).map_err(|error| error.to_string())
}

fn bytes(len: usize) -> Result<Vec<u8>, String> {
    let mut bytes = vec![0; len];
    fill_random(&mut bytes).map_err(|error| error.to_string())?;
    Ok(bytes)
}
