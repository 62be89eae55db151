//! Both tiers give the same status and value for mutated signatures, keys and ciphertexts.
//! `WARPSEAL_CASES` sets how many there are in all; a real card takes ten million in minutes.

use fastrand::Rng;
use warpseal::{
    Batch, Column, Engine, Inputs, Keys, Operation, Results, Scheme, SignatureFormat, Status,
};
use warpseal_core::Curve;

use crate::{emulating, on_cpu, on_gpu};

const USUAL_CASES: usize = 6000;
const LONGEST_ROUND: usize = 1 << 15;

/// Valid items of one scheme, and the means to spoil them.
struct Round<'a> {
    scheme: Scheme,
    random: &'a mut Rng,
    gpu: &'a Engine,
    secrets: Column,
    public_keys: Column,
    messages: Column,
}

#[test]
fn the_tiers_agree_on_mutated_inputs() {
    let cases = std::env::var("WARPSEAL_CASES").map_or(USUAL_CASES, |it| it.parse().unwrap());
    let real = Engine::new(on_gpu()).map_err(warpseal_testkit::skip_gpu);
    let (cpu, gpu) = (on_cpu(), real.unwrap_or_else(|()| emulating(on_gpu()).0));
    let schemes = Scheme::ALL.iter().filter(|scheme| !scheme.is_rsa());
    let (random, each) = (&mut Rng::with_seed(9), cases.div_ceil(schemes.clone().count()));
    for &scheme in schemes {
        let mut compared = 0;
        while compared < each {
            for batch in Round::new(scheme, each.min(LONGEST_ROUND), random, &gpu).batches() {
                let [due, found] = [&cpu, &gpu].map(|engine| engine.run(batch.clone()).unwrap());
                assert_same(&batch, &due, &found);
                compared += batch.len();
            }
        }
    }
}

fn assert_same(batch: &Batch, due: &Results, found: &Results) {
    let (request, keys) = batch.parts();
    let (scheme, operation) = (request.scheme, request.operation);
    let done = due.statuses().filter(|status| *status == Status::Ok).count();
    assert!(0 < done && done < due.len(), "{scheme} {operation} tests only one outcome");

    let Some(index) = due.iter().zip(found.iter()).position(|(due, found)| due != found) else {
        return;
    };
    let own_keys = if let warpseal_core::KeySet::PerItem(keys) = keys { Some(keys) } else { None };
    let (signatures, peers, texts) = (&request.signatures, &request.peers, &request.texts);
    let inputs = request.inputs.as_ref().map(Inputs::column);
    let columns = [own_keys, inputs, signatures.as_ref(), peers.as_ref(), texts.as_ref()];
    let item = columns.map(|column| column.and_then(|it| it.get(index)).map(hex::encode));
    let (due, found) = (due.item(index), found.item(index));
    panic!("{scheme} {operation} of {item:?}: the CPU gives {due:?}, and the GPU {found:?}");
}

impl<'a> Round<'a> {
    fn new(scheme: Scheme, items: usize, random: &'a mut Rng, gpu: &'a Engine) -> Self {
        let curve = Curve::of(scheme.key_type());
        let mut secrets = vec![0; items * curve.width];
        random.fill(&mut secrets);
        curve.shorten(&mut secrets);
        let secrets = Column::fixed(curve.width, secrets).unwrap();
        let public_keys = gpu.run(Batch::public_keys(scheme, secrets.clone())).unwrap();
        let message = |_| (0..random.usize(1..80)).map(|at| at as u8).collect::<Vec<_>>();
        let (messages, public_keys) =
            ((0..items).map(message).collect(), public_keys.values().clone());
        Self { scheme, random, gpu, secrets, public_keys, messages }
    }

    fn batches(mut self) -> Vec<Batch> {
        let (scheme, secrets) = (self.scheme, Keys::per_item(self.secrets.clone()));
        let public_keys = self.public_keys.clone();
        let made = |batch| self.gpu.run(batch).unwrap().values().clone();
        let inputs = Inputs::messages(scheme.default_hash(), self.messages.clone());
        let with = |batch: Batch, format| match scheme {
            Scheme::Ed25519ctx => batch.context("context"),
            _ => batch.signature_format(format),
        };
        let signed =
            |format| made(with(Batch::sign(scheme, secrets.clone(), inputs.clone()), format));

        let mut batches = Vec::new();
        if scheme.offers(Operation::Agree) {
            batches.push(Batch::agree(scheme, secrets.clone(), self.mutated(&public_keys)));
        }
        let formats = [SignatureFormat::Fixed, SignatureFormat::Der];
        let has_format = |format: &_| *format == SignatureFormat::Fixed || scheme.has_der();
        for format in
            formats.into_iter().filter(has_format).filter(|_| scheme.offers(Operation::Verify))
        {
            let (keys, signatures) = (self.mutated(&public_keys), self.mutated(&signed(format)));
            batches.push(with(
                Batch::verify(scheme, Keys::per_item(keys), inputs.clone(), signatures),
                format,
            ));
        }
        if scheme.offers(Operation::Recover) {
            let signatures = self.mutated(&signed(SignatureFormat::Recoverable));
            batches.push(Batch::recover(scheme, inputs.clone(), signatures));
        }
        if scheme.offers(Operation::Decrypt) {
            let sealed =
                made(Batch::encrypt(scheme, Keys::per_item(public_keys), self.messages.clone()));
            batches.push(Batch::decrypt(scheme, secrets.clone(), self.mutated(&sealed)));
        }
        batches
    }

    /// About a third of the items stay as they are.
    fn mutated(&mut self, column: &Column) -> Column {
        let (curve, random) = (Curve::of(self.scheme.key_type()), &mut *self.random);
        let mutate = |item: &[u8]| {
            let (mut item, width) = (item.to_vec(), curve.width);
            let (len, at) = (item.len(), random.usize(..item.len()));
            match random.u8(..12) {
                0 => item[at] ^= 1 << random.u8(..8),
                1 => item[[0, len - 1][random.usize(..2)]] = random.u8(..8),
                2 => item.truncate(at),
                3 => item.insert(at, [0, 0xff][random.usize(..2)]),
                4 => item = column.get(random.usize(..column.len())).unwrap().to_vec(),
                5 if len > width => item = [&[2 + random.u8(..2)], &item[1..=width]].concat(),
                6 | 7 if len >= width => {
                    let starts = [0, len % width, len - width];
                    let start = starts[random.usize(..starts.len())];
                    item[start..][..width].copy_from_slice(&near_an_edge(curve, random));
                }
                _ => {}
            }
            item
        };
        column.iter().map(mutate).collect()
    }
}

/// An integer close to zero, the order, the prime or the largest there is, in the curve's byte order.
fn near_an_edge(curve: &Curve, random: &mut Rng) -> Vec<u8> {
    let (zeros, ones) = (vec![0; curve.width], vec![0xff; curve.width]);
    let mut value = [&zeros, curve.order, curve.prime, &ones][random.usize(..4)].to_vec();
    value[curve.width - 1] = value[curve.width - 1].wrapping_add_signed(random.i8(-2..=2));
    if !curve.is_weierstrass() {
        value.reverse();
    }
    value
}
