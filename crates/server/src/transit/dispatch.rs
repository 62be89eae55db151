//! Hands a request to the handler of its route.

use super::call::{Call, unexpected};
use super::failure::Failure;
use super::reply::Reply;
use super::routes::Handler;
use super::{
    auth, capabilities, ciphers, csr, export, import, jwks, keyless, keys, macs, mounts, secrets,
    signatures, system,
};

pub(super) async fn dispatch(call: &Call<'_>) -> Result<Reply, Failure> {
    match call.handler {
        Handler::Sign => signatures::sign(call).await,
        Handler::Verify => signatures::verify(call).await,
        Handler::Encrypt => ciphers::encrypt(call).await,
        Handler::Decrypt => ciphers::decrypt(call).await,
        Handler::Rewrap => Box::pin(ciphers::rewrap(call)).await,
        Handler::DataKey => ciphers::data_key(call).await,
        Handler::Hmac => macs::hmac(call).await,
        Handler::Random => keyless::random(call),
        Handler::Hash => keyless::hash(call),
        Handler::Agree => secrets::agree(call).await,
        Handler::Encapsulate => secrets::encapsulate(call).await,
        Handler::Decapsulate => secrets::decapsulate(call).await,
        Handler::ListKeys => keys::list(call).await,
        Handler::CreateKey => keys::create(call).await,
        Handler::ReadKey => keys::read(call).await,
        Handler::DeleteKey => keys::delete(call).await,
        Handler::Configure => keys::configure(call).await,
        Handler::Rotate => keys::rotate(call).await,
        Handler::Trim => keys::trim(call).await,
        Handler::Certify => import::certify(call).await,
        Handler::Csr => Box::pin(csr::create(call)).await,
        Handler::SoftDelete => keys::set_disabled(call, true).await,
        Handler::SoftRestore => keys::set_disabled(call, false).await,
        Handler::Export => export::export(call).await,
        Handler::WrappingKey => import::wrapping_key(call).await,
        Handler::Import => import::import(call).await,
        Handler::ImportVersion => import::import_version(call).await,
        Handler::Jwks => jwks::read(call).await,
        Handler::Mounts => Ok(mounts::list(call)),
        Handler::Mount => mounts::read(call),
        Handler::VisibleMounts => Ok(mounts::list_visible(call)),
        Handler::VisibleMount => mounts::find_visible(call),
        Handler::ReadKeysConfig | Handler::WriteKeysConfig => mounts::keys_config(call),
        Handler::Capabilities => capabilities::of_caller(call),
        Handler::LookUpSelf => system::look_up_self(call).await,
        Handler::RevokeSelf => system::revoke_self(call).await,
        Handler::RenewSelf => auth::renew_self(call).await,
        Handler::RoleId => auth::role_id(call).await,
        Handler::CreateSecretId => auth::create_secret_id(call).await,
        Handler::ListSecretIds => auth::list_secret_ids(call).await,
        Handler::DestroySecretId => auth::destroy_secret_id(call).await,
        Handler::LogIn | Handler::OpenJwks => Err(unexpected()),
        Handler::Open(open) => system::answer(open, call.context),
    }
}
