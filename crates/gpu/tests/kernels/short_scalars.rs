//! The short scalars with which Ed25519 verifies. A signature's k is a hash, so only these tests
//! reach the rare forms.

use num_bigint::BigUint;
use warpseal_core::curve25519::EDWARDS;
use warpseal_gpu::Lane;
use warpseal_gpu::testing::Columns;
use warpseal_testkit::model::{below, bytes, carry_pattern, integer};

use crate::lanes;

fn run(lane: &mut Lane, step: &'static str, items: &[Vec<u8>], value_len: usize) -> Vec<u8> {
    let columns = Columns { inputs: &items.concat(), ..Columns::default() };
    lane.run_bare((&EDWARDS).into(), &[step], items.len(), columns, value_len).unwrap().0
}

#[test]
fn any_scalar_gets_an_odd_multiplier_and_its_product() {
    let (order, random) = (integer(EDWARDS.order), &mut fastrand::Rng::with_seed(8));
    let (whole, one) = (&order * 8_u8, BigUint::from(1_u8));
    let mut scalars: Vec<_> = (0..1000).map(|_| below(random, &order)).collect();
    // Huge quotients, at the start and later on.
    scalars.extend((0..253).flat_map(|bit| {
        [&one << bit, (&one << bit) - 1_u8, (&whole / 11_u8 + (&one << bit)) % &order]
    }));
    scalars.extend(
        (9..300_u32).flat_map(|divisor| [&whole / divisor, carry_pattern(random, 32) % &order]),
    );
    let inputs: Vec<_> = scalars.iter().map(|k| bytes(k, 32)).collect();
    for lane in &mut lanes() {
        let (values, mut long) = (run(lane, "curve25519_probe/short_scalars", &inputs, 96), 0);
        for (index, (k, found)) in scalars.iter().zip(values.chunks(96)).enumerate() {
            let [t, size, sign] = [0, 32, 64].map(|at| integer(&found[at..at + 32]));
            let product = if sign == one { &whole - &size } else { size.clone() };
            assert!(
                t.bit(0) && t < order && size < order && &t * k % &whole == product % &whole,
                "{k:x}"
            );
            long += usize::from(index < 1000 && t.max(size).bits() > 132);
        }
        assert!(long < 10, "{long} of 1000 random scalars are long");
    }
}

#[test]
fn two_scalars_of_any_lengths_share_their_doublings() {
    let (order, random) = (integer(EDWARDS.order), &mut fastrand::Rng::with_seed(9));
    let mut short = |bits: u64| below(random, &order) >> (253 - bits);
    let lengths = [0, 1, 128, 131, 132, 133, 136, 137, 160, 225, 252, 253];
    let pairs: Vec<_> = lengths.iter().flat_map(|a| lengths.map(|b| (*a, b))).collect();
    let mut pairs: Vec<_> =
        pairs.into_iter().map(|(a, b)| (short(a), short(b) | BigUint::from(1_u8))).collect();
    pairs.push((&order - 1_u8, &order - 2_u8));
    let inputs: Vec<_> = pairs.iter().map(|(a, b)| [bytes(a, 32), bytes(b, 32)].concat()).collect();
    for lane in &mut lanes() {
        for ((a, b), found) in
            pairs.iter().zip(run(lane, "curve25519_probe/both", &inputs, 32).chunks(32))
        {
            let mut scalar = bytes(&((&order - a + b) % &order), 32);
            scalar.reverse();
            let due = EDWARDS.multiply_base(&scalar).unwrap();
            assert!(due.iter().eq(found.iter().rev()), "-{a:x} + {b:x}");
        }
    }
}
