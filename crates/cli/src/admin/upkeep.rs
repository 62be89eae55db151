//! The flags for a key's rotation, publishing and evidence.

use std::time::Duration;

use clap::Args;
use warpseal_client::{Upkeep, UpkeepChange};

#[derive(Args)]
pub struct UpkeepFlags {
    /// Rotate it whenever its newest version is this old, such as 30d; or never
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    auto_rotate_period: Option<u64>,
    /// Publish each new version for this long before it signs [default: 0, and 10m once it is opened]
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    publish_ahead: Option<u64>,
    /// Let callers without a token read its public halves. It needs an operator's token
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    open_jwks: Option<bool>,
    /// Record each signature in the audit log before releasing it. It needs an operator's token
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    evidence: Option<bool>,
}

impl From<UpkeepFlags> for UpkeepChange {
    fn from(flags: UpkeepFlags) -> Self {
        let mut change = Self::default();
        change.auto_rotate_period = flags.auto_rotate_period;
        change.publish_ahead = flags.publish_ahead;
        (change.open_jwks, change.evidence) = (flags.open_jwks, flags.evidence);
        change
    }
}

fn seconds(text: &str) -> Result<u64, humantime::DurationError> {
    match text {
        "never" | "0" => Ok(0),
        _ => humantime::parse_duration(text).map(|time| time.as_secs_f64().ceil() as u64),
    }
}

/// What is set, in words.
pub fn phrases(upkeep: Upkeep) -> impl Iterator<Item = String> {
    let time =
        |seconds| (seconds > 0).then(|| humantime::format_duration(Duration::from_secs(seconds)));
    let phrases = [
        time(upkeep.auto_rotate_period).map(|period| format!("rotated every {period}")),
        time(upkeep.publish_ahead).map(|lead| format!("published {lead} ahead")),
        upkeep.open_jwks.then(|| "open to all".into()),
        upkeep.evidence.then(|| "with evidence".into()),
    ];
    phrases.into_iter().flatten()
}
