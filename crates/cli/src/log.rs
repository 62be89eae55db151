//! The log, on standard error.

use tracing::Level;

use crate::config::{LogFormat, Values};

/// `WARPSEAL_LOG` is the level, for every command and over any configuration.
fn level() -> Option<Level> {
    std::env::var("WARPSEAL_LOG").ok()?.parse().ok()
}

pub fn start() {
    install(level(), false);
}

pub fn start_as_configured(values: &Values) {
    let log = &values.settings.log;
    install(level().or(log.level.get()), log.format.get() == Some(LogFormat::Json));
}

fn install(level: Option<Level>, is_json: bool) {
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false);
    // A log that cannot be written is passed over; reporting that on the same stream would panic.
    let log = log.with_max_level(level.unwrap_or(Level::INFO)).log_internal_errors(false);
    if is_json { log.json().flatten_event(true).init() } else { log.init() }
}
