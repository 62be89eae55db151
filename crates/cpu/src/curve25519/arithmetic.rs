//! Edwards25519 by curve25519-dalek. Its field type is private, so field arithmetic uses
//! crypto-bigint.

use crypto_bigint::modular::ConstMontyForm;
use crypto_bigint::{CtLt, U256, const_monty_params};
use curve25519_dalek::EdwardsPoint;
use warpseal_core::arithmetic::{Calculation, Element};
use warpseal_core::secrecy::{if_valid, verdict};
use warpseal_core::{Status, curve25519};

use crate::arithmetic::library::Library;

const_monty_params!(
    Prime,
    U256,
    "7fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffed"
);

type Field = ConstMontyForm<Prime, { U256::LIMBS }>;

pub(crate) struct Dalek;

fn field(bytes: &[u8]) -> Option<Field> {
    let integer = U256::from_le_slice(bytes);
    verdict(integer.ct_lt(&Field::MODULUS).into()).then(|| Field::new(&integer))
}

impl Library for Dalek {
    fn load(&self, element: Element, bytes: &[u8], value: &mut [u8]) -> bool {
        let is_valid = match element {
            Element::Scalar => curve25519::scalar(bytes).is_some(),
            Element::Field => field(bytes).is_some(),
            Element::Point => curve25519::decode(bytes).is_some(),
        };
        if is_valid {
            value.copy_from_slice(bytes);
        }
        is_valid
    }

    fn calculate(
        &self,
        calculation: Calculation,
        first: &[u8],
        last: &[u8],
        value: &mut [u8],
    ) -> Result<(), Status> {
        let field = |bytes| field(bytes).ok_or(Status::InvalidFieldElement);
        let scalar = || curve25519::scalar(first).ok_or(Status::InvalidScalar);
        let point = |bytes| curve25519::decode(bytes).ok_or(Status::InvalidPoint);
        let of_field = |element: Field| element.retrieve().to_le_bytes().into();
        let result: [u8; 32] = match calculation {
            Calculation::FieldMultiply => of_field(field(first)? * field(last)?),
            Calculation::FieldInvert => {
                let inverse = if_valid(field(first)?.invert().into(), Field::ZERO);
                of_field(inverse.ok_or(Status::NotInvertible)?)
            }
            Calculation::Add => (point(first)? + point(last)?).compress().0,
            Calculation::Multiply => (point(last)? * scalar()?).compress().0,
            Calculation::MultiplyBase | Calculation::MultiplyBaseVartime => {
                EdwardsPoint::mul_base(&scalar()?).compress().0
            }
        };
        value.copy_from_slice(&result);
        Ok(())
    }
}
