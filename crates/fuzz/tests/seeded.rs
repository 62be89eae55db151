//! Each fuzz target on its seeds and on some mutations of them, so that none of them rots.

use fastrand::Rng;
use warpseal_fuzz::Target;

fn run(name: &str, mutations: usize) {
    let (target, random) = (Target::named(name), &mut Rng::with_seed(4));
    let check = |input: &[u8]| {
        let verdict = std::panic::catch_unwind(|| (target.check)(input));
        verdict.unwrap_or_else(|_| panic!("{name} fails on {}", hex::encode(input)))
    };
    let seeds = (target.seeds)();
    for seed in &seeds {
        assert!(check(seed), "a seed is refused: {}", seed.escape_ascii());
    }
    let accepted = (0..mutations).filter(|_| check(&mutated(&seeds, random))).count();
    assert!(0 < accepted && accepted < mutations, "{accepted} of {mutations} are accepted");
}

fn mutated(seeds: &[Vec<u8>], random: &mut Rng) -> Vec<u8> {
    let mut input = random.choice(seeds).unwrap().clone();
    let (at, other) = (random.usize(..input.len()), random.choice(seeds).unwrap());
    match random.u8(..5) {
        0 => input[at] ^= 1 << random.u8(..8),
        1 => input[at] = *random.choice(other).unwrap(),
        2 => input.insert(at, *random.choice(other).unwrap()),
        3 => _ = input.remove(at),
        _ => drop(input.splice(at.., other[random.usize(..other.len())..].iter().copied())),
    }
    input
}

#[test]
fn frames() {
    run("frames", 2000);
}

#[test]
fn csv() {
    run("csv", 400);
}

#[test]
fn json_lines() {
    run("json-lines", 400);
}

#[test]
fn cells() {
    run("cells", 2000);
}

#[test]
fn tokens() {
    run("tokens", 2000);
}

#[test]
fn transactions() {
    run("transactions", 20_000);
}

#[test]
fn key_files() {
    run("key-files", 2000);
}

#[test]
fn layouts() {
    run("layouts", 20_000);
}

#[test]
fn transit() {
    run("transit", 2000);
}

#[test]
fn psi() {
    run("psi", 500);
}

#[test]
fn a_key_file_with_an_scrypt_cost_of_zero_is_refused() {
    let target = Target::named("key-files");
    let file = hex::encode((target.seeds)().pop().unwrap());
    let (costs, zero) = ("020102020101020101", "020100020101020101");
    assert!(file.contains(costs));
    assert!(!(target.check)(&hex::decode(file.replace(costs, zero)).unwrap()));
}

#[test]
fn a_byte_order_mark_below_a_title_does_not_hide_the_header() {
    let input = "\x04\0Title\n\u{feff}id,note\n1,a\n";
    assert!((Target::named("csv").check)(input.as_bytes()));
}
