//! A key as the text of a cell. An input is a byte that picks the scheme and the half of the key, a
//! byte that picks the encoding, and the text.
//!
//! Bytes come back from their own text, and a key that was converted is raw.

use warpseal::Scheme;
use warpseal_core::{Encoding, ItemKeys};

use crate::samples::key;

const SCHEMES: [Scheme; 5] =
    [Scheme::Sm2, Scheme::EcdsaP521, Scheme::Bip340, Scheme::Ed25519, Scheme::RsaPss];

pub fn check(input: &[u8]) -> bool {
    let [kind, encoding, text @ ..] = input else { return false };
    let encoding = Encoding::ALL[usize::from(*encoding) % Encoding::ALL.len()];
    let mut keys = ItemKeys::new(SCHEMES[usize::from(kind / 2) % SCHEMES.len()], kind % 2 == 1);
    let mut bytes = vec![0; Encoding::decoded_capacity(text.len())];
    let Ok(len) = keys.decode(encoding, text, &mut bytes) else { return false };
    let (given, mut written) = (&bytes[..len], Vec::new());
    if encoding.check_len(len).is_ok() {
        encoding.encode(given, &mut written);
        let mut again = vec![0; Encoding::decoded_capacity(written.len())];
        assert_eq!(encoding.decode(&written, &mut again).map(|len| &again[..len]), Ok(given));
    }
    let Ok(raw) = keys.read(given).map(<[u8]>::to_vec) else { return false };
    assert!(keys.is_raw(&raw));
    assert_eq!(keys.read(given), Ok(&raw[..]));
    true
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (index, scheme) in (0..).zip(SCHEMES) {
        let (key, public, private) = (key(scheme.key_type()), 2 * index, 2 * index + 1);
        let (secret, point) = (key.danger_secret_bytes(), key.public_key().as_bytes());
        let mut forms = vec![(public, key.public_key().to_der()), (private, secret.into())];
        match scheme.curve().map(|curve| curve.is_weierstrass()) {
            Some(true) => {
                forms.extend([(public, point[1..].into()), (private, [&[0], secret].concat())])
            }
            Some(false) => forms.push((private, [secret, point].concat())),
            None => {}
        }
        for ((kind, bytes), code) in forms.into_iter().zip(index..) {
            let mut seed = vec![kind, code];
            Encoding::ALL[usize::from(code) % Encoding::ALL.len()].encode(&bytes, &mut seed);
            seed.insert(20, b'\n');
            seeds.push(seed);
        }
        seeds.push([&[public, 0], key.public_key().to_pem().as_bytes()].concat());
    }
    seeds
}
