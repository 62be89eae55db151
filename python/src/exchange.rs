//! SM2 key exchange.

use std::sync::Mutex;

use pyo3::prelude::*;
use warpseal::sm2_exchange::{self, Party, Peers};

use crate::arithmetic::Arithmetic;
use crate::column::Lent;
use crate::errors::{Failure, Result};
use crate::key::Key;
use crate::results::Pieces;
use crate::waiting::{interruptibly, lock};

#[pyclass(frozen)]
pub struct Sm2Party(Party);

#[pyclass(frozen)]
pub struct Initiator(Once<sm2_exchange::Initiator>);

#[pyclass(frozen)]
pub struct Responder(Once<sm2_exchange::Responder>);

struct Once<T>(Mutex<Option<T>>);

/// Their ids, and their public keys.
type LentPeers = (Lent, Lent);

#[pymethods]
impl Sm2Party {
    #[new]
    fn new(curve: Arithmetic, key: Key, id: &[u8]) -> Result<Self> {
        Ok(Self(Party::on(curve.0, key.private()?, id)?))
    }

    fn initiate(&self, py: Python<'_>, count: usize) -> Result<(Initiator, Pieces)> {
        let party = self.0.clone();
        let initiator = interruptibly(py, move |_| Ok(party.initiate(count)?))?;
        let points = initiator.points().into();
        Ok((Initiator(Once(Some(initiator).into())), points))
    }

    fn respond(
        &self,
        py: Python<'_>,
        others: LentPeers,
        points: Lent,
        key_len: usize,
    ) -> Result<(Responder, Pieces, Pieces)> {
        let party = self.0.clone();
        let respond = move |_| Ok(party.respond(&peers(others)?, &points.copy()?, key_len)?);
        let responder = interruptibly(py, respond)?;
        let (points, confirmations) =
            (responder.points().into(), responder.confirmations().clone());
        Ok((Responder(Once(Some(responder).into())), points, confirmations.into()))
    }
}

#[pymethods]
impl Initiator {
    fn finish(
        &self,
        py: Python<'_>,
        others: LentPeers,
        points: Lent,
        confirmations: Lent,
        key_len: usize,
    ) -> Result<(Pieces, Pieces)> {
        let initiator = self.0.take()?;
        let agreed = interruptibly(py, move |_| {
            let (points, confirmations) = (points.copy()?, confirmations.copy()?);
            Ok(initiator.finish(&peers(others)?, &points, &confirmations, key_len)?)
        })?;
        Ok((agreed.keys().clone().into(), agreed.confirmations().clone().into()))
    }
}

#[pymethods]
impl Responder {
    fn finish(&self, py: Python<'_>, confirmations: Lent) -> Result<Pieces> {
        let responder = self.0.take()?;
        interruptibly(py, move |_| Ok(responder.finish(&confirmations.copy()?)?.into()))
    }
}

impl<T> Once<T> {
    fn take(&self) -> Result<T> {
        let used = || Failure::Named("InvalidExchangeError", "these exchanges are over".into());
        lock(&self.0).take().ok_or_else(used)
    }
}

fn peers((ids, public_keys): LentPeers) -> Result<Peers> {
    Ok(Peers::new(ids.copy()?, public_keys.copy()?)?)
}
