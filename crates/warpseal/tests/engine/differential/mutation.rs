//! The ways in which items are spoilt. About a third of a column's items stay as they are.

use fastrand::Rng;
use num_bigint::BigUint;
use warpseal::{Column, KeyType, Operation, PrivateKey, PublicKey};

/// One in so many of RSA's items has its padding spoilt, which takes a private operation here.
const PADDINGS: usize = 64;

pub struct Mutator<'a> {
    pub key_type: KeyType,
    pub rsa_key: Option<&'a PrivateKey>,
    pub random: Rng,
}

impl Mutator<'_> {
    pub fn keys(&mut self, keys: &Column) -> Column {
        if self.key_type.row().is_bulky {
            return keys.iter().map(|key| self.of_lattice(key, keys)).collect();
        } else if self.rsa_key.is_none() {
            return keys.iter().map(|key| self.on_curve(key, keys)).collect();
        }
        let mutate = |key: &[u8]| {
            let mut mutated = self.bytes(key, keys);
            // The exponent is the last three bytes.
            if self.random.u8(..12) == 0 && mutated.len() == key.len() {
                mutated[key.len() - 1 - self.random.usize(..3)] = self.random.u8(..);
            }
            // A GPU takes no key of another size, so there would be nothing to compare.
            let parsed = PublicKey::from_bytes(KeyType::Rsa, &mutated);
            if parsed.is_ok_and(|it| it.key_type() != self.key_type) { key.into() } else { mutated }
        };
        keys.iter().map(mutate).collect()
    }

    /// Signatures, or to decrypt ciphertexts.
    pub fn values(&mut self, values: &Column, operation: Operation) -> Column {
        if self.key_type.row().is_bulky {
            return values.iter().map(|value| self.of_lattice(value, values)).collect();
        }
        let Some(key) = self.rsa_key else {
            return values.iter().map(|value| self.on_curve(value, values)).collect();
        };
        let modulus = key.public_key().rsa().unwrap().modulus();
        let mutate = |(index, value): (usize, &[u8])| match self.random.u8(..12) {
            _ if index % PADDINGS == 0 => self.with_other_padding(value, key, operation),
            0 | 1 => self.near_an_edge(&[modulus]),
            2 => to_bytes(&(number(value) + number(modulus)), modulus.len()),
            _ => self.bytes(value, values),
        };
        values.iter().enumerate().map(mutate).collect()
    }

    /// The hints of a signature are its last 83 bytes or fewer. A run of ones or zeros takes z to its
    /// bound, and a key's value beyond the modulus.
    fn of_lattice(&mut self, item: &[u8], others: &Column) -> Vec<u8> {
        let (mut changed, random) = (item.to_vec(), &mut self.random);
        let (at, near_end) = (random.usize(..item.len() - 3), item.len() - 2 - random.usize(..83));
        match random.u8(..8) {
            0 => changed[at..at + 3].fill([0, 0xff][random.usize(..2)]),
            1 => changed.swap(near_end, near_end + 1),
            2 => changed[near_end + 1] = changed[near_end].wrapping_add(random.u8(..3)),
            _ => return self.bytes(item, others),
        }
        changed
    }

    fn bytes(&mut self, item: &[u8], others: &Column) -> Vec<u8> {
        let (mut item, random) = (item.to_vec(), &mut self.random);
        let (len, at) = (item.len(), random.usize(..item.len()));
        match random.u8(..9) {
            0 => item[at] ^= 1 << random.u8(..8),
            1 => item[[0, len - 1][random.usize(..2)]] = random.u8(..8),
            2 => item.truncate(at),
            3 => item.insert(at, [0, 0xff][random.usize(..2)]),
            4 => item = others.get(random.usize(..others.len())).unwrap().to_vec(),
            _ => {}
        }
        item
    }

    fn on_curve(&mut self, item: &[u8], others: &Column) -> Vec<u8> {
        let curve = self.key_type.curve().unwrap();
        let (len, width) = (item.len(), curve.width);
        match self.random.u8(..12) {
            0 if len > width => [&[2 + self.random.u8(..2)], &item[1..=width]].concat(),
            1 | 2 if len >= width => {
                let mut edge = self.near_an_edge(&[curve.order, curve.prime]);
                if !curve.is_weierstrass() {
                    edge.reverse();
                }
                let start = [0, len % width, len - width][self.random.usize(..3)];
                [&item[..start], &edge, &item[start + width..]].concat()
            }
            _ => self.bytes(item, others),
        }
    }

    /// A big-endian integer close to one of `moduli`, to zero, or to the largest there is.
    fn near_an_edge(&mut self, moduli: &[&[u8]]) -> Vec<u8> {
        let width = moduli[0].len();
        let mut value = match self.random.usize(..moduli.len() + 2) {
            end @ 0..2 => vec![[0, 0xff][end]; width],
            other => moduli[other - 2].into(),
        };
        value[width - 1] = value[width - 1].wrapping_add_signed(self.random.i8(-2..=2));
        value
    }

    /// Any change to a signature or a ciphertext itself turns all its padding to noise. This changes
    /// one bit of the padding, often at an end, where its fixed bytes are.
    fn with_other_padding(
        &mut self,
        value: &[u8],
        key: &PrivateKey,
        operation: Operation,
    ) -> Vec<u8> {
        type Step = fn(&PrivateKey, &BigUint) -> BigUint;
        let (open, close): (Step, Step) = match operation {
            Operation::Decrypt => (private_power, public_power),
            _ => (public_power, private_power),
        };
        let (mut padded, bits) = (open(key, &number(value)), 8 * value.len() as u64);
        let span = self.random.choice([0..16, bits - 24..bits, 0..512, 0..bits]).unwrap();
        let bit = self.random.u64(span);
        padded.set_bit(bit, !padded.bit(bit));
        to_bytes(&close(key, &padded), value.len())
    }
}

fn public_power(key: &PrivateKey, base: &BigUint) -> BigUint {
    let public = key.public_key().rsa().unwrap();
    base.modpow(&public.exponent().into(), &number(public.modulus()))
}

fn private_power(key: &PrivateKey, base: &BigUint) -> BigUint {
    let halves = key.rsa().unwrap().halves().unwrap();
    let mut numbers = halves.chunks(halves.len() / 5).map(number);
    let [p, q, dp, dq, inverse] = std::array::from_fn(|_| numbers.next().unwrap());
    let (modulo_p, modulo_q) = (base.modpow(&dp, &p), base.modpow(&dq, &q));
    (modulo_p + &p - &modulo_q % &p) * inverse % &p * q + modulo_q
}

fn number(bytes: &[u8]) -> BigUint {
    BigUint::from_bytes_be(bytes)
}

/// At least `len` of them.
fn to_bytes(number: &BigUint, len: usize) -> Vec<u8> {
    let digits = number.to_bytes_be();
    [vec![0; len.saturating_sub(digits.len())], digits].concat()
}
