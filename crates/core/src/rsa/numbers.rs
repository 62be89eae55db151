//! Keys from their big-endian numbers, where a file leaves out some of those that PKCS#1 has.

use crypto_bigint::{BoxedUint, Gcd, NonZero, Odd};
use der::Encode;
use der::asn1::UintRef;
use zeroize::Zeroizing;

use crate::key::Secret;
use crate::keyfile::refusals::invalid;
use crate::{Error, Key, KeyType, PrivateKey, PublicKey};

type Integer = Zeroizing<BoxedUint>;

pub(crate) fn public_from_numbers(n: &[u8], e: &[u8]) -> Result<Key, Error> {
    Ok(PublicKey::from_bytes(KeyType::Rsa, &sequence(&[n, e])?)?.into())
}

/// From n, e and d, and p and q if the file has them.
pub(crate) fn private_from_numbers(
    [n, e, d]: [&[u8]; 3],
    primes: Option<[&[u8]; 2]>,
) -> Result<Key, Error> {
    // This bounds n and e, and with them the work.
    let public = public_from_numbers(n, e)?;
    let bits = 8 * public.public_key().rsa().map_or(0, |key| key.modulus().len() as u32) + 512;
    let complete = || {
        let read = |bytes| BoxedUint::from_be_slice(bytes, bits).ok().map(Integer::new);
        let exponent = read(d)?;
        let [p, q] = match primes {
            Some([p, q]) => [read(p)?, read(q)?],
            None => factors(&*read(n)?, &*read(e)?, &exponent)?,
        };
        let reduced =
            |prime: &Integer| Some(Integer::new(exponent.rem(&*nonzero(&less_one(prime))?)));
        let odd = Zeroizing::new(Odd::new(BoxedUint::clone(&p)).into_option()?);
        let inverse = Integer::new(q.invert_odd_mod(&odd).into_option()?);
        let (dp, dq) = (reduced(&p)?, reduced(&q)?);
        Some([p, q, dp, dq, inverse].map(|it| Secret::new(it.to_be_bytes().into())))
    };
    let [p, q, dp, dq, inverse] = complete().ok_or_else(|| {
        invalid("the RSA key's numbers are inconsistent, or it is not made of two like primes")
    })?;
    private_from_all([n, e, d, &p, &q, &dp, &dq, &inverse])
}

/// From all of PKCS#1's numbers, in its order.
pub(super) fn private_from_all(numbers: [&[u8]; 8]) -> Result<Key, Error> {
    let der = sequence(&[&[&[0][..]], &numbers[..]].concat())?;
    Ok(PrivateKey::from_bytes(KeyType::Rsa, &der)?.into())
}

/// The primes of n, the larger first, by NIST SP 800-56B, appendix C.2. The caller checks them.
///
/// a = (de - 1) gcd(n - 1, de - 1) is k phi(n) = kn - k(p + q - 1) for a small k, so dividing it by
/// n gives k - 1, and the remainder gives b = p + q. The primes are the roots of x^2 - bx + n.
fn factors(n: &BoxedUint, e: &BoxedUint, d: &BoxedUint) -> Option<[Integer; 2]> {
    let one = BoxedUint::one();
    let multiple = less_one(&Integer::new(d.wrapping_mul(e)));
    let a = Integer::new(multiple.wrapping_mul(&*Integer::new(less_one(n).gcd(&multiple))));
    let [m, r] = <[_; 2]>::from(a.div_rem(&*nonzero(n)?)).map(Integer::new);
    let k = nonzero(&Integer::new(m.wrapping_add(&one)))?;
    let b = Integer::new(Integer::new(n.wrapping_sub(&*r)).wrapping_div(&*k));
    let b = Integer::new(b.wrapping_add(&one));
    let square = Integer::new(Integer::new(b.wrapping_square()).wrapping_sub(n.wrapping_shl(2)));
    let root = Integer::new(square.checked_sqrt().into_option()?);
    let doubled = [b.wrapping_add(&*root), b.wrapping_sub(&*root)].map(Integer::new);
    Some(doubled.map(|it| Integer::new(it.wrapping_shr(1))))
}

fn less_one(number: &BoxedUint) -> Integer {
    Integer::new(number.wrapping_sub(BoxedUint::one()))
}

fn nonzero(number: &BoxedUint) -> Option<Zeroizing<NonZero<BoxedUint>>> {
    NonZero::new(number.clone()).into_option().map(Zeroizing::new)
}

/// PKCS#1 is a sequence of integers.
fn sequence(numbers: &[&[u8]]) -> Result<Secret, Error> {
    let integers: der::Result<Vec<_>> = numbers.iter().map(|bytes| UintRef::new(bytes)).collect();
    let der = integers.and_then(|integers| integers.to_der()).map(Secret::new);
    der.map_err(|_| invalid("the RSA key has a number that is empty or too long"))
}
