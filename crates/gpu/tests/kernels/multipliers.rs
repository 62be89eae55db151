//! RSA's multipliers against big integers.

use num_bigint::BigUint;

use crate::lanes;

/// Each kernel's name, its team, the bits in a limb, the limbs a thread, and the modulus's bits.
const FORMS: [(&str, usize, usize, usize, usize); 17] = [
    ("rsa_probe/integer_16", 2, 32, 16, 1024),
    ("rsa_probe/integer_16", 4, 32, 16, 2048),
    ("rsa_probe/integer_16", 8, 32, 16, 4096),
    ("rsa_probe/integer_12", 4, 32, 12, 1536),
    ("rsa_probe/integer_12", 8, 32, 12, 3072),
    ("rsa_probe/integer_4", 8, 32, 4, 1024),
    ("rsa_probe/integer_4", 16, 32, 4, 2048),
    ("rsa_probe/quick_2", 16, 32, 2, 1024),
    ("rsa_probe/quick_4", 8, 32, 4, 1024),
    ("rsa_probe/quick_4", 16, 32, 4, 2048),
    ("rsa_probe/quick_6", 8, 32, 6, 1536),
    ("rsa_probe/signed_22", 2, 24, 22, 1024),
    ("rsa_probe/signed_17", 4, 23, 17, 1536),
    ("rsa_probe/signed_23", 4, 23, 23, 2048),
    ("rsa_probe/wide_10", 2, 52, 10, 1024),
    ("rsa_probe/wide_15", 2, 52, 15, 1536),
    ("rsa_probe/wide_10", 4, 52, 10, 2048),
];

/// Numbers below 2^bits that carry across each boundary between threads, or have every limb at an
/// end of its range: all ones, or the greatest and the least that a signed limb can be.
fn operands(team: usize, limb: usize, limbs: usize, bits: usize) -> Vec<BigUint> {
    let power = |bit: usize| BigUint::from(1_u8) << bit;
    let all = power(bits) - 1_u8;
    let each_limb =
        |digit: BigUint| (0..team * limbs).map(|i| &digit << (i * limb)).sum::<BigUint>() & &all;
    let mut numbers = vec![BigUint::ZERO, power(0), all.clone(), power(bits - 1)];
    numbers
        .extend([power(limb - 1), power(limb - 1) - 1_u8, power(limb - 1) + 1_u8].map(each_limb));
    for boundary in (1..team).map(|thread| thread * limbs * limb) {
        numbers.extend([
            power(boundary) - 1_u8,
            power(boundary),
            &all - power(boundary),
            &all + 1_u8 - power(boundary),
        ]);
    }
    let random = &mut fastrand::Rng::with_seed(bits as u64);
    let mut draw = || BigUint::from_bytes_le(&Vec::from_iter((0..bits / 8).map(|_| random.u8(..))));
    numbers.extend([draw(), draw(), draw()]);
    numbers
}

#[test]
fn each_multiplier_agrees_with_big_integers() {
    let random = &mut fastrand::Rng::with_seed(5);
    for lane in &mut lanes() {
        for (kernel, team, limb, limbs, bits) in FORMS {
            let (numbers, len) = (operands(team, limb, limbs, bits), bits / 8);
            let ends = (BigUint::from(1_u8) << (bits - 1)) + 1_u8;
            let moduli: Vec<_> = numbers.iter().map(|number| number | &ends).collect();
            // Every extreme with itself under every extreme modulus, and then any mixture.
            let mut cases: Vec<_> =
                (0..49).map(|i| [&moduli[i / 7], &numbers[i % 7], &numbers[i % 7]]).collect();
            let mut any = |list| random.choice::<&Vec<BigUint>>(list).unwrap();
            cases
                .extend(numbers.iter().cycle().take(600).map(|a| [any(&moduli), a, any(&numbers)]));

            for cases in cases.chunks(512 / team) {
                let inputs = laid_out(cases, len);
                let step = kernel.trim_start_matches("rsa_probe/");
                let values = lane.probe_multiplier(step, (8 * len, team), &inputs).unwrap();
                let name = format!("{kernel} in teams of {team}");
                check(&name, cases, &values, len, team * limbs * limb);
            }
        }
    }
}

#[test]
fn the_tensor_cores_agree_with_big_integers() {
    let random = &mut fastrand::Rng::with_seed(6);
    for lane in &mut lanes() {
        for (bits, team) in [(1024, 1), (1536, 2), (2048, 2)] {
            // As for teams of two, so that the numbers also end at the middle of the low half.
            let numbers = operands(2, 32, bits / 64, bits);
            let ends = (BigUint::from(1_u8) << (bits - 1)) + 1_u8;
            for m in numbers.iter().map(|number| number | &ends) {
                let below = &m - 1_u8;
                let numbers = Vec::from_iter(numbers.iter().chain([&m, &below]));
                let mut any = || *random.choice(&numbers).unwrap();
                let pairs = numbers.iter().flat_map(|a| [[&m, a, a], [&m, a, &ends]]);
                let mixed = std::iter::repeat_with(|| [&m, any(), any()]);
                let cases: Vec<_> = pairs.chain(mixed).take(128 / team).collect();
                let values = lane.probe_tensor(bits, &laid_out(&cases, bits / 8)).unwrap();
                check("the tensor cores", &cases, &values, bits / 8, bits);
            }
        }
    }
}

fn laid_out(cases: &[[&BigUint; 3]], len: usize) -> Vec<u8> {
    let bytes = |number: &&BigUint| number.to_bytes_le().into_iter().chain([0; 512]).take(len);
    cases.as_flattened().iter().flat_map(bytes).collect()
}

fn check(name: &str, cases: &[[&BigUint; 3]], values: &[u8], len: usize, radix_bits: usize) {
    assert_eq!(values.len(), cases.len() * 2 * (len + 16));
    for ([m, a, b], value) in cases.iter().zip(values.chunks(2 * (len + 16))) {
        let [x, y] = [0, len + 16].map(|at| BigUint::from_bytes_le(&value[at..][..len + 4]));
        let times_radix = |number: &BigUint| (number << radix_bits) % *m;
        let case = format!("{name}: m {m:x}, a {a:x}, b {b:x}");
        assert_eq!(times_radix(&x), *a * *b % *m, "{case}");
        assert_eq!(times_radix(&y), &x * &x % *m, "{case}");
        assert!(x.max(y) < *m * 2_u8, "{case}");
    }
}
