//! The metrics that say when tokens and certificates expire.

use prometheus_client::metrics::gauge::ConstGauge;

use crate::clock::Now;
use crate::context::Context;
use crate::service::Scrape;

/// Only so many tokens have a series: those that expire first.
const TOKENS: usize = 200;

const DAY: u64 = 24 * 3600;

pub(crate) fn report(context: &Context, scrape: &mut Scrape) {
    let ends = context.settings.tls.iter().flat_map(|tls| tls.expiries());
    scrape.family(
        "tls_expiry_timestamp_seconds",
        "When the first certificate of a kind expires",
        ends.map(|(kind, end)| ([("certificate", kind)], ConstGauge::new(end as f64))),
    );

    // Nobody renews a login, or a token of a few hours, by hand. One that has expired stays for a day, so that
    // its alert does not end just as the outage begins.
    let now = Now::read().seconds();
    let mut tokens = context.service.control().state.directory.standing_tokens(|token| {
        token.record.login.is_none()
            && token.expires().is_some_and(|end| {
                end.saturating_sub(token.record.created) >= DAY && now.saturating_sub(end) < DAY
            })
    });
    // Each key is read once, since an operator may change it meanwhile.
    tokens.sort_by_cached_key(|token| (token.expires(), token.number));
    tokens.truncate(TOKENS);
    let (mut ends, mut starts) = (Vec::new(), Vec::new());
    for token in &tokens {
        let labels = [("tenant", &token.tenant.name), ("token", &token.id)];
        ends.push((labels, ConstGauge::new(token.expires().unwrap_or_default() as f64)));
        starts.push((labels, ConstGauge::new(token.record.created as f64)));
    }
    scrape.family("token_expiry_timestamp_seconds", "When a token expires", ends);
    scrape.family("token_issue_timestamp_seconds", "When that token was issued", starts);
}
