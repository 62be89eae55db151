//! The headers that Vault's clients send.

use hyper::HeaderMap;
use hyper::header::{AUTHORIZATION, HeaderValue};
use warpseal_wire::Code;

use super::failure::Failure;
use super::ignored::Ignored;

/// Empty if there is none.
pub(super) fn token(headers: &HeaderMap) -> &[u8] {
    let bearer = || {
        let (scheme, token) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked(7)?;
        scheme.eq_ignore_ascii_case(b"Bearer ").then(|| token.trim_ascii())
    };
    let own = headers.get("x-vault-token").map(HeaderValue::as_bytes);
    own.filter(|token| !token.is_empty()).or_else(bearer).unwrap_or_default()
}

/// Refuses what cannot be done as asked, and returns Vault's other headers, which have no effect.
pub(super) fn check(headers: &HeaderMap, tenant: &str) -> Result<Ignored, Failure> {
    let mut ignored = Ignored::default();
    for (name, value) in headers.iter().filter(|(_, value)| !value.is_empty()) {
        match name.as_str().strip_prefix("x-vault-") {
            None | Some("token" | "request") => {}
            Some("namespace") => check_namespace(value, tenant)?,
            Some("wrap-ttl") => {
                return Err(Failure::unsupported("response wrapping is not offered"));
            }
            Some(_) => ignored.add(name.as_str()),
        }
    }
    Ok(ignored)
}

/// The token alone selects the tenant. The answer is the same whether or not another has that name.
fn check_namespace(value: &HeaderValue, tenant: &str) -> Result<(), Failure> {
    match value.to_str().map(|name| name.trim_matches('/')) {
        Ok(name) if ["", "root", tenant].contains(&name) => Ok(()),
        _ => Err(Failure::new(
            Code::NotFound,
            format!("there is no such namespace: X-Vault-Namespace may be root or {tenant}"),
        )),
    }
}
