//! A lane for each choice of field and multiplier.

use std::sync::Arc;

use anyhow::Result;
use warpseal_gpu::{Device, Error, Lane, Settings};

use crate::cases::Case;

type Open<'a> = dyn Fn(Settings) -> Result<Arc<Device>, Error> + 'a;

/// The lanes that cases have asked for, each on a device with their settings.
pub struct Lanes<'a> {
    open: Box<Open<'a>>,
    lanes: Vec<(Settings, Lane)>,
}

impl<'a> Lanes<'a> {
    /// `open` makes a device on first use.
    pub fn new(open: impl Fn(Settings) -> Result<Arc<Device>, Error> + 'a) -> Self {
        Self { open: Box::new(open), lanes: Vec::new() }
    }

    /// The lane for this case.
    pub fn of(&mut self, case: &Case) -> Result<&mut Lane> {
        let settings = case.settings;
        let choice = |it: &Settings| (it.field_25519, it.rsa_multiplier);
        let known = self.lanes.iter().position(|(other, _)| choice(other) == choice(&settings));
        let index = known.unwrap_or(self.lanes.len());
        if known.is_none() {
            self.lanes.push((settings, Lane::new(&(self.open)(settings)?)?));
        }
        let lane = &mut self.lanes[index].1;
        lane.special_kernels().are_off = !case.is_special;
        Ok(lane)
    }
}
