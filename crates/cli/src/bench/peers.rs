//! Direct calls of AWS-LC and libsecp256k1, on 32 bytes, as a program without Warpseal would make them.

use std::hint::black_box;

use anyhow::Result;
use aws_lc_rs::agreement::{self, ECDH_P256};
use aws_lc_rs::digest::{self, SHA256};
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED, ECDSA_P256_SHA256_FIXED_SIGNING, ED25519, EcdsaKeyPair,
    Ed25519KeyPair, KeyPair, ParsedPublicKey,
};
use secp256k1::{Message, PublicKey, SecretKey, ecdsa};

use super::data;

/// The distinct inputs that a verifier meets in turn, so that the processor cannot learn its branches.
const INPUTS: usize = 64;

#[derive(Clone, Copy)]
pub enum Peer {
    P256Sign,
    /// It reads each item's key.
    P256Verify,
    P256VerifyParsed,
    P256Agree,
    Secp256k1Sign,
    Secp256k1Verify,
    Ed25519Sign,
    Ed25519Verify,
}

type Call = Box<dyn FnMut() -> Result<()>>;

impl Peer {
    /// Makes keys and inputs, and returns one operation on them.
    pub fn prepare(self) -> Result<Call> {
        let digest = || digest::digest(&SHA256, &data::random_bytes(32));
        let p256 = || EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING);
        let k1 = || SecretKey::from_secret_bytes(std::array::from_fn(|_| fastrand::u8(1..255)));
        let message = || Message::from_digest(std::array::from_fn(|_| fastrand::u8(..)));
        match self {
            Self::P256Sign => {
                let key = p256()?;
                in_turn(|| Ok(digest()), move |digest| Ok(key.sign_digest(digest)?))
            }
            Self::P256Verify | Self::P256VerifyParsed => {
                let parse = |key: &EcdsaKeyPair| {
                    ParsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, key.public_key())
                };
                let make = || {
                    let (key, digest) = (p256()?, digest());
                    Ok((key.sign_digest(&digest)?, digest, parse(&key)?, key))
                };
                in_turn(make, move |(signature, digest, parsed, key)| {
                    Ok(match self {
                        Self::P256Verify => {
                            parse(key)?.verify_digest_sig(digest, signature.as_ref())
                        }
                        _ => parsed.verify_digest_sig(digest, signature.as_ref()),
                    }?)
                })
            }
            Self::P256Agree => {
                let generate = || agreement::PrivateKey::generate(&ECDH_P256);
                let key = generate()?;
                in_turn(
                    || Ok(generate()?.compute_public_key()?),
                    move |peer| {
                        let peer = agreement::UnparsedPublicKey::new(&ECDH_P256, peer);
                        Ok(agreement::agree(&key, peer, Unspecified, |secret| Ok(secret[0]))?)
                    },
                )
            }
            Self::Secp256k1Sign => {
                let key = k1()?;
                in_turn(|| Ok(message()), move |message| Ok(ecdsa::sign(*message, &key)))
            }
            Self::Secp256k1Verify => {
                let make = || {
                    let (key, message) = (k1()?, message());
                    Ok((
                        ecdsa::sign(message, &key),
                        message,
                        key.public_key().serialize_uncompressed(),
                    ))
                };
                in_turn(make, |(signature, message, key)| {
                    Ok(ecdsa::verify(signature, *message, &PublicKey::from_slice(key)?)?)
                })
            }
            Self::Ed25519Sign => {
                let key = Ed25519KeyPair::generate()?;
                in_turn(|| Ok(digest()), move |message| Ok(key.sign(message.as_ref())))
            }
            Self::Ed25519Verify => {
                let make = || {
                    let (key, message) = (Ed25519KeyPair::generate()?, digest());
                    Ok((
                        key.sign(message.as_ref()),
                        message,
                        ParsedPublicKey::new(&ED25519, key.public_key())?,
                    ))
                };
                in_turn(make, |(signature, message, key)| {
                    Ok(key.verify_sig(message.as_ref(), signature.as_ref())?)
                })
            }
        }
    }
}

fn in_turn<I: 'static, T>(
    make: impl Fn() -> Result<I>,
    call: impl Fn(&I) -> Result<T> + 'static,
) -> Result<Call> {
    let (inputs, mut turn) = ((0..INPUTS).map(|_| make()).collect::<Result<Vec<_>>>()?, 0);
    Ok(Box::new(move || {
        turn = (turn + 1) % INPUTS;
        call(&inputs[turn]).map(|result| drop(black_box(result)))
    }))
}
