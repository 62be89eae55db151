//! The cases of Ed25519 and X25519.

mod ed25519;
mod x25519;

pub(crate) use ed25519::ORDER_8;
use warpseal_core::Scheme;

use super::curves::Cases;
use super::trial::Trial;
use crate::failure::Failure;

pub(super) struct Curve25519;

impl Cases for Curve25519 {
    fn known_answers(scheme: Scheme) -> Vec<Trial> {
        match scheme {
            Scheme::X25519 => x25519::known_answers(),
            _ => ed25519::known_answers(scheme),
        }
    }

    fn edge_cases(scheme: Scheme) -> Result<Vec<Trial>, Failure> {
        match scheme {
            Scheme::X25519 => Ok(x25519::edge_cases()),
            _ => ed25519::edge_cases(scheme),
        }
    }
}
