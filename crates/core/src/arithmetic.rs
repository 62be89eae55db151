//! What both tiers know of batch arithmetic: its groups, values and calculations.

use crate::names::named_enum;
use crate::{Curve, KeyType, Operation, Scheme, Status, curve25519, weierstrass};

named_enum! {
    /// A group of points, with the field of its coordinates.
    Group: u16, "group" {
        /// NIST P-224.
        P224 = 1, "p224" | "secp224r1" | "nistp224";
        /// NIST P-256.
        P256 = 2, "p256" | "prime256v1" | "secp256r1" | "nistp256";
        /// NIST P-384.
        P384 = 3, "p384" | "secp384r1" | "nistp384";
        /// secp256k1.
        Secp256k1 = 4, "secp256k1" | "k256";
        /// brainpoolP256r1.
        BrainpoolP256r1 = 5, "brainpoolp256r1" | "bp256";
        /// The curve of SM2.
        Sm2 = 6, "sm2" | "sm2p256v1";
        /// Edwards25519, with all its points and not only those of prime order. Points are encoded as
        /// in RFC 8032, and integers are little-endian.
        Edwards25519 = 9, "ed25519" | "edwards25519";
    }
}

impl Group {
    /// The kind of key that lies in it.
    pub const fn key_type(self) -> KeyType {
        match self {
            Self::P224 => KeyType::P224,
            Self::P256 => KeyType::P256,
            Self::P384 => KeyType::P384,
            Self::Secp256k1 => KeyType::Secp256k1,
            Self::BrainpoolP256r1 => KeyType::BrainpoolP256r1,
            Self::Sm2 => KeyType::Sm2,
            Self::Edwards25519 => KeyType::Ed25519,
        }
    }

    /// The scheme whose self-test a GPU must pass before it calculates here.
    #[doc(hidden)]
    pub fn scheme(self) -> Scheme {
        self.key_type().scheme_for(Operation::Agree).unwrap_or(Scheme::Ed25519)
    }

    #[doc(hidden)]
    pub const fn curve(self) -> &'static Curve {
        match self {
            Self::P224 => &weierstrass::P224,
            Self::P256 => &weierstrass::P256,
            Self::P384 => &weierstrass::P384,
            Self::Secp256k1 => &weierstrass::SECP256K1,
            Self::BrainpoolP256r1 => &weierstrass::BRAINPOOL_P256R1,
            Self::Sm2 => &weierstrass::SM2,
            Self::Edwards25519 => &curve25519::EDWARDS,
        }
    }
}

/// One item of a vector, or why it has no value. A value is in the form that is read back: a
/// big-endian integer, an uncompressed point, or zeros for infinity.
pub type Item<'a> = Result<&'a [u8], Status>;

/// What the items of a vector are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// Points, infinity among them.
    Point,
    /// Integers below the order.
    Scalar,
    /// Integers below the prime.
    Field,
}

impl Element {
    /// The length of a value.
    pub fn value_len(self, group: Group) -> usize {
        if self == Self::Point { group.curve().point_len() } else { group.curve().width }
    }

    /// The status of an item that is no such element.
    pub fn invalid(self) -> Status {
        match self {
            Self::Point => Status::InvalidPoint,
            Self::Scalar => Status::InvalidScalar,
            Self::Field => Status::InvalidFieldElement,
        }
    }

    /// Whether `bytes` have the length, and the tag, of such an element.
    pub fn has_form(self, group: Group, bytes: &[u8]) -> bool {
        let is_whole = bytes.len() == self.value_len(group);
        match (self, bytes) {
            (Self::Point, [0, rest @ ..]) if group.curve().is_weierstrass() => {
                (is_whole || rest.is_empty()) && rest.iter().all(|byte| *byte == 0)
            }
            (Self::Point, _) => group.curve().is_point_encoding(bytes),
            _ => is_whole,
        }
    }
}

/// What is done to each item of one or two vectors. A doubling is an addition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Calculation {
    /// The product of two field elements.
    FieldMultiply,
    /// The inverse of a field element.
    FieldInvert,
    /// The sum of two points.
    Add,
    /// A scalar times a point.
    Multiply,
    /// A scalar times the generator.
    MultiplyBase,
    /// A public scalar times the generator.
    MultiplyBaseVartime,
}

impl Calculation {
    /// Its name in a message.
    pub fn name(self) -> &'static str {
        match self {
            Self::FieldMultiply => "field_multiply",
            Self::FieldInvert => "field_invert",
            Self::Add => "add",
            Self::Multiply => "multiply",
            Self::MultiplyBase => "multiply_base",
            Self::MultiplyBaseVartime => "multiply_base_vartime",
        }
    }

    /// What it takes, in order.
    pub fn operands(self) -> &'static [Element] {
        match self {
            Self::FieldMultiply => &[Element::Field; 2],
            Self::FieldInvert => &[Element::Field],
            Self::Add => &[Element::Point; 2],
            Self::Multiply => &[Element::Scalar, Element::Point],
            Self::MultiplyBase | Self::MultiplyBaseVartime => &[Element::Scalar],
        }
    }

    /// What it gives.
    pub fn result(self) -> Element {
        if self.operands()[0] == Element::Field { Element::Field } else { Element::Point }
    }

    /// Whether it multiplies a point by a scalar, which takes far longer than the others.
    pub fn is_scalar_multiplication(self) -> bool {
        self.operands()[0] == Element::Scalar
    }
}
