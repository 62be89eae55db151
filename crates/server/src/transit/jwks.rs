//! The public halves of a tenant's signing keys, as a JWK set.

use serde_json::{Value, json};
use warpseal::Operation;
use warpseal_wire::Code;

use super::call::Call;
use super::failure::Failure;
use super::keys::key_names;
use super::names::sources;
use super::reply::Reply;

const MOST_KEYS: usize = 1000;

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
        let scheme = sources(&key.options)
            .scheme(Operation::Sign, Some(key.key_type))
            .ok()
            .filter(|_| !key.disabled && key.purpose.allows(Operation::Sign));
        let Some((algorithm, _)) = scheme.and_then(|it| it.jose_algorithm(key.options.hash)) else {
            continue;
        };
        for version in key.versions.iter().filter(|version| version.version >= key.min_version) {
            let mut jwk: Value =
                version.public_key.to_jwk()?.parse().map_err(|_| "a key has no JWK")?;
            jwk["kid"] = format!("{name}:{}", version.version).into();
            jwk["use"] = "sig".into();
            jwk["alg"] = algorithm.into();
            set.push(jwk);
        }
    }
    Ok(Reply::Document(json!({"keys": set})))
}
