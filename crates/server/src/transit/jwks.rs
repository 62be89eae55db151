//! The public halves of a tenant's signing keys, as a JWK set.

use serde_json::{Value, json};
use warpseal::{KeyType, Operation};
use warpseal_wire::Code;

use super::call::Call;
use super::failure::Failure;
use super::json::Reply;
use super::keys::key_names;

const MOST_KEYS: usize = 1000;

/// Every version that may still verify, of the keys that the token may read.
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
        // An RSA key serves several algorithms, so it names none.
        let algorithm = match key.key_type {
            _ if key.disabled || !key.purpose.allows(Operation::Sign) => continue,
            KeyType::P256 => Some("ES256"),
            KeyType::P384 => Some("ES384"),
            KeyType::Secp256k1 => Some("ES256K"),
            KeyType::Ed25519 => Some("EdDSA"),
            key_type if key_type.is_rsa() => None,
            _ => continue,
        };
        for version in key.versions.iter().filter(|version| version.version >= key.min_version) {
            let mut jwk: Value =
                version.public_key.to_jwk()?.parse().map_err(|_| "a key has no JWK")?;
            jwk["kid"] = format!("{name}:{}", version.version).into();
            jwk["use"] = "sig".into();
            algorithm.into_iter().for_each(|algorithm| jwk["alg"] = algorithm.into());
            set.push(jwk);
        }
    }
    Ok(Reply::Json(json!({"keys": set}).to_string()))
}
