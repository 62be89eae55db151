//! What a launch leaves in page-locked, device and shared memory.
//!
//! A search for known secrets would miss their other forms: Montgomery's, partial products, blinded
//! halves. So each operation runs with two different secrets, and whatever then differs between the
//! two memories must be a piece of something public.

use std::collections::HashSet;
use std::sync::Arc;

use warpseal::{Batch, Column, Keys, Operation, PrivateKey, Scheme};
use warpseal_core::{KeyType, Part, Work};
use warpseal_gpu::testing::{Columns, CurveKernels, Emulation};
use warpseal_gpu::{Device, Lane, Settings};

use crate::{SCHEME, key, on_cpu, schemes_that, sign};

/// So many bytes in a row are no chance.
const PIECE: usize = 8;

struct Bench {
    emulation: Arc<Emulation>,
    device: Arc<Device>,
}

/// A new lane's memory after one launch, and the public strings of that launch.
struct Remains {
    memory: Vec<u8>,
    public: Vec<Vec<u8>>,
}

impl Bench {
    fn new() -> Self {
        let emulation = Arc::new(Emulation::default());
        Self { device: emulation.open(0, Settings::default()), emulation }
    }

    fn after(&self, launch: impl FnOnce(&mut Lane) -> Vec<Vec<u8>>) -> Remains {
        let earlier = self.emulation.memory().len();
        let lane = &mut Lane::new(&self.device).unwrap();
        let own = earlier..self.emulation.memory().len();
        let public = launch(lane);
        Remains { memory: self.emulation.memory()[own].concat(), public }
    }

    fn run(&self, batch: Batch, key: &PrivateKey) -> Remains {
        let work = &Work::new(batch).unwrap();
        let (mut statuses, mut values) = work.buffers();
        self.after(|lane| {
            let part = Part { work, start: 0, statuses: &mut statuses, values: &mut values };
            lane.run(work.kind(), &mut [part]).unwrap();
            assert!(work.operation() == Operation::Decrypt || statuses == [0], "{work:?}");
            let results = if work.kind().has_secret_values() { Vec::new() } else { values };
            vec![key.public_key().as_bytes().into(), results]
        })
    }
}

impl Remains {
    /// Zero is what wiping leaves.
    fn explains(&self, at: usize) -> bool {
        let is_public = |piece: &[u8]| {
            let mut known = self.public.iter().flat_map(|it| it.windows(PIECE));
            known.any(|it| it == piece || it.iter().rev().eq(piece))
        };
        let around = at.saturating_sub(PIECE - 1)..self.memory.len().min(at + PIECE);
        self.memory[at] == 0 || self.memory[around].windows(PIECE).any(is_public)
    }
}

/// How many bytes depend on a secret.
fn traces([first, second]: &[Remains; 2]) -> usize {
    let differing = (0..first.memory.len()).filter(|at| first.memory[*at] != second.memory[*at]);
    differing.filter(|at| !first.explains(*at) || !second.explains(*at)).count()
}

fn own(key: &PrivateKey) -> Column {
    [key.danger_secret_bytes()].iter().collect()
}

#[test]
fn signing_leaves_nothing_of_key_or_nonce() {
    let bench = Bench::new();
    for scheme in schemes_that(Operation::Sign).filter(|it| it.parameter_set().is_none()) {
        let keys = [key(scheme), key(scheme)];
        let mut ways: Vec<fn(Scheme, &PrivateKey) -> Batch> = vec![|it, key| sign(it, key, 1)];
        if !scheme.key_type().is_rsa() {
            ways.push(|it, key| sign(it, Keys::per_item(own(key)), 1));
            ways.push(|it, key| Batch::public_keys(it, own(key)));
        }
        if scheme.can_be_deterministic() && !scheme.key_type().is_rsa() {
            ways.push(|it, key| sign(it, key, 1).deterministic(true));
        }
        for (index, way) in ways.iter().enumerate() {
            let mut remains = keys.each_ref().map(|key| bench.run(way(scheme, key), key));
            assert_eq!(traces(&remains), 0, "{scheme}, way {index}");
            remains[0].public.clear();
            assert!(traces(&remains) > 16, "the comparison sees what is not wiped");
        }
    }
}

#[test]
fn agreeing_leaves_nothing_of_key_or_secret() {
    let bench = Bench::new();
    for scheme in schemes_that(Operation::Agree) {
        let peer: Column = [key(scheme).public_key().as_bytes()].iter().collect();
        let agree = |key| bench.run(Batch::agree(scheme, &key, peer.clone()), &key);
        assert_eq!(traces(&[key(scheme), key(scheme)].map(agree)), 0, "{scheme}");
        let derive = |key| bench.run(Batch::public_keys(scheme, own(&key)), &key);
        assert_eq!(traces(&[key(scheme), key(scheme)].map(derive)), 0, "{scheme}");
    }
}

#[test]
fn encrypting_and_decrypting_leave_nothing_of_key_nonce_or_plaintext() {
    let bench = Bench::new();
    for scheme in schemes_that(Operation::Decrypt) {
        let keys = [key(scheme), key(scheme)];
        let encrypt = |text| Batch::encrypt(scheme, &keys[0], vec![[text; 40]]);
        assert_eq!(traces(&[1, 2].map(|text| bench.run(encrypt(text), &keys[0]))), 0, "{scheme}");

        // Under the second key it fails, and its status is a byte in each of two buffers.
        let sealed = on_cpu().run(encrypt(1)).unwrap().values().clone();
        let decrypt = |key| {
            let mut remains = bench.run(Batch::decrypt(scheme, key, sealed.clone()), key);
            remains.public.push(sealed.as_bytes().into());
            remains
        };
        assert!(traces(&keys.each_ref().map(decrypt)) <= 2, "{scheme}");
    }
}

/// How many distinct units of 16 bytes a launch leaves that are not zeros, and not among the `public` ones.
fn unexplained(remains: &Remains, public: &[&[u8]]) -> usize {
    let known = HashSet::<&[u8]>::from_iter(public.iter().flat_map(|it| it.chunks(16)));
    let left = remains.memory.chunks(16).filter(|unit| **unit != [0; 16] && !known.contains(unit));
    HashSet::<&[u8]>::from_iter(left).len()
}

/// A launch leaves the key's matrix, so the model of what is public is another launch under that key.
/// Tables of addresses, counters and totals differ between the two, and take a few units.
#[test]
fn lattice_work_leaves_nothing_but_what_follows_from_the_public_key() {
    let bench = Bench::new();
    for &scheme in Scheme::ALL.iter().filter(|it| it.parameter_set().is_some()) {
        let (key, set) = (key(scheme), scheme.parameter_set().unwrap());
        let public = || Keys::per_item([key.public_key().as_bytes()].iter().collect::<Column>());
        let derived = bench.run(Batch::public_keys(scheme, own(&key)), &key);
        let (private, open) = if set.signs() {
            let signed = bench.run(sign(scheme, &key, 1), &key);
            let inputs = sign(scheme, &key, 1).into_parts().0.inputs.unwrap();
            let signature = Column::fixed(set.value_len, signed.public[1].clone()).unwrap();
            (signed, bench.run(Batch::verify(scheme, public(), inputs, signature), &key))
        } else {
            let made = bench.run(Batch::encapsulate(scheme, public()), &key);
            let ciphertext = Column::fixed(set.value_len, vec![0; set.value_len]).unwrap();
            let left = unexplained(&made, &[&derived.memory]);
            assert!(left <= set.value_len / 16 + 8, "{scheme}: encapsulating leaves {left}");
            (bench.run(Batch::decapsulate(scheme, &key, ciphertext), &key), made)
        };
        for remains in [&derived, &private] {
            let left = unexplained(remains, &[&open.memory]);
            assert!(left <= 8, "{scheme} leaves {left}");
            assert!(unexplained(remains, &[]) > 100, "the comparison sees what is not wiped");
        }
    }
}

#[test]
fn presigning_leaves_nothing_of_its_entries() {
    let bench = Bench::new();
    for scheme in Scheme::ALL.iter().copied().filter(|scheme| scheme.can_presign()) {
        let presign = |lane: &mut Lane| {
            let mut entries = vec![0; 3 * warpseal_cpu::entry_len(scheme)];
            lane.presign(scheme, &mut [&mut entries]).unwrap();
            assert!(entries.iter().any(|byte| *byte != 0));
            Vec::new()
        };
        assert_eq!(traces(&[(); 2].map(|()| bench.after(presign))), 0, "{scheme}");
    }
}

#[test]
fn a_launch_that_fails_leaves_nothing() {
    use warpseal_gpu::testing::Fault;
    for fault in [Fault::LaunchError, Fault::WrongResults] {
        let (emulation, key) = (Arc::new(Emulation::default()), key(SCHEME));
        let engine = warpseal::Engine::new(crate::on_gpu().emulate(emulation.clone())).unwrap();
        let own = emulation.memory().len();
        engine.prepare(SCHEME).unwrap();
        *emulation.fault.lock() = Some(fault);
        assert!(engine.run(sign(SCHEME, &key, 9)).is_err());
        // The lane is wiped after the answer.
        crate::wait_until(|| emulation.memory()[..own].iter().flatten().all(|byte| *byte == 0));
    }
}

/// Apart from the public table of the generator, this is all that kernels keep in shared memory.
#[test]
fn a_shared_inversion_leaves_nothing_in_shared_memory() {
    let cards = Device::list().map_err(warpseal_testkit::skip_gpu).unwrap_or_default();
    let real = cards.iter().map(|card| Device::open(card, Settings::default()).unwrap());
    let (family, inputs) = (CurveKernels::from(KeyType::P256.curve().unwrap()), [0x35; 128 * 32]);
    for device in real.chain([Bench::new().device]) {
        let lane = &mut Lane::new(&device).unwrap();
        for (flags, due) in [(0, [0; 128 * 32]), (1, inputs)] {
            let columns = Columns { inputs: &inputs, flags, ..Columns::default() };
            let steps = &["safety/shared_after_inversion"];
            assert!(lane.run_bare(family, steps, 128, columns, 32).unwrap().0 == due);
        }
    }
}
