//! The cases of ECDSA, ECDH, SM2, EC-KCDSA and BIP-340.

mod bip340;
mod ecdh;
mod ecdsa;
mod encryption;
mod equations;
mod known;
mod maker;
mod signing;
mod verifying;

use warpseal_core::{Operation, Scheme};

use self::maker::Maker;
use super::curves::Cases;
use super::trial::Trial;
use crate::failure::Failure;

pub(super) struct Weierstrass;

impl Cases for Weierstrass {
    fn known_answers(scheme: Scheme) -> Vec<Trial> {
        if scheme.offers(Operation::Agree) {
            return ecdh::known_answers(scheme);
        }
        let (maker, offers) = (Maker::new(scheme), |operation| scheme.offers(operation));
        let mut trials = maker.known_signature();
        trials.extend(offers(Operation::Recover).then(|| maker.known_recovery()));
        trials.extend(offers(Operation::Decrypt).then(|| maker.known_decryption()));
        trials
    }

    fn edge_cases(scheme: Scheme) -> Result<Vec<Trial>, Failure> {
        if scheme.offers(Operation::Agree) {
            return Ok(ecdh::edge_cases(scheme));
        }
        let maker = Maker::new(scheme);
        let mut trials = maker.verifications();
        trials.extend(maker.signing());
        trials.extend(maker.messages()?);
        if scheme.offers(Operation::Recover) {
            trials.extend(maker.recoveries());
        }
        if scheme.offers(Operation::Encrypt) {
            trials.extend(maker.encryptions());
        }
        Ok(trials)
    }
}
