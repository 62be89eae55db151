//! Whether each wipe of the stack reaches as deep as the work before it. That depends on what the
//! compiler inlines, so `make test-full` runs these in a release build too.

use std::os::unix::fs::FileExt;

use warpseal::arithmetic::Group;
use warpseal::{Batch, Column, Inputs, Keys, Operation, Scheme, Status};
use warpseal_core::arithmetic::Calculation;
use warpseal_core::{Algorithm, Part, Work};
use warpseal_cpu::arithmetic::calculate;
use warpseal_cpu::{Batcher, Instructions, LIBRARY_STACK, finish_presigned, leaving_no_trace};

use crate::host_memory::{PAGE, key_of, secret_of};
use crate::sign;

/// How many words `compute` leaves on the stack. Its secrets lie in forms that no search knows, so
/// this looks for anything at all. The calls that wipe leave a few words of their own.
fn words_left_by(compute: impl FnOnce()) -> usize {
    const DEPTH: usize = 256 << 10;
    #[inline(never)]
    fn clear() -> u64 {
        let below = [0_u8; DEPTH];
        std::hint::black_box(&below).as_ptr() as u64
    }
    let memory = std::fs::File::open("/proc/self/mem").unwrap();
    let mut stack = vec![0; DEPTH - PAGE];
    let start = clear();
    compute();
    memory.read_exact_at(&mut stack, start).unwrap();
    stack.chunks(8).filter(|word| *word != [0; 8]).count()
}

fn words_left(batch: Batch, compute: impl FnOnce(Part<'_>)) -> usize {
    let work = &Work::new(batch).unwrap();
    let (mut statuses, mut values) = work.buffers();
    let part = Part { work, start: 0, statuses: &mut statuses, values: &mut values };
    let left = words_left_by(|| compute(part));
    assert!(statuses.iter().all(|status| *status == 0));
    left
}

/// One item of each operation that a scheme does with a private key, but for decrypting.
fn private_items(scheme: Scheme) -> Vec<Batch> {
    let (key, mut batches) = (&crate::key(scheme), Vec::new());
    if scheme.offers(Operation::Sign) {
        batches.push(sign(scheme, key, 1));
    }
    if scheme.algorithm() == Algorithm::Ecdsa {
        batches.push(sign(scheme, key, 1).deterministic(true));
    }
    if scheme.offers(Operation::Agree) {
        batches.push(Batch::agree(scheme, key, Column::from_iter([key.public_key().as_bytes()])));
    }
    if scheme.curve().is_some() {
        batches.push(Batch::public_keys(scheme, Column::from_iter([key.danger_secret_bytes()])));
    }
    batches
}

#[test]
fn no_library_leaves_anything_below_what_is_wiped() {
    for scheme in Scheme::ALL.iter().copied().filter(|scheme| !scheme.is_symmetric()) {
        for batch in private_items(scheme) {
            // The first use of a curve computes its public tables, deeper down.
            let results = warpseal_cpu::run_batch(batch.clone()).unwrap();
            let (work, value) = (&Work::new(batch.clone()).unwrap(), results.item(0).unwrap());
            let again = &mut value.to_vec();
            let mut as_gpu = || _ = warpseal_cpu::compute_as_gpu((work, 0), (&[1; 32], 0), again);
            let confirm = || assert!(warpseal_cpu::confirm(work, 0, Status::Ok, value));
            as_gpu();
            confirm();
            let left = [
                words_left(batch, |mut part| warpseal_cpu::run(&mut part)),
                words_left_by(as_gpu),
                words_left_by(confirm),
            ];
            assert!(left.iter().all(|it| *it < 8), "{left:?} of {scheme} {}", work.operation());
        }
    }
}

#[test]
fn no_multiplication_by_a_library_leaves_anything_below_what_is_wiped() {
    for &group in Group::ALL {
        let (scalar, len) = (&vec![7; group.curve().width][..], group.curve().point_len());
        let (point, product) = (&mut vec![0; len], &mut vec![0; len]);
        calculate(group, Calculation::MultiplyBase, &[Ok(scalar)], point).unwrap();
        for calculation in [Calculation::MultiplyBase, Calculation::Multiply] {
            let operands = &[Ok(scalar), Ok(&point[..])][..calculation.operands().len()];
            let multiply = || calculate(group, calculation, operands, product).unwrap();
            let left = words_left_by(|| leaving_no_trace::<LIBRARY_STACK, _>(multiply));
            assert!(left < 8, "{left} words of {group:?} {calculation:?}");
        }
    }
}

#[test]
fn a_pass_leaves_nothing_on_the_stack_below_what_it_wipes() {
    for instructions in [Instructions::Portable, Instructions::best()] {
        let batcher = Batcher::eager(instructions);
        let (signer, other) = (key_of(Scheme::EcdsaP521), key_of(Scheme::EcdhP521));
        let peers: Column = [other.public_key().as_bytes(); 9].iter().collect();
        let signs = [
            sign(Scheme::EcdsaP521, &signer, 9),
            sign(Scheme::Ed25519, &key_of(Scheme::Ed25519), 9),
        ];
        for batch in signs.into_iter().chain([Batch::agree(Scheme::EcdhP521, &other, peers)]) {
            let scheme = batch.parts().0.scheme;
            let left = words_left(batch, |part| assert_eq!(batcher.run(&mut [part]), 9));
            assert!(left < 8, "{left} words of {scheme} with {instructions}");
        }
    }
}

#[test]
fn finishing_presigned_signatures_leaves_nothing_on_the_stack() {
    for instructions in [Instructions::Portable, Instructions::best()] {
        for scheme in Scheme::ALL.iter().copied().filter(|scheme| scheme.can_presign()) {
            let entries = secret_of(scheme).repeat(2 * 9);
            let digests = vec![vec![7; scheme.default_hash().digest_len().unwrap()]; 9];
            let digests = Inputs::digests(scheme.default_hash(), Column::from_iter(digests));
            let messages = Inputs::messages(scheme.default_hash(), vec![[7; 300]; 9]);
            let left = |batch| {
                words_left(batch, |mut part| finish_presigned(&mut part, &entries, instructions))
            };
            // The first use of a curve computes its public constants, deeper down.
            left(Batch::sign(scheme, &key_of(scheme), digests.clone()));
            let two_keys = Keys::indexed(vec![key_of(scheme); 2], vec![0, 1, 0, 1, 0, 1, 0, 1, 0]);
            let low_s = scheme.algorithm() == Algorithm::Ecdsa;
            for (case, batch) in [
                ("digests", Batch::sign(scheme, &key_of(scheme), digests.clone())),
                ("two keys", Batch::sign(scheme, two_keys, digests.clone())),
                ("low s", Batch::sign(scheme, &key_of(scheme), digests).low_s(low_s)),
                ("messages", Batch::sign(scheme, &key_of(scheme), messages)),
            ] {
                let left = left(batch);
                assert!(left < 8, "{left} words of {scheme} with {instructions} and {case}");
            }
        }
    }
}
