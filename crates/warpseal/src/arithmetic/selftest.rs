//! The self-test of batch arithmetic: each tier against known answers, and each GPU against the CPU.

use hex_literal::hex;
use num_bigint::BigUint;
use warpseal_core::arithmetic::{Calculation, Element, Group};
use warpseal_core::weierstrass::sm2;
use warpseal_core::{Column, Error, KeyType, PrivateKey, Results};

use super::handle::Place;
use super::{Arithmetic, Method};
use crate::engine::Engine;
use crate::selftest::ORDER_8;
use crate::sm2_exchange::{Party, Peers};

const AWKWARD_SIZES: [usize; 6] = [0, 1, 31, 33, 129, 513];

/// The items of a long vector that the CPU confirms. The others are compared between methods.
const LONG_SAMPLES: usize = 16;

/// Operands for every calculation, all of one length.
struct Inputs {
    scalars: Column,
    points: [Column; 2],
    fields: [Column; 2],
}

/// What went wrong in a stage.
struct Failure(String);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error.to_string())
    }
}

impl Engine {
    /// Tests a group's batch arithmetic on the CPU tier and on each GPU, with both methods of
    /// multiplying. For SM2 it tests key exchange too. Calls `passed` after each stage.
    pub fn self_test_arithmetic(
        &self,
        group: Group,
        mut passed: impl FnMut(&str),
    ) -> Result<(), Error> {
        let handle = self.arithmetic(group)?;
        let at = |place| Arithmetic { pinned: Some(place), ..handle.clone() };
        let mut report = |place: &str, stage: Result<String, Failure>| match stage {
            Ok(stage) => {
                passed(&format!("{group} arithmetic on {place}: {stage}"));
                Ok(())
            }
            Err(Failure(why)) => {
                Err(Error::SelfTest(format!("{group} arithmetic on {place}: {why}")))
            }
        };

        let cpu = &at(Place::Cpu);
        report("the CPU", known_answers(cpu))?;
        for (index, card) in self.shared.cards.iter().enumerate() {
            let Some(gpu) = card.gpu() else { continue };
            let (tested, place) =
                (&at(Place::Gpu(index)), &format!("GPU {}", gpu.device.info().index));
            report(place, known_answers(tested))?;
            report(place, edge_cases(tested, cpu))?;
            report(place, awkward_sizes(tested, cpu))?;
            // More than one piece of the Jacobian method, and many items for each thread.
            let items = 6 * gpu.lanes[0].lock().limits().wave() + 33;
            report(place, long_vectors(tested, cpu, items))?;
            if group == Group::P256 {
                report(place, hashing(tested, cpu, items))?;
            }
        }
        Ok(())
    }
}

/// (n - 1) G is -G, and p - 1 is its own inverse.
fn known_answers(tested: &Arithmetic) -> Result<String, Failure> {
    let (group, curve) = (tested.group, tested.group.curve());
    let (n, p) = (BigUint::from_bytes_be(curve.order), BigUint::from_bytes_be(curve.prime));
    let one = bytes(group, &1_u8.into());
    let generator = curve.multiply_base(&one).unwrap_or_default();
    let inputs = Inputs {
        scalars: Column::from_iter([bytes(group, &(n - 1_u8))]),
        points: [&generator, &negated(group, &generator)].map(|point| Column::from_iter([point])),
        fields: [(); 2].map(|()| Column::from_iter([bytes(group, &(&p - 1_u8))])),
    };
    for (calculation, method) in all_ways() {
        let due = match calculation {
            Calculation::FieldMultiply => &one[..],
            Calculation::FieldInvert => inputs.fields[0].as_bytes(),
            Calculation::Add => &identity(group),
            _ => inputs.points[1].as_bytes(),
        };
        if inputs.calculate(tested, calculation, method)?.item(0) != Ok(due) {
            return Err(wrong(calculation, method, 0));
        }
    }
    if group != Group::Sm2 {
        return Ok("known answers".into());
    }
    known_exchange(tested)?;
    Ok("known answers, and the key exchange of GB/T 32918.5".into())
}

fn known_exchange(tested: &Arithmetic) -> Result<(), Failure> {
    let side = |key: [u8; 32]| {
        let key = PrivateKey::from_bytes(KeyType::Sm2, &key)?;
        let party = Party::on(tested.clone(), &key, sm2::DEFAULT_ID)?;
        Ok::<_, Error>((party, Peers::one(sm2::DEFAULT_ID, key.public_key())?))
    };
    let (a, as_peer_a) =
        side(hex!("81eb26e941bb5af16df116495f90695272ae2cd63d6c4ae1678418be48230029"))?;
    let (b, as_peer_b) =
        side(hex!("785129917d45a9ea5437a59356b82338eaadda6ceb199088f14ae10defa229b5"))?;
    let r_a = hex!("d4de15474db74d06491c440d305e012400990f3e390c7e87153c12db2ea60bb3");
    let r_b = hex!("7e07124814b309489125eaed101113164ebf0f3458c5bd88335c1f9d596243d6");

    let initiator = a.initiate_with(vec![r_a].into())?;
    let responder = b.respond_with(vec![r_b].into(), &as_peer_a, initiator.points(), 16)?;
    let agreed =
        initiator.finish(&as_peer_b, responder.points(), responder.confirmations().values(), 16)?;
    let keys = responder.finish(agreed.confirmations().values())?;
    let key = &hex!("6c89347354de2484c60b4ab1fde4c6e5")[..];
    let confirmation =
        &hex!("18c7894b3816df16cf07b05c5ec0bef5d655d58f779cc1b400a4f3884644db88")[..];
    match [&keys, agreed.keys(), agreed.confirmations()].map(|results| results.item(0)) {
        items if items == [Ok(key), Ok(key), Ok(confirmation)] => Ok(()),
        _ => Err(Failure("the key exchange is wrong".into())),
    }
}

/// Every pair of special points, with scalars near either end of their range, where the last
/// addition is exceptional, and field elements likewise.
fn edge_cases(tested: &Arithmetic, cpu: &Arithmetic) -> Result<String, Failure> {
    let (group, curve) = (tested.group, tested.group.curve());
    let near_the_ends = |modulus| {
        let modulus = BigUint::from_bytes_be(modulus);
        let ends = (0..40_u8).flat_map(|offset| [offset.into(), &modulus - offset]);
        let powers = (1..=7).flat_map(|bits| {
            let power = BigUint::from(1_u8) << (curve.bits - bits);
            [&modulus - &power, &power - 1_u8, power]
        });
        // Twice the last window's term, which the earlier windows then add up to as well.
        let doubling = [4, 5, 6, 7, 16, 20].map(|window| {
            let shift = (curve.bits - 1) / window * window;
            (((&modulus >> shift) | BigUint::from(1_u8)) << (shift + 1)) % &modulus
        });
        let values = ends.chain(powers).chain(doubling).map(|value| bytes(group, &value));
        values.chain([vec![0xff; curve.width], vec![1; curve.width - 1]]).collect::<Vec<_>>()
    };
    let (scalars, fields) = (near_the_ends(curve.order), near_the_ends(curve.prime));

    let p = curve.multiply_base(&vec![7; curve.width]).unwrap_or_default();
    let mut off_curve = p.clone();
    off_curve[curve.width - 1] ^= 1;
    let compressed = |tag, x: &[u8]| [&[tag], x].concat();
    let x = p.get(1..=curve.width).unwrap_or_default();
    let points = [
        compressed(2, x),
        compressed(3, x),
        compressed(2, &vec![0; curve.width]),
        curve.add(&p, &p).unwrap_or_default(),
        negated(group, &p),
        off_curve,
        vec![0],
        p.clone(),
    ];
    // Of order 8, of mixed order, of order 2, the identity, and three encodings of no point.
    let edwards = || {
        let minus_one = bytes(group, &(BigUint::from_bytes_be(curve.prime) - 1_u8));
        let (signed_identity, mixed) =
            ([&[1][..], &[0; 30], &[0x80]].concat(), curve.add(&p, &ORDER_8));
        let of_y = |y: BigUint| bytes(group, &y);
        let refused =
            [signed_identity, of_y(2_u8.into()), of_y(BigUint::from_bytes_be(curve.prime))];
        let valid = [ORDER_8.into(), mixed.unwrap_or_default(), minus_one, identity(group)];
        [&valid[..], &refused, &[negated(group, &p), p.clone()]].concat()
    };
    let points = if curve.is_weierstrass() { points.into() } else { edwards() };
    let items = 2 * scalars.len();
    let column = |all: &[Vec<u8>], every: usize| {
        (0..items).map(|item| all[item / every % all.len()].clone()).collect()
    };
    let inputs = Inputs {
        scalars: column(&scalars, 1),
        points: [column(&points, 1), column(&points, points.len())],
        fields: [column(&fields, 1), column(&fields, 2)],
    };
    inputs.compare(tested, cpu, &(0..items).collect::<Vec<_>>())?;
    Ok(format!("{items} constructed cases of each calculation"))
}

fn awkward_sizes(tested: &Arithmetic, cpu: &Arithmetic) -> Result<String, Failure> {
    for items in AWKWARD_SIZES {
        Inputs::random(tested, items)?.compare(tested, cpu, &(0..items).collect::<Vec<_>>())?;
    }
    Ok(format!("random vectors of {AWKWARD_SIZES:?} items, all confirmed"))
}

fn long_vectors(tested: &Arithmetic, cpu: &Arithmetic, items: usize) -> Result<String, Failure> {
    let samples = (1..LONG_SAMPLES).map(|_| fastrand::usize(..items)).chain([items - 1]);
    Inputs::random(tested, items)?.compare(tested, cpu, &samples.collect::<Vec<_>>())?;

    // Enough for the affine method to take two pieces, which share their temporaries.
    let scalars = tested.scalars(&random_integers(tested.group, 4 * items)?)?;
    let by = |method| tested.with_method(method).multiply_base(&scalars)?.read();
    if by(Method::Affine)?.values().as_bytes() != by(Method::Jacobian)?.values().as_bytes() {
        return Err(Failure(format!("the methods differ on {} multiples of G", 4 * items)));
    }
    Ok(format!("random vectors of {items} items, alike by every method"))
}

/// Messages of every length up to well past what the card takes, under tags that end around the
/// edges of a block.
fn hashing(tested: &Arithmetic, cpu: &Arithmetic, items: usize) -> Result<String, Failure> {
    const LENGTHS: usize = 260;
    let mut bytes = vec![0; items + LENGTHS];
    fastrand::fill(&mut bytes);
    for (items, domain_len) in [(LENGTHS, 1), (33, 21), (33, 22), (33, 255), (33, 256), (items, 47)]
    {
        let message = |item: usize| &bytes[item..][..item % LENGTHS];
        let samples = (0..items.min(LENGTHS)).map(|sample| sample * items / items.min(LENGTHS));
        let samples: Vec<_> = samples.map(|sample| items - 1 - sample).collect();
        for hash in [Arithmetic::hash_to_curve, Arithmetic::encode_to_curve] {
            let points = |on, messages| hash(on, &bytes[..domain_len], &messages)?.read();
            let found = points(tested, (0..items).map(message).collect())?;
            let due = points(cpu, samples.iter().copied().map(message).collect())?;
            if !samples.iter().map(|item| found.item(*item)).eq(due.iter()) {
                return Err(Failure(format!("hashing under a tag of {domain_len} bytes is wrong")));
            }
        }
    }
    Ok(format!("hashing to the curve, of up to {items} messages"))
}

/// Every calculation with each of its methods. Entries that give the same result are adjacent.
fn all_ways() -> [(Calculation, Option<Method>); 8] {
    [
        (Calculation::FieldMultiply, None),
        (Calculation::FieldInvert, None),
        (Calculation::Add, None),
        (Calculation::Multiply, Some(Method::Jacobian)),
        (Calculation::Multiply, Some(Method::Affine)),
        (Calculation::MultiplyBase, Some(Method::Jacobian)),
        (Calculation::MultiplyBase, Some(Method::Affine)),
        (Calculation::MultiplyBaseVartime, None),
    ]
}

impl Inputs {
    fn random(tested: &Arithmetic, items: usize) -> Result<Self, Error> {
        let integers = || random_integers(tested.group, items);
        let points = || {
            let points = tested.multiply_base_vartime(&tested.scalars(&integers()?)?)?;
            Ok::<_, Error>(points.read()?.values().clone())
        };
        Ok(Self {
            scalars: integers()?,
            points: [points()?, points()?],
            fields: [integers()?, integers()?],
        })
    }

    fn only(&self, items: &[usize]) -> Self {
        let only = |column: &Column| items.iter().filter_map(|item| column.get(*item)).collect();
        Self {
            scalars: only(&self.scalars),
            points: self.points.each_ref().map(only),
            fields: self.fields.each_ref().map(only),
        }
    }

    fn calculate(
        &self,
        handle: &Arithmetic,
        calculation: Calculation,
        method: Option<Method>,
    ) -> Result<Results, Error> {
        let (mut points, mut fields) = (self.points.iter(), self.fields.iter());
        let load = |element: &Element| {
            let column = match element {
                Element::Point => points.next(),
                Element::Field => fields.next(),
                Element::Scalar => None,
            };
            handle.load(*element, column.unwrap_or(&self.scalars))
        };
        let operands = calculation.operands().iter().map(load).collect::<Result<Vec<_>, _>>()?;
        let operands: Vec<_> = operands.iter().collect();
        Arithmetic { method, ..handle.clone() }.calculate(calculation, &operands)?.read()
    }

    /// The CPU confirms `samples` of the first way to each result, and later ways must match that.
    fn compare(
        &self,
        tested: &Arithmetic,
        cpu: &Arithmetic,
        samples: &[usize],
    ) -> Result<(), Failure> {
        let sampled = self.only(samples);
        let mut earlier: Option<(&[Element], Results)> = None;
        for (calculation, method) in all_ways() {
            let results = self.calculate(tested, calculation, method)?;
            let differing = match &earlier {
                Some((operands, due)) if *operands == calculation.operands() => {
                    results.iter().zip(due.iter()).position(|(item, due)| item != due)
                }
                _ => {
                    let due = sampled.calculate(cpu, calculation, None)?;
                    let mut pairs = samples.iter().zip(due.iter());
                    pairs.find(|(item, due)| results.item(**item) != *due).map(|(item, _)| *item)
                }
            };
            if let Some(item) = differing {
                return Err(wrong(calculation, method, item));
            }
            earlier = Some((calculation.operands(), results));
        }
        Ok(())
    }
}

fn random_integers(group: Group, items: usize) -> Result<Column, Error> {
    let mut bytes = vec![0; items * group.curve().width];
    fastrand::fill(&mut bytes);
    group.curve().shorten(&mut bytes);
    Column::fixed(group.curve().width, bytes)
}

fn wrong(calculation: Calculation, method: Option<Method>, item: usize) -> Failure {
    let method = method.map(|method| format!(" by the {method:?} method")).unwrap_or_default();
    Failure(format!("item {item} of {}{method} is wrong", calculation.name()))
}

fn bytes(group: Group, value: &BigUint) -> Vec<u8> {
    let digits = value.to_bytes_be();
    let padded = [vec![0; group.curve().width - digits.len()], digits].concat();
    if group.curve().is_weierstrass() { padded } else { padded.into_iter().rev().collect() }
}

fn identity(group: Group) -> Vec<u8> {
    let curve = group.curve();
    if curve.is_weierstrass() { vec![0; curve.point_len()] } else { bytes(group, &1_u8.into()) }
}

fn negated(group: Group, point: &[u8]) -> Vec<u8> {
    if !group.curve().is_weierstrass() {
        return [&point[..31], &[point[31] ^ 0x80]].concat();
    }
    let (start, y) = point.split_at(1 + group.curve().width);
    let y = BigUint::from_bytes_be(group.curve().prime) - BigUint::from_bytes_be(y);
    [start, &bytes(group, &y)].concat()
}
