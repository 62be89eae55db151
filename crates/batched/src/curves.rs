//! The constants of each curve, and its arithmetic for each set of instructions.

use crate::arithmetic::Arithmetic;
use crate::field::{Prime, Words};
use crate::group::{A, Edwards, Parameters, Weierstrass};
use crate::integer::{Integer, Point};
use crate::multiples::Multiples;

/// What the arithmetic asks of a processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instructions {
    /// Products of 64-bit words, an item at a time.
    Portable,
    /// AVX-512 IFMA, eight items at a time.
    Ifma,
    /// The code for IFMA on a slow model of its instructions, which any processor runs.
    #[cfg(feature = "testing")]
    Model,
}

impl Instructions {
    /// The quickest that this processor has, unless `WARPSEAL_NO_AVX512` is 1.
    pub fn best() -> Self {
        #[cfg(target_arch = "x86_64")]
        if crate::vector::Avx512::is_there()
            && std::env::var_os("WARPSEAL_NO_AVX512").is_none_or(|it| it != "1")
        {
            return Self::Ifma;
        }
        Self::Portable
    }
}

impl std::fmt::Display for Instructions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if *self == Self::Portable { "portable code" } else { "AVX-512 IFMA" })
    }
}

/// The arithmetic of a group, for a curve's prime and order, with so many words and limbs.
macro_rules! choose {
    ($instructions:ident, $group:ident$(<$curve:ty>)?, $prime:ty, $order:ty, $words:literal, $limbs:literal) => {{
        type Over<F> = Multiples<$group<$($curve,)? F>, $order, $words>;
        match $instructions {
            #[cfg(target_arch = "x86_64")]
            Instructions::Ifma if crate::vector::Avx512::is_there() => {
                static IT: Over<crate::field::Limbs<$prime, crate::vector::Avx512, $limbs>> = Over::new();
                &IT
            }
            #[cfg(feature = "testing")]
            Instructions::Model => {
                static IT: Over<crate::field::Limbs<$prime, crate::vector::Model, $limbs>> = Over::new();
                &IT
            }
            _ => {
                static IT: Over<Words<$prime, $words>> = Over::new();
                &IT
            }
        }
    }};
}

/// The arithmetic of the curve that the kernels call `name`. It is the portable one if the processor
/// lacks the instructions.
pub fn arithmetic(name: &str, instructions: Instructions) -> Option<&'static dyn Arithmetic> {
    Some(match name {
        "p224" => choose!(instructions, Weierstrass<P224>, P224, P224Order, 4, 5),
        "p256" => choose!(instructions, Weierstrass<P256>, P256, P256Order, 4, 5),
        "p384" => choose!(instructions, Weierstrass<P384>, P384, P384Order, 6, 8),
        "p521" => choose!(instructions, Weierstrass<P521>, P521, P521Order, 9, 11),
        "secp256k1" => {
            choose!(instructions, Weierstrass<Secp256k1>, Secp256k1, Secp256k1Order, 4, 5)
        }
        "brainpoolp256r1" => {
            choose!(instructions, Weierstrass<Brainpool>, Brainpool, BrainpoolOrder, 4, 5)
        }
        "sm2" => choose!(instructions, Weierstrass<Sm2>, Sm2, Sm2Order, 4, 5),
        "curve25519" => choose!(instructions, Edwards, Curve25519, Curve25519Order, 4, 5),
        _ => return None,
    })
}

macro_rules! prime {
    ($name:ident, $digits:expr) => {
        #[derive(Clone, Copy)]
        pub(crate) struct $name;

        impl Prime for $name {
            const VALUE: Integer = Integer::from_hex($digits);
        }
    };
}

prime!(P224, "ffffffffffffffffffffffffffffffff000000000000000000000001");
prime!(P224Order, "ffffffffffffffffffffffffffff16a2e0b8f03e13dd29455c5c2a3d");

impl Parameters for P224 {
    const A: A = A::MinusThree;
    const B: Integer =
        Integer::from_hex("b4050a850c04b3abf54132565044b0b7d7bfd8ba270b39432355ffb4");
    const GENERATOR: Point = Point {
        x: Integer::from_hex("b70e0cbd6bb4bf7f321390b94a03c1d356c21122343280d6115c1d21"),
        y: Integer::from_hex("bd376388b5f723fb4c22dfe6cd4375a05a07476444d5819985007e34"),
    };
}

prime!(P256, "ffffffff00000001000000000000000000000000ffffffffffffffffffffffff");
prime!(P256Order, "ffffffff00000000ffffffffffffffffbce6faada7179e84f3b9cac2fc632551");

impl Parameters for P256 {
    const A: A = A::MinusThree;
    const B: Integer =
        Integer::from_hex("5ac635d8aa3a93e7b3ebbd55769886bc651d06b0cc53b0f63bce3c3e27d2604b");
    const GENERATOR: Point = Point {
        x: Integer::from_hex("6b17d1f2e12c4247f8bce6e563a440f277037d812deb33a0f4a13945d898c296"),
        y: Integer::from_hex("4fe342e2fe1a7f9b8ee7eb4a7c0f9e162bce33576b315ececbb6406837bf51f5"),
    };
}

prime!(
    P384,
    concat!(
        "ffffffffffffffffffffffffffffffffffffffffffffffff",
        "fffffffffffffffeffffffff0000000000000000ffffffff"
    )
);
prime!(
    P384Order,
    concat!(
        "ffffffffffffffffffffffffffffffffffffffffffffffff",
        "c7634d81f4372ddf581a0db248b0a77aecec196accc52973"
    )
);

impl Parameters for P384 {
    const A: A = A::MinusThree;
    const B: Integer = Integer::from_hex(concat!(
        "b3312fa7e23ee7e4988e056be3f82d19181d9c6efe814112",
        "0314088f5013875ac656398d8a2ed19d2a85c8edd3ec2aef"
    ));
    const GENERATOR: Point = Point {
        x: Integer::from_hex(concat!(
            "aa87ca22be8b05378eb1c71ef320ad746e1d3b628ba79b98",
            "59f741e082542a385502f25dbf55296c3a545e3872760ab7"
        )),
        y: Integer::from_hex(concat!(
            "3617de4a96262c6f5d9e98bf9292dc29f8f41dbd289a147c",
            "e9da3113b5f0b8c00a60b1ce1d7e819d7a431d7c90ea0e5f"
        )),
    };
}

prime!(
    P521,
    concat!(
        "1fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff",
        "fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"
    )
);
prime!(
    P521Order,
    concat!(
        "1fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff",
        "a51868783bf2f966b7fcc0148f709a5d03bb5c9b8899c47aebb6fb71e91386409"
    )
);

impl Parameters for P521 {
    const A: A = A::MinusThree;
    const B: Integer = Integer::from_hex(concat!(
        "51953eb9618e1c9a1f929a21a0b68540eea2da725b99b315f3b8b489918ef109e",
        "156193951ec7e937b1652c0bd3bb1bf073573df883d2c34f1ef451fd46b503f00"
    ));
    const GENERATOR: Point = Point {
        x: Integer::from_hex(concat!(
            "c6858e06b70404e9cd9e3ecb662395b4429c648139053fb521f828af606b4d3db",
            "aa14b5e77efe75928fe1dc127a2ffa8de3348b3c1856a429bf97e7e31c2e5bd66"
        )),
        y: Integer::from_hex(concat!(
            "11839296a789a3bc0045c8a5fb42c7d1bd998f54449579b446817afbd17273e662",
            "c97ee72995ef42640c550b9013fad0761353c7086a272c24088be94769fd16650"
        )),
    };
}

prime!(Secp256k1, "fffffffffffffffffffffffffffffffffffffffffffffffffffffffefffffc2f");
prime!(Secp256k1Order, "fffffffffffffffffffffffffffffffebaaedce6af48a03bbfd25e8cd0364141");

impl Parameters for Secp256k1 {
    const A: A = A::Zero;
    const B: Integer = Integer::from_hex("7");
    const GENERATOR: Point = Point {
        x: Integer::from_hex("79be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798"),
        y: Integer::from_hex("483ada7726a3c4655da4fbfc0e1108a8fd17b448a68554199c47d08ffb10d4b8"),
    };
}

prime!(Brainpool, "a9fb57dba1eea9bc3e660a909d838d726e3bf623d52620282013481d1f6e5377");
prime!(BrainpoolOrder, "a9fb57dba1eea9bc3e660a909d838d718c397aa3b561a6f7901e0e82974856a7");

impl Parameters for Brainpool {
    const A: A = A::Other(Integer::from_hex(
        "7d5a0975fc2c3057eef67530417affe7fb8055c126dc5c6ce94a4b44f330b5d9",
    ));
    const B: Integer =
        Integer::from_hex("26dc5c6ce94a4b44f330b5d9bbd77cbf958416295cf7e1ce6bccdc18ff8c07b6");
    const GENERATOR: Point = Point {
        x: Integer::from_hex("8bd2aeb9cb7e57cb2c4b482ffc81b7afb9de27e1e3bd23c23a4453bd9ace3262"),
        y: Integer::from_hex("547ef835c3dac4fd97f8461a14611dc9c27745132ded8e545c1d54c72f046997"),
    };
}

prime!(Sm2, "fffffffeffffffffffffffffffffffffffffffff00000000ffffffffffffffff");
prime!(Sm2Order, "fffffffeffffffffffffffffffffffff7203df6b21c6052b53bbf40939d54123");

impl Parameters for Sm2 {
    const A: A = A::MinusThree;
    const B: Integer =
        Integer::from_hex("28e9fa9e9d9f5e344d5a9e4bcf6509a7f39789f515ab8f92ddbcbd414d940e93");
    const GENERATOR: Point = Point {
        x: Integer::from_hex("32c4ae2c1f1981195f9904466a39c9948fe30bbff2660be1715a4589334c74c7"),
        y: Integer::from_hex("bc3736a2f4f6779c59bdcee36b692153d0a9877cc62a474002df32e52139f0a0"),
    };
}

prime!(Curve25519, "7fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffed");
prime!(Curve25519Order, "1000000000000000000000000000000014def9dea2f79cd65812631a5cf5d3ed");
