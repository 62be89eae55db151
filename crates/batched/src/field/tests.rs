//! Every form of every field, against plain big integers.

use num_bigint::BigUint;
use warpseal_testkit::model::carry_pattern;

use super::{Field, Limbs, MOST_ITEMS, Prime, Words, inverse, invert_all};
use crate::curves::*;
use crate::integer::Integer;
use crate::vector::{Model, model_kept_its_bounds};

fn number(integer: &Integer) -> BigUint {
    let mut bytes = [0; 72];
    integer.write_be(&mut bytes);
    BigUint::from_bytes_be(&bytes)
}

/// An element, and what it should be for each item.
#[derive(Clone)]
struct Pair<F>(F, Vec<BigUint>);

/// Results become operands, so every operation meets the others' unreduced values.
fn compare<F: Field>() {
    let (p, mut random) = (number(&F::Prime::VALUE), fastrand::Rng::with_seed(1));
    let mut edges = vec![BigUint::ZERO, 1_u8.into(), &p - 1_u8, &p - 2_u8, &p >> 1];
    for bits in (0..p.bits()).filter(|bits| bits % 52 == 0 || bits % 64 == 0) {
        edges.extend([(BigUint::from(1_u8) << bits) - 1_u8, &p - (BigUint::from(1_u8) << bits)]);
    }
    edges.extend((0..20).map(|_| carry_pattern(&mut random, 72) % &p));
    // These have such patterns in Montgomery's form.
    let radix = BigUint::from(1_u8) << (F::WORDS * if F::ITEMS == 1 { 64 } else { 52 });
    let unit = radix.modinv(&p).unwrap();
    edges.extend(edges.clone().iter().map(|edge| edge * &unit % &p));

    let fresh = |random: &mut fastrand::Rng| {
        let due = Vec::from_iter((0..F::ITEMS).map(|_| edges[random.usize(..edges.len())].clone()));
        Pair(F::load(|item| Integer::from_be(&due[item].to_bytes_be())), due)
    };
    let mut pool = Vec::from_iter((0..6).map(|_| fresh(&mut random)));
    for _ in 0..3000 {
        let [a, b, c] = [(); 3].map(|()| pool[random.usize(..pool.len())].clone());
        let each = |due: &dyn Fn(&BigUint, &BigUint, &BigUint) -> BigUint| {
            Vec::from_iter((0..F::ITEMS).map(|item| due(&a.1[item], &b.1[item], &c.1[item]) % &p))
        };
        let (x, y, z) = (&a.0, &b.0, &c.0);
        let next = match random.u8(..10) {
            0 => Pair(x.times(y), each(&|a, b, _| a * b)),
            1 => Pair(x.square(), each(&|a, _, _| a * a)),
            2 => Pair(x.half(), each(&|a, _, _| a * ((&p + 1_u8) >> 1))),
            3 => Pair(x.minus(y), each(&|a, b, _| a + &p - b)),
            4 => Pair(F::sum([x, y, z], []), each(&|a, b, c| a + b + c)),
            5 => Pair(F::sum([x], [y, z, z]), each(&|a, b, c| a + 3_u8 * &p - b - 2_u8 * c)),
            6 => Pair(x.negated_if(!0), each(&|a, _, _| &p - a)),
            _ => fresh(&mut random),
        };
        for (item, due) in next.1.iter().enumerate() {
            assert_eq!(number(&next.0.integers()[item]), *due);
            assert_eq!(next.0.zeros() >> item & 1 == 1, *due == BigUint::ZERO);
        }
        pool[random.usize(..6)] = next;
    }

    pool.insert(3, Pair(F::zero(), vec![BigUint::ZERO; MOST_ITEMS]));
    pool.extend((0..40).map(|_| fresh(&mut random)));
    for (pool, invert) in [(&pool[..], inverse as fn(&F) -> F), (&pool, F::inverse_vartime)]
        .into_iter()
        .chain(pool.chunks(1).map(|one| (one, F::inverse_vartime as _)))
    {
        let mut inverses = Vec::from_iter(pool.iter().map(|pair| pair.0));
        invert_all(&mut inverses, invert);
        for (inverse, Pair(_, due)) in inverses.iter().zip(pool) {
            for (found, due) in inverse.integers()[..F::ITEMS].iter().zip(due) {
                assert_eq!(number(found), due.modinv(&p).unwrap_or_default());
            }
        }
    }
}

fn compare_all<P: Prime, Q: Prime, const WORDS: usize, const LIMBS: usize>() {
    compare::<Words<P, WORDS>>();
    compare::<Words<Q, WORDS>>();
    compare::<Limbs<P, Model, LIMBS>>();
    assert!(model_kept_its_bounds());
}

#[test]
fn the_fields_of_256_bits_or_fewer_agree_with_big_integers() {
    compare_all::<P224, P224Order, 4, 5>();
    compare_all::<P256, P256Order, 4, 5>();
    compare_all::<Secp256k1, Secp256k1Order, 4, 5>();
    compare_all::<Brainpool, BrainpoolOrder, 4, 5>();
    compare_all::<Sm2, Sm2Order, 4, 5>();
    compare_all::<Curve25519, Curve25519Order, 4, 5>();
}

#[test]
fn the_wider_fields_agree_with_big_integers() {
    compare_all::<P384, P384Order, 6, 8>();
    compare_all::<P521, P521Order, 9, 11>();
}
