//! The products that finish a presigned signature, against big integers.

use num_bigint::BigUint;
use warpseal_batched::{Instructions, Integer, Modulus, arithmetic, model_kept_its_bounds};

fn words<const N: usize>(integer: &BigUint) -> [u64; N] {
    Integer::from_be(&integer.to_bytes_be()).low()
}

/// Often near the bound, or with long runs of zeros and ones, which carries cross.
fn below(bound: &BigUint, random: &mut fastrand::Rng) -> BigUint {
    let power = |random: &mut fastrand::Rng| BigUint::from(1_u8) << random.u64(..=bound.bits());
    let value = match random.u8(..5) {
        0 => BigUint::from(random.u8(..3)),
        1 => power(random) - 1_u8,
        2 => (power(random) - 1_u8) ^ (power(random) - 1_u8),
        _ => BigUint::from_bytes_be(&Vec::from_iter((0..80).map(|_| random.u8(..)))),
    } % bound;
    if random.bool() { value } else { bound - 1_u8 - value }
}

fn check<const N: usize>(name: &str) {
    let order = arithmetic(name, Instructions::Portable).unwrap().order().value();
    let (modulus, mut bytes) = (Modulus::<N>::new(order), [0; 72]);
    order.write_be(&mut bytes);
    let (n, radix) = (BigUint::from_bytes_be(&bytes), BigUint::from(1_u8) << (64 * N));
    let (inverse, random) = (radix.modinv(&n).unwrap(), &mut fastrand::Rng::with_seed(18));
    let bounds = [n.clone(), radix.clone(), (&n << 1_u8).min(radix), n.clone()];
    for round in 0..2000 {
        let items = [(); 8].map(|()| bounds.each_ref().map(|bound| below(bound, random)));
        let due = items.each_ref().map(|[a, b, c, d]| (a * b * &inverse + c) * d * &inverse % &n);
        let (items, count) = (items.map(|item| item.each_ref().map(words)), 1 + round % 8);
        for instructions in [Instructions::Portable, Instructions::best(), Instructions::Model] {
            let found = modulus.finish(instructions, &items, count);
            let due = &due.each_ref().map(words::<N>)[..count];
            assert_eq!(&found[..count], due, "{name} with {instructions:?}: {items:x?}");
        }
    }
    assert!(model_kept_its_bounds());
}

#[test]
fn every_order_gives_the_products_of_big_integers() {
    ["p224", "p256", "secp256k1", "brainpoolp256r1"].into_iter().for_each(check::<4>);
    check::<6>("p384");
    check::<9>("p521");
}
