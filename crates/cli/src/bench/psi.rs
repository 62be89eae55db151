//! The row of private set intersection: all three steps, for two sets that share half their items.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use warpseal::psi::{Party, Reveal};
use warpseal::{Column, Config, Engine};

use super::{Row, Wrong, hardware};

pub const NAME: &str = "psi/million";

/// The CPU would need minutes for a million.
const CPU_ITEMS_PER_CORE: usize = 1000;

pub fn measure(config: Config, duration: Duration) -> Result<Row> {
    let engine = Engine::new(config)?;
    let party = Party::new(&engine)?;
    let in_service = engine.devices().into_iter().filter(|device| device.failure.is_none());
    let gpus = in_service.map(|device| device.info.name).reduce(|all, name| all + ", " + &name);
    let items = if gpus.is_some() { 1_000_000 } else { CPU_ITEMS_PER_CORE * crate::cores() };

    let mut all = vec![[0_u8; 32]; items + items / 2];
    fastrand::fill(all.as_flattened_mut());
    let all = Column::from(all);
    let (own, theirs) = (all.slice(0..items), all.slice(items / 2..all.len()));
    let due = all.slice(items / 2..items);
    let intersect = || {
        let (request, mut secret) = party.request(&own)?;
        let common =
            party.finish(&mut secret, &party.respond(&theirs, &request, Reveal::Items)?)?;
        let is_right = common.items().is_some_and(|items| items.as_bytes() == due.as_bytes());
        ensure!(is_right, Wrong("the intersection is not that of the plain sets".into()));
        Ok(())
    };

    intersect()?;
    let (start, mut lines) = (Instant::now(), 0);
    while lines == 0 || start.elapsed() < duration {
        intersect()?;
        lines += 2 * items;
    }
    let ops_per_s = lines as f64 / start.elapsed().as_secs_f64();
    let (backend, device) = hardware(gpus);
    Ok(Row {
        name: NAME.into(),
        backend,
        device,
        batch: items,
        ops_per_s,
        kernel_ops_per_s: None,
        checked: lines as u64,
        p50_us: None,
        p99_us: None,
    })
}
