//! Every calculation in every Weierstrass group, against the big-integer model.

use std::sync::Arc;

use num_bigint::BigUint;
use warpseal::arithmetic::{Arithmetic, Group};
use warpseal::{Column, Engine, Error, Results, Status};
use warpseal_gpu::testing::Emulation;
use warpseal_testkit::model::{self, Curve, Point};

use crate::{assert_same, assert_statuses, by_each_method, integers, on_cpu, on_gpu, tiers};

type Due = Result<Vec<u8>, Status>;

/// Calls `test` for each group, with its model and a handle on every tier.
fn in_every_group(test: impl Fn(&Curve, &[Arithmetic])) {
    let engines = tiers();
    for group in Group::ALL.iter().filter(|group| **group != Group::Edwards25519) {
        let handles: Vec<_> =
            engines.iter().map(|engine| engine.arithmetic(*group).unwrap()).collect();
        test(&Curve::named(group.name()), &handles);
    }
}

fn encode(model: &Curve, point: &Point) -> Vec<u8> {
    if point.is_some() { model.encode(point) } else { vec![0; 1 + 2 * model.width] }
}

fn column<'a>(model: &Curve, values: impl IntoIterator<Item = &'a BigUint>) -> Column {
    values.into_iter().map(|value| model::bytes(value, model.width)).collect()
}

#[track_caller]
fn assert_due(model: &Curve, results: Result<Results, Error>, due: &[Due]) {
    let results = results.unwrap();
    assert_eq!(results.len(), due.len());
    for (index, (item, due)) in results.iter().zip(due).enumerate() {
        assert_eq!(item.map(<[u8]>::to_vec), *due, "{} item {index} of {results:?}", model.name);
        let value = results.values().get(index).unwrap();
        assert!(item.is_ok() || value.iter().all(|byte| *byte == 0));
    }
}

/// The points with the least x. On some curves that is zero, as it is in infinity's stand-in.
fn leftmost(model: &Curve, curve: &Arithmetic) -> Point {
    let compressed = (0..20_u8).map(|x| [vec![2], model::bytes(&x.into(), model.width)].concat());
    let points = curve.points(&compressed.collect()).unwrap().read().unwrap();
    let (x, y) = points.iter().find_map(Result::ok).unwrap()[1..].split_at(model.width);
    let (x, y) = (model::integer(x), model::integer(y));
    assert!(model.contains(&x, &y));
    Some((x, y))
}

#[test]
fn products_and_inverses_in_the_field_are_the_models() {
    in_every_group(|model, handles| {
        let (random, p) = (&mut fastrand::Rng::with_seed(1), &model.p);
        let mut a = vec![1_u8.into(), 0_u8.into(), p - 1_u8, p.clone(), 0_u8.into()];
        a.extend((0..1000).map(|_| model::carry_pattern(random, model.width)));
        let b: Vec<_> = a.iter().rev().cloned().collect();
        let valid = |x| Some(x).filter(|x| *x < p).ok_or(Status::InvalidFieldElement);
        let bytes = |x: BigUint| model::bytes(&x, model.width);
        let products: Vec<Due> =
            a.iter().zip(&b).map(|(a, b)| Ok(bytes(valid(a)? * valid(b)? % p))).collect();
        let inverses: Vec<Due> =
            a.iter().map(|a| valid(a)?.modinv(p).map(bytes).ok_or(Status::NotInvertible)).collect();

        for curve in handles {
            let [a, b] =
                [&a, &b].map(|values| curve.field_elements(&column(model, values)).unwrap());
            assert_due(model, curve.field_multiply(&a, &b).unwrap().read(), &products);
            assert_due(model, curve.field_invert(&a).unwrap().read(), &inverses);
        }
    });
}

/// There are enough items for every special case to share an inversion with ordinary ones.
#[test]
fn sums_and_doubles_of_all_kinds_of_points_are_the_models() {
    in_every_group(|model, handles| {
        let p = model.multiply_base(&1234_u32.into());
        let left = leftmost(model, &handles[0]);
        let kinds = [model.add(&p, &p), model.negate(&p), p, None, model.negate(&left), left];
        let mut kinds: Vec<_> = kinds.into_iter().map(Ok).collect();
        kinds.push(Err(Status::InvalidPoint));
        let encode = |kind: &Result<Point, Status>| kind.clone().map(|point| encode(model, &point));
        let sum = |(a, b): (usize, usize)| {
            encode(&kinds[a].clone().and_then(|a| Ok(model.add(&a, &kinds[b].clone()?))))
        };

        let random = &mut fastrand::Rng::with_seed(2);
        let pairs: Vec<_> = (0..1601).map(|_| (random.usize(..7), random.usize(..7))).collect();
        let table: Vec<_> = (0..49).map(|pair| sum((pair / 7, pair % 7))).collect();
        let sums: Vec<_> = pairs.iter().map(|(a, b)| table[7 * a + b].clone()).collect();
        let doubles: Vec<_> = pairs.iter().map(|(a, _)| table[8 * a].clone()).collect();
        let bytes = |kind: usize| encode(&kinds[kind]).unwrap_or(vec![4; 1 + 2 * model.width]);

        for curve in handles {
            let a = curve.points(&pairs.iter().map(|pair| bytes(pair.0)).collect()).unwrap();
            let b = curve.points(&pairs.iter().map(|pair| bytes(pair.1)).collect()).unwrap();
            assert_due(model, curve.add(&a, &b).unwrap().read(), &sums);
            assert_due(model, curve.double(&a).unwrap().read(), &doubles);
        }
    });
}

/// The scalars from 0 up and from n down, among which are those whose last addition is P + P or
/// P - P, and some others. With each, its product with `point`.
fn multiples(model: &Curve, point: &Point) -> (Vec<BigUint>, Vec<Due>) {
    let (mut scalars, mut due) = (vec![model.n.clone()], vec![Err(Status::InvalidScalar)]);
    let mut multiple = None;
    for k in 0..40_u8 {
        scalars.extend([k.into(), (&model.n - k) % &model.n]);
        due.extend([&multiple, &model.negate(&multiple)].map(|point| Ok(encode(model, point))));
        multiple = model.add(&multiple, point);
    }
    let random = &mut fastrand::Rng::with_seed(3);
    for k in [model::below(random, &model.n), model::carry_pattern(random, model.width) % &model.n]
    {
        due.push(Ok(encode(model, &model.multiply(&k, point))));
        scalars.push(k);
    }
    (scalars, due)
}

#[test]
fn multiples_of_the_generator_are_the_models_by_every_method() {
    let small_card = Engine::new(on_gpu().emulate(Arc::new(Emulation::small_card()))).unwrap();
    in_every_group(|model, handles| {
        let (scalars, due) = multiples(model, &model.generator);
        for curve in handles.iter().chain([&small_card.arithmetic(handles[0].group()).unwrap()]) {
            let scalars = curve.scalars(&column(model, &scalars)).unwrap();
            for curve in by_each_method(curve) {
                assert_due(model, curve.multiply_base(&scalars).unwrap().read(), &due);
            }
            assert_due(model, curve.multiply_base_vartime(&scalars).unwrap().read(), &due);
        }
    });
}

/// A fixed base's last addition is P + P where k is twice the last window's term.
#[test]
fn a_last_window_that_doubles_the_sum_is_handled() {
    let model = &Curve::named("brainpoolp256r1");
    let terms = (1..16_u8).step_by(2).map(|digit| BigUint::from(digit) << 253);
    let scalars: Vec<_> = terms.map(|twice: BigUint| twice % &model.n).collect();
    let due: Vec<_> = scalars.iter().map(|k| Ok(model.encode(&model.multiply_base(k)))).collect();
    for engine in tiers() {
        for curve in by_each_method(&engine.arithmetic(Group::BrainpoolP256r1).unwrap()) {
            let scalars = curve.scalars(&column(model, &scalars)).unwrap();
            assert_due(model, curve.multiply_base(&scalars).unwrap().read(), &due);
        }
    }
}

#[test]
fn multiples_of_other_points_are_the_models_by_both_methods() {
    in_every_group(|model, handles| {
        let point = leftmost(model, &handles[0]);
        let (mut scalars, mut due) = multiples(model, &point);
        let mut points = vec![model.encode(&point); scalars.len()];
        for (scalar, point, result) in [
            (5_u8.into(), vec![0], Ok(encode(model, &None))),
            (5_u8.into(), vec![4; 1 + 2 * model.width], Err(Status::InvalidPoint)),
            (model.n.clone(), vec![], Err(Status::InvalidScalar)),
        ] {
            scalars.insert(9, scalar);
            points.insert(9, point);
            due.insert(9, result);
        }
        for curve in handles.iter().flat_map(by_each_method) {
            let scalars = curve.scalars(&column(model, &scalars)).unwrap();
            let points = curve.points(&points.iter().collect()).unwrap();
            assert_due(model, curve.multiply(&scalars, &points).unwrap().read(), &due);
        }
    });
}

#[test]
fn only_strict_encodings_load() {
    in_every_group(|model, handles| {
        let (width, point) = (model.width, leftmost(model, &handles[0]));
        let (whole, opposite) = (model.encode(&point), model.encode(&model.negate(&point)));
        let tagged = |tag: u8, len: usize| [&[tag], &whole[1..len]].concat();
        let (parity, invalid) = (whole[2 * width] % 2, Err(Status::InvalidPoint));
        let unreduced = model::bytes(&(&point.as_ref().unwrap().0 + &model.p), width);
        let points = [
            (whole.clone(), Ok(whole.clone())),
            (tagged(2 + parity, 1 + width), Ok(whole.clone())),
            (tagged(3 - parity, 1 + width), Ok(opposite)),
            (vec![0], Ok(encode(model, &None))),
            (encode(model, &None), Ok(encode(model, &None))),
            (vec![], invalid.clone()),
            (vec![0; 1 + width], invalid.clone()),
            (tagged(0, whole.len()), invalid.clone()),
            (tagged(2 + parity, whole.len()), invalid.clone()),
            (tagged(6 + parity, whole.len()), invalid.clone()),
            (tagged(4, 1 + width), invalid.clone()),
            ([&whole[..], &[0]].concat(), invalid.clone()),
            ([vec![4], vec![0; 2 * width]].concat(), invalid.clone()),
            ([&[2], &unreduced[..]].concat(), invalid.clone()),
            ([&[4], &unreduced[..], &whole[1 + width..]].concat(), invalid),
        ];
        let last = model::bytes(&(&model.n - 1_u8), width);
        let scalars = Column::from_iter([&last[1..], &last, &[&[0], &last[..]].concat(), &[]]);

        for curve in handles {
            // A column of one width takes another way to the card.
            for len in [None, Some(whole.len())] {
                let chosen =
                    points.iter().filter(|(bytes, _)| len.is_none_or(|len| len == bytes.len()));
                let (points, due): (Vec<_>, Vec<_>) = chosen.cloned().unzip();
                assert_due(model, curve.points(&points.iter().collect()).unwrap().read(), &due);
            }
            let invalid = || Err(Status::InvalidScalar);
            let due = [invalid(), Ok(last.clone()), invalid(), invalid()];
            assert_due(model, curve.scalars(&scalars).unwrap().read(), &due);
        }
    });
}

#[test]
fn one_item_serves_for_all_on_either_side() {
    let calculate = |curve: &Arithmetic, [first, second]: [&Column; 2]| {
        let [a, b] = [first, second].map(|column| curve.scalars(column).unwrap());
        let [p, q] = [&a, &b].map(|scalars| curve.multiply_base(scalars).unwrap());
        let [x, y] = [first, second].map(|column| curve.field_elements(column).unwrap());
        let products = curve.field_multiply(&x, &y).unwrap().read();
        [curve.multiply(&a, &q).unwrap().read(), curve.add(&p, &q).unwrap().read(), products]
    };
    let (one, many) = (integers(1, 1), integers(2, 70));
    let repeated: Column = std::iter::repeat_n(one.as_bytes(), 70).collect();
    let (engines, cpu) = (tiers(), on_cpu().arithmetic(Group::Secp256k1).unwrap());
    for (given, spelt_out) in
        [([&one, &many], [&repeated, &many]), ([&many, &one], [&many, &repeated])]
    {
        let due = calculate(&cpu, spelt_out).map(Result::unwrap);
        for curve in engines
            .iter()
            .flat_map(|engine| by_each_method(&engine.arithmetic(cpu.group()).unwrap()))
        {
            calculate(&curve, given)
                .into_iter()
                .zip(&due)
                .for_each(|(results, due)| assert_same(results, due));
        }
    }
}

#[test]
fn a_failed_item_keeps_its_status_through_later_calculations() {
    for engine in tiers() {
        for curve in by_each_method(&engine.arithmetic(Group::P256).unwrap()) {
            let values = Column::from(vec![[1; 32], [0xff; 32], [0; 32]]);
            let good = curve.scalars(&integers(1, 3)).unwrap();
            let points = curve.multiply_base(&curve.scalars(&values).unwrap()).unwrap();
            let points = curve.multiply(&good, &curve.double(&points).unwrap()).unwrap();
            let sums = curve.add(&curve.multiply_base(&good).unwrap(), &points).unwrap();
            assert_statuses(
                &sums.read().unwrap(),
                &[Status::Ok, Status::InvalidScalar, Status::Ok],
            );

            let inverses = curve.field_invert(&curve.field_elements(&values).unwrap()).unwrap();
            let again = curve.field_invert(&curve.field_multiply(&inverses, &inverses).unwrap());
            let due = [Status::Ok, Status::InvalidFieldElement, Status::NotInvertible];
            assert_statuses(&again.unwrap().read().unwrap(), &due);
        }
    }
}

/// On the emulated device these lengths take more than one piece of each kind.
#[test]
fn long_vectors_go_in_pieces_without_a_seam() {
    for engine in &tiers()[1..] {
        let curve = engine.arithmetic(Group::Secp256k1).unwrap();
        let scalars = curve.scalars(&integers(1, 25_001)).unwrap();
        let affine = by_each_method(&curve)[1].multiply_base(&scalars).unwrap();
        assert_same(affine.read(), &curve.multiply_base_vartime(&scalars).unwrap().read().unwrap());

        let elements = curve.field_elements(&integers(2, 100_001)).unwrap();
        let ones = curve.field_multiply(&elements, &curve.field_invert(&elements).unwrap());
        let one = model::bytes(&1_u8.into(), 32);
        assert!(ones.unwrap().read().unwrap().iter().eq(vec![Ok(&one[..]); 100_001]));
    }
}
