//! Batches of valid items, most of which are then spoilt.

use std::fmt;
use std::sync::OnceLock;

use fastrand::Rng;
use warpseal::{
    Batch, Column, Engine, Inputs, KeyType, Keys, Operation, PrivateKey, Scheme, SignatureFormat,
};

use super::mutation::Mutator;

pub const RSA_SIZES: [KeyType; 3] = [KeyType::Rsa2048, KeyType::Rsa3072, KeyType::Rsa4096];

/// What one batch has in common.
#[derive(Clone, Copy)]
pub struct Subject {
    pub scheme: Scheme,
    pub key_type: KeyType,
    pub operation: Operation,
    pub format: SignatureFormat,
}

impl Subject {
    /// `maker` computes the valid items.
    pub fn batch(&self, items: usize, seed: u64, maker: &Engine) -> Batch {
        let Self { scheme, key_type, operation, format } = *self;
        let mut random = Rng::with_seed(seed);
        let made = |batch| {
            let results = maker.run(batch).unwrap();
            assert!(results.all_ok(), "{self}");
            results.values().clone()
        };
        let rsa_key = scheme.key_type().is_rsa().then(|| rsa_key(key_type));
        let (secrets, public_keys): (Keys, Column) = match rsa_key {
            Some(key) => (key.into(), vec![key.public_key().as_bytes(); items].iter().collect()),
            None => {
                let secrets = raw_keys(scheme, items, &mut random);
                (Keys::per_item(secrets.clone()), made(Batch::public_keys(scheme, secrets)))
            }
        };
        let message = |_| (0..random.usize(1..80)).map(|at| at as u8).collect::<Vec<_>>();
        let messages: Column = (0..items).map(message).collect();
        let inputs = Inputs::messages(scheme.default_hash(), messages.clone());
        let with_options = |batch: Batch| match scheme {
            Scheme::Ed25519ctx => batch.context("context"),
            _ => batch.signature_format(format),
        };
        let signed = || made(with_options(Batch::sign(scheme, secrets.clone(), inputs.clone())));

        let mut mutator = Mutator { key_type, rsa_key, random };
        match operation {
            Operation::Agree => Batch::agree(scheme, secrets, mutator.keys(&public_keys)),
            Operation::Verify => {
                // Never both in one item, where one fault would mostly hide the other.
                let (signed, in_key) = (signed(), |index| index % 3 == 2);
                let keys = Keys::per_item(some(&mutator.keys(&public_keys), &public_keys, in_key));
                let signatures =
                    some(&mutator.values(&signed, operation), &signed, |it| !in_key(it));
                with_options(Batch::verify(scheme, keys, inputs, signatures))
            }
            Operation::Encapsulate => {
                Batch::encapsulate(scheme, Keys::per_item(mutator.keys(&public_keys)))
            }
            Operation::Decapsulate => {
                let made = made(Batch::encapsulate(scheme, Keys::per_item(public_keys)));
                let ciphertexts = made.iter().map(|value| warpseal::split_encapsulation(value).0);
                Batch::decapsulate(
                    scheme,
                    secrets,
                    mutator.values(&ciphertexts.collect(), operation),
                )
            }
            Operation::Recover => {
                let signatures = mutator.values(&signed(), operation);
                Batch::recover(scheme, inputs, signatures)
            }
            _ => {
                let sealed = made(Batch::encrypt(scheme, Keys::per_item(public_keys), messages));
                Batch::decrypt(scheme, secrets, mutator.values(&sealed, operation))
            }
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.scheme, self.operation)?;
        match self.format {
            _ if self.scheme.key_type().is_rsa() => write!(f, ", {}", self.key_type),
            SignatureFormat::Der => write!(f, ", DER"),
            SignatureFormat::Recoverable => write!(f, ", with recovery ids"),
            _ => Ok(()),
        }
    }
}

/// The mutated items that are `wanted`, and else the valid ones.
fn some(mutated: &Column, valid: &Column, wanted: impl Fn(usize) -> bool) -> Column {
    let pairs = mutated.iter().zip(valid.iter()).enumerate();
    pairs.map(|(index, (mutated, valid))| if wanted(index) { mutated } else { valid }).collect()
}

/// Scalars, or seeds.
pub fn raw_keys(scheme: Scheme, items: usize, random: &mut Rng) -> Column {
    let width =
        scheme.curve().map_or_else(|| scheme.parameter_set().unwrap().seed_len, |it| it.width);
    let mut bytes = vec![0; items * width];
    random.fill(&mut bytes);
    scheme.curve().inspect(|curve| curve.shorten(&mut bytes));
    Column::fixed(width, bytes).unwrap()
}

/// One of each size for all rounds, since making one takes long.
fn rsa_key(key_type: KeyType) -> &'static PrivateKey {
    static KEYS: [OnceLock<PrivateKey>; 3] = [const { OnceLock::new() }; 3];
    let place = RSA_SIZES.iter().position(|size| *size == key_type).unwrap();
    KEYS[place].get_or_init(|| PrivateKey::generate(key_type).unwrap())
}
