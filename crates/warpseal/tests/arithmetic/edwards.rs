//! Edwards25519 against the big-integer model, in both fields.

use num_bigint::BigUint;
use warpseal::arithmetic::{Arithmetic, Group};
use warpseal::{Column, Engine, Field25519, Status};
use warpseal_testkit::edwards::{Edwards, bytes};
use warpseal_testkit::model::{below, carry_pattern};

use crate::{assert_statuses, emulating, on_cpu, on_gpu};

fn engines() -> Vec<Engine> {
    let mut engines = vec![on_cpu()];
    for config in
        [Field25519::Integer, Field25519::Double].map(|field| on_gpu().field_25519(Some(field)))
    {
        engines.push(emulating(config.clone()).0);
        engines.extend(Engine::new(config).map_err(warpseal_testkit::skip_gpu));
    }
    engines
}

fn handles() -> impl Iterator<Item = Arithmetic> {
    engines().into_iter().map(|engine| engine.arithmetic(Group::Edwards25519).unwrap())
}

#[test]
fn multiples_and_sums_are_the_models_for_points_of_any_order() {
    let (model, random) = (Edwards::default(), &mut fastrand::Rng::with_seed(1));
    let mut scalars: Vec<BigUint> = [0_u8, 1, 2, 7, 8, 16].map(Into::into).into();
    scalars.extend([&model.n - 1_u8, &model.n - 2_u8, BigUint::from(1_u8) << 252]);
    scalars.extend(
        (0..6).flat_map(|_| [below(random, &model.n), carry_pattern(random, 32) % &model.n]),
    );
    // Most of these have a part of small order, and the first two have nothing else.
    let points: Vec<_> =
        (0_u8..).filter_map(|y| model.with_y(y.into())).take(scalars.len()).collect();
    let pairs = || scalars.iter().rev().zip(&points);

    let encoded = |points: &mut dyn Iterator<Item = _>| {
        points.map(|point| model.encode(&point)).collect::<Column>()
    };
    let products = encoded(&mut pairs().map(|(k, point)| model.multiply(k, point)));
    let of_base = encoded(&mut pairs().map(|(k, _)| model.multiply(k, &model.generator())));
    let doubles = encoded(&mut points.iter().map(|point| model.add(point, point)));
    let sums = encoded(&mut points.iter().map(|point| model.add(point, &points[4])));
    for curve in handles() {
        let k = curve.scalars(&pairs().map(|(k, _)| bytes(k)).collect()).unwrap();
        let p = curve.points(&encoded(&mut points.iter().cloned())).unwrap();
        let one = curve.points(&[model.encode(&points[4])].iter().collect()).unwrap();
        for (found, due) in [
            (curve.multiply(&k, &p), &products),
            (curve.multiply_base(&k), &of_base),
            (curve.multiply_base_vartime(&k), &of_base),
            (curve.double(&p), &doubles),
            (curve.add(&p, &one), &sums),
        ] {
            let found = found.unwrap().read().unwrap();
            assert!(found.all_ok() && found.values().iter().eq(due.iter()), "{found:?}");
        }
    }
}

#[test]
fn integers_are_little_endian_and_bad_items_stay_bad() {
    let model = Edwards::default();
    let column = |values: [BigUint; 3]| values.iter().map(bytes).collect::<Column>();
    for curve in handles() {
        let elements = curve.field_elements(&column([2_u8.into(), model.p.clone(), 0_u8.into()]));
        let inverses = curve.field_invert(&elements.unwrap()).unwrap().read().unwrap();
        assert_eq!(inverses.item(0).unwrap(), bytes(&(&model.p / 2_u8 + 1_u8)));
        assert_statuses(
            &inverses,
            &[Status::Ok, Status::InvalidFieldElement, Status::NotInvertible],
        );

        let k = curve.scalars(&column([1_u8.into(), model.n.clone(), 1_u8.into()])).unwrap();
        let p = curve.points(&column([3_u8.into(), 3_u8.into(), &model.p + 3_u8])).unwrap();
        let products = curve.double(&curve.multiply(&k, &p).unwrap()).unwrap().read().unwrap();
        assert_statuses(&products, &[Status::Ok, Status::InvalidScalar, Status::InvalidPoint]);
    }
}

#[test]
fn the_self_test_passes_in_both_fields() {
    for engine in engines() {
        let mut stages = 0;
        engine.self_test_arithmetic(Group::Edwards25519, |_| stages += 1).unwrap();
        assert_eq!(stages, 1 + 4 * engine.devices().len());
    }
}
