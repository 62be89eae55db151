//! Two threads for each GPU. A watchdog detects that the device is lost. The other thread retests a
//! failed device that is not lost, and returns it to service.

use std::time::{Duration, Instant};

use warpseal_core::Scheme;

use super::Gpu;
use super::cards::Card;
use crate::checks;
use crate::config::Config;
use crate::failure::Failure;
use crate::services::Services;

/// The watchdog's polling interval.
const LOOK: Duration = Duration::from_millis(250);

/// The cap on the exponential backoff between retests. The backoff resets once the GPU has been in
/// service this long.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// The watchdog's loop. It never calls the driver, so a hang cannot block it.
pub(crate) fn watch(services: &Services, card: &Card) {
    while card.health.tick(LOOK) {
        let Some(gpu) = card.gpu() else { continue };
        gpu.device.look_after(LOOK);
        if let Some(why) = gpu.device.lost() {
            if let Ok(term) = gpu.health.term() {
                gpu.retire(services, term, &why.clone().into());
            }
            let index = gpu.device.info().index;
            return tracing::error!("GPU {index} is lost until the process restarts: {why}");
        }
    }
}

pub(crate) fn retest(config: &Config, services: &Services, card: &Card) {
    let (index, first_pause) = (card.info.index, config.retest_after);
    let mut pause = first_pause;
    card.gpu().into_iter().for_each(Gpu::adopt_thread);
    let goes_on = || !card.health.is_closed() && !card.is_lost();
    loop {
        let start = Instant::now();
        card.health.wait_for_failure();
        if start.elapsed() > LONGEST_PAUSE {
            pause = first_pause;
        }
        if !goes_on() {
            return;
        }
        tracing::info!("GPU {index} will be tested in {pause:?}");
        card.health.pause(pause);
        pause = LONGEST_PAUSE.min(2 * pause);
        let gpu = match goes_on().then(|| card.open(config)) {
            Some(Ok(gpu)) => gpu,
            Some(Err(why)) => {
                tracing::warn!("GPU {index} failed to open, and stays out of service: {why}");
                continue;
            }
            None => return,
        };
        gpu.adopt_thread();
        match test(gpu, goes_on) {
            _ if !goes_on() => return,
            Ok(()) => card.health.resume(|| {
                let checks = match card.health.is_suspect() {
                    true => "; it no longer presigns",
                    false => "",
                };
                tracing::warn!("GPU {index} passed its self-test, and is back in service{checks}");
                services.scheduler.add_gpu();
            }),
            Err(why) => {
                if why.is_suspect() {
                    card.health.suspect();
                }
                tracing::warn!("GPU {index} failed its self-test, and stays out of service: {why}");
            }
        }
    }
}

/// Rebuilds the tables and runs the short self-test. The runs cover every lane, and every scheme
/// that this GPU has been tested for.
fn test(gpu: &Gpu, goes_on: impl Fn() -> bool) -> Result<(), Failure> {
    // This also waits for the last work of the term that has ended.
    gpu.lanes.iter().take_while(|_| goes_on()).for_each(|lane| lane.lock().wipe());
    if goes_on() {
        gpu.device.renew()?;
    }
    let mut schemes = Vec::from_iter(gpu.tried.lock().iter().copied());
    if schemes.is_empty() {
        schemes.push(Scheme::EcdsaP256);
    }
    for turn in (0..schemes.len().max(gpu.lanes.len())).take_while(|_| goes_on()) {
        let lane = &mut gpu.lanes[turn % gpu.lanes.len()].lock();
        let scheme = schemes[turn % schemes.len()];
        checks::short_self_test(lane, scheme)?;
    }
    Ok(())
}
