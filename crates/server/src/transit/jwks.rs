//! The public halves of a tenant's signing keys, as a JWK set.

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use hyper::header::{ACCESS_CONTROL_ALLOW_ORIGIN, CACHE_CONTROL, ETAG, HeaderValue, IF_NONE_MATCH};
use hyper::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use warpseal::{Operation, PublicKey};
use warpseal_wire::Code;
use warpseal_wire::admin::KeyOptions;

use super::call::Call;
use super::failure::Failure;
use super::keys::key_names;
use super::names::sources;
use super::reply::Reply;
use super::routes::Variables;
use crate::Service;
use crate::control::OpenSet;

const MOST_KEYS: usize = 1000;

/// The most seconds for which an open set may be cached, and so still show a retired version.
const LONGEST_CACHING: u64 = 300;

/// Every version that may still verify, of the keys that the token may read and whose scheme JWS has.
pub(super) async fn read(call: &Call<'_>) -> Result<Reply, Failure> {
    let (names, true) = key_names(call, None, MOST_KEYS).await? else {
        return Err(
            format!("the token may read over {MOST_KEYS} keys; use one that covers fewer").into()
        );
    };
    let mut set = Vec::new();
    for name in names {
        let key = match call.describe(&name).await {
            Err(failure) if failure.refusal.code == Code::UnknownKey => continue,
            key => key?,
        };
        let is_in_use = !key.disabled && key.purpose.allows(Operation::Sign);
        let versions = key.versions.iter().filter(|it| is_in_use && it.version >= key.min_version);
        set.extend(versions.filter_map(|it| jwk(&name, &key.options, it.version, &it.public_key)));
    }
    Ok(Reply::Document(json!({"keys": set})))
}

/// The same of the keys that an operator has opened. An unknown tenant or key looks like a closed one.
pub(super) fn read_open(
    service: &Service,
    Variables { name, others: [tenant, _] }: Variables,
    asked: &HeaderMap,
) -> Result<Reply, Failure> {
    let set = service.open_keys(tenant.unwrap_or_default(), Some(name).filter(|it| !it.is_empty()));
    let set = set.ok_or_else(|| Failure::new(Code::NotFound, "there is no such open key"))?;
    let (body, tag) = set.document.get_or_init(|| document(&set));
    // A verifier behind a cache of its own and a shared one still sees a version before it signs.
    let leads = set.keys.iter().map(|(_, key)| key.record.upkeep.publish_ahead / 2);
    let age = leads.fold(LONGEST_CACHING, u64::min);
    let headers = [
        (CACHE_CONTROL, format!("public, max-age={age}, stale-if-error=86400")),
        (ETAG, tag.clone()),
        (ACCESS_CONTROL_ALLOW_ORIGIN, "*".into()),
    ];
    let headers = headers.map(|(name, it)| (name, HeaderValue::try_from(it).expect("it is ASCII")));
    let held = asked.get_all(IF_NONE_MATCH).iter().filter_map(|tags| tags.to_str().ok());
    let (status, body) = match held.into_iter().any(|tags| tags == "*" || tags.contains(tag)) {
        true => (StatusCode::NOT_MODIFIED, Bytes::new()),
        false => (StatusCode::OK, body.clone()),
    };
    Ok(Reply::Shared(status, body, Box::new(headers.into_iter().collect())))
}

/// The body and its entity tag, which are the same on every node.
fn document(set: &OpenSet) -> (Bytes, String) {
    let keys = set.keys.iter().filter(|(_, key)| !key.record.disabled).flat_map(|(name, key)| {
        key.versions.iter().filter_map(|(number, it)| jwk(name, &key.record.options, *number, it))
    });
    let body = json!({"keys": Vec::from_iter(keys)}).to_string();
    let tag = format!("\"{}\"", hex::encode(&digest(&SHA256, body.as_bytes()).as_ref()[..16]));
    (body.into(), tag)
}

/// Nothing if JWS has no algorithm for the key.
fn jwk(name: &str, options: &KeyOptions, version: u32, key: &PublicKey) -> Option<Value> {
    let scheme = sources(options).scheme(Operation::Sign, Some(key.key_type())).ok()?;
    let (algorithm, _) = scheme.jose_algorithm(options.hash)?;
    let mut jwk: Value = key.to_jwk().ok()?.parse().ok()?;
    jwk["kid"] = format!("{name}:{version}").into();
    jwk["use"] = "sig".into();
    jwk["alg"] = algorithm.into();
    Some(jwk)
}
