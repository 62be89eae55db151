//! The family's curves, key types and schemes.
#![allow(missing_docs)]

use der::asn1::ObjectIdentifier;
use hex_literal::hex;

use super::keys::{Files, Keys};
use super::rustcrypto::RustCrypto;
use super::schemes::{BIP340, SM2_SUITE, ecdh, ecdsa, eckcdsa};
use crate::curves::{Curve, Form};
use crate::row::{Cost, Family, FamilyRows, KeyRow, LowS, SchemeRow};
use crate::{Hash, KeyType, Operation, Scheme};

const KEYS: &[KeyRow] = &[
    key(KeyType::P224, "P-224", &Keys::on(&P224)),
    key(KeyType::P256, "P-256", &Keys::on(&P256)),
    KeyRow {
        cost: Cost { sign: 4, private: 20, public: 20 },
        ..key(KeyType::P384, "P-384", &Keys::on(&P384))
    },
    KeyRow {
        cost: Cost { sign: 12, private: 60, public: 60 },
        ..key(KeyType::P521, "P-521", &Keys::on(&P521))
    },
    key(KeyType::Secp256k1, "secp256k1", &Keys::on(&SECP256K1)),
    key(KeyType::BrainpoolP256r1, "brainpoolp256r1", &Keys::on(&BRAINPOOL_P256R1)),
    key(KeyType::Sm2, "sm2", &Keys::on(&SM2)),
    key(KeyType::EckcdsaP224, "eckcdsa-p224", &Keys::eckcdsa(&P224)),
    key(KeyType::EckcdsaP256, "eckcdsa-p256", &Keys::eckcdsa(&P256)),
];

const SCHEMES: &[SchemeRow] = &[
    ecdsa(Scheme::EcdsaP224, KeyType::P224, Hash::Sha224, &[]),
    ecdsa(Scheme::EcdsaP256, KeyType::P256, Hash::Sha256, &[("ES256", Hash::Sha256)]),
    ecdsa(Scheme::EcdsaP384, KeyType::P384, Hash::Sha384, &[("ES384", Hash::Sha384)]),
    ecdsa(Scheme::EcdsaP521, KeyType::P521, Hash::Sha512, &[("ES512", Hash::Sha512)]),
    ecdsa(Scheme::EcdsaBrainpoolP256r1, KeyType::BrainpoolP256r1, Hash::Sha256, &[]),
    SchemeRow {
        operations: &[Operation::Sign, Operation::Verify, Operation::Recover, Operation::PublicKey],
        low_s: LowS::Always,
        jose: &[("ES256K", Hash::Sha256)],
        ..ecdsa(Scheme::EcdsaSecp256k1, KeyType::Secp256k1, Hash::Sha256, &[])
    },
    ecdh(Scheme::EcdhP224, KeyType::P224),
    ecdh(Scheme::EcdhP256, KeyType::P256),
    ecdh(Scheme::EcdhP384, KeyType::P384),
    ecdh(Scheme::EcdhP521, KeyType::P521),
    ecdh(Scheme::EcdhSecp256k1, KeyType::Secp256k1),
    ecdh(Scheme::EcdhBrainpoolP256r1, KeyType::BrainpoolP256r1),
    ecdh(Scheme::EcdhSm2, KeyType::Sm2),
    eckcdsa(Scheme::EckcdsaP224, KeyType::EckcdsaP224, Hash::Sha224),
    eckcdsa(Scheme::EckcdsaP256, KeyType::EckcdsaP256, Hash::Sha256),
    SM2_SUITE,
    BIP340,
];

pub(crate) const ROWS: FamilyRows =
    FamilyRows { keys: KEYS, schemes: SCHEMES, files: &Files(KEYS) };

const fn key(key_type: KeyType, title: &'static str, forms: &'static Keys) -> KeyRow {
    KeyRow {
        key_type,
        family: Family::Weierstrass,
        title,
        any_size: key_type,
        bits: Some(forms.curve.bits as usize),
        curve: Some(forms.curve),
        cost: Cost::USUAL,
        is_slow: false,
        is_bulky: false,
        forms,
        layout: forms.curve,
    }
}

pub const P224: Curve = Curve {
    form: Form::Weierstrass,
    name: "p224",
    width: 28,
    bits: 224,
    prime: &hex!("ffffffffffffffffffffffffffffffff000000000000000000000001"),
    order: &hex!("ffffffffffffffffffffffffffff16a2e0b8f03e13dd29455c5c2a3d"),
    oid: ObjectIdentifier::new_unwrap("1.3.132.0.33"),
    jwk_name: "P-224",
    library: &RustCrypto::<p224::NistP224>::NEW,
};

pub const P256: Curve = Curve {
    form: Form::Weierstrass,
    name: "p256",
    width: 32,
    bits: 256,
    prime: &hex!("ffffffff00000001000000000000000000000000ffffffffffffffffffffffff"),
    order: &hex!("ffffffff00000000ffffffffffffffffbce6faada7179e84f3b9cac2fc632551"),
    oid: ObjectIdentifier::new_unwrap("1.2.840.10045.3.1.7"),
    jwk_name: "P-256",
    library: &RustCrypto::<p256::NistP256>::NEW,
};

pub const P384: Curve = Curve {
    form: Form::Weierstrass,
    name: "p384",
    width: 48,
    bits: 384,
    prime: &hex!(
        "ffffffffffffffffffffffffffffffffffffffffffffffff"
        "fffffffffffffffeffffffff0000000000000000ffffffff"
    ),
    order: &hex!(
        "ffffffffffffffffffffffffffffffffffffffffffffffff"
        "c7634d81f4372ddf581a0db248b0a77aecec196accc52973"
    ),
    oid: ObjectIdentifier::new_unwrap("1.3.132.0.34"),
    jwk_name: "P-384",
    library: &RustCrypto::<p384::NistP384>::NEW,
};

pub const P521: Curve = Curve {
    form: Form::Weierstrass,
    name: "p521",
    width: 66,
    bits: 521,
    prime: &hex!(
        "01ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"
        "ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"
    ),
    order: &hex!(
        "01ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"
        "fa51868783bf2f966b7fcc0148f709a5d03bb5c9b8899c47aebb6fb71e91386409"
    ),
    oid: ObjectIdentifier::new_unwrap("1.3.132.0.35"),
    jwk_name: "P-521",
    library: &RustCrypto::<p521::NistP521>::NEW,
};

pub const SECP256K1: Curve = Curve {
    form: Form::Weierstrass,
    name: "secp256k1",
    width: 32,
    bits: 256,
    prime: &hex!("fffffffffffffffffffffffffffffffffffffffffffffffffffffffefffffc2f"),
    order: &hex!("fffffffffffffffffffffffffffffffebaaedce6af48a03bbfd25e8cd0364141"),
    oid: ObjectIdentifier::new_unwrap("1.3.132.0.10"),
    jwk_name: "secp256k1",
    library: &RustCrypto::<k256::Secp256k1>::NEW,
};

pub const BRAINPOOL_P256R1: Curve = Curve {
    form: Form::Weierstrass,
    name: "brainpoolp256r1",
    width: 32,
    bits: 256,
    prime: &hex!("a9fb57dba1eea9bc3e660a909d838d726e3bf623d52620282013481d1f6e5377"),
    order: &hex!("a9fb57dba1eea9bc3e660a909d838d718c397aa3b561a6f7901e0e82974856a7"),
    oid: ObjectIdentifier::new_unwrap("1.3.36.3.3.2.8.1.1.7"),
    jwk_name: "BP-256",
    library: &RustCrypto::<bp256::BrainpoolP256r1>::NEW,
};

pub const SM2: Curve = Curve {
    form: Form::Weierstrass,
    name: "sm2",
    width: 32,
    bits: 256,
    prime: &hex!("fffffffeffffffffffffffffffffffffffffffff00000000ffffffffffffffff"),
    order: &hex!("fffffffeffffffffffffffffffffffff7203df6b21c6052b53bbf40939d54123"),
    oid: ObjectIdentifier::new_unwrap("1.2.156.10197.1.301"),
    jwk_name: "SM2",
    library: &RustCrypto::<sm2::Sm2>::NEW,
};
