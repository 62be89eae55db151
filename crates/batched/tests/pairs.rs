//! Sums in pairs. As a unit test, this would compile every curve a second time.

use num_bigint::BigUint;
use warpseal_batched::{Bases, Instructions, Integer, Point, arithmetic};

fn are_same(one: &Point, other: &Point) -> bool {
    (one.x.equals(&other.x) & one.y.equals(&other.y)).into()
}

/// Scalars whose runs of digits are nearest to each other, or to the order, meet every length of
/// list. The products without a table share no addition with those in pairs.
#[test]
fn sums_in_pairs_are_the_products_by_doubling() {
    for name in ["p224", "p256", "p384", "p521", "secp256k1", "brainpoolp256r1", "sm2"] {
        let (curve, mut bytes) = (arithmetic(name, Instructions::Portable).unwrap(), [0; 72]);
        curve.order().value().write_be(&mut bytes);
        let (n, one) = (BigUint::from_bytes_be(&bytes), BigUint::from(1_u8));
        let powers = (0..n.bits()).rev().take(12).chain([0, 6, 12, 24, 48, 96, 128, 192]);
        let near = powers.flat_map(|bits| [0_u8, 1, 2].map(|less| (&one << bits) + &n - less));
        let scalars = near.flat_map(|it| [&it % &n, (&n - &it % &n) % &n, (it << 1) % &n]);
        let scalars = Vec::from_iter(scalars.map(|it| Integer::from_be(&it.to_bytes_be())));

        let generator = curve.multiply_base(&[Integer::ONE])[0];
        let due = curve.multiply(&scalars, &vec![generator; scalars.len()]);
        let (key, table) = (due[0], curve.table(&due[0]));
        let others = vec![Integer::from_be(&[0x5a; 27]); scalars.len()];
        let sums = |pair: [&[Integer]; 2], len: usize| {
            let found =
                curve.combine_vartime(pair.map(|it| &it[..len]), Bases::Tables(&vec![&table; len]));
            (0..len).all(|at| {
                let due = curve.combine_vartime(pair.map(|it| &it[at..=at]), Bases::Points(&[key]));
                are_same(&found[at], &due[0])
            })
        };
        for len in [9, 33, scalars.len()] {
            let found = curve.multiply_base(&scalars[..len]);
            assert!(found.iter().zip(&*due).all(|(a, b)| are_same(a, b)), "{name} {len}");
            assert!(sums([&scalars, &others], len) && sums([&others, &scalars], len), "{name}");
        }
    }
}
