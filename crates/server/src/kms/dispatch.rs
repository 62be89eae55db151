//! Hands a request to the handler of its action.

use super::actions::Action;
use super::call::Call;
use super::failure::Failure;
use super::reply::Reply;
use super::{aliases, ciphers, keys, rotation, secrets, signatures, tags};

pub(super) async fn dispatch(call: Call<'_>, action: Action) -> Result<Reply, Failure> {
    match action {
        Action::Sign => signatures::sign(call).await,
        // Boxed, so that a connection carries only the room that signing needs.
        _ => Box::pin(dispatch_others(call, action)).await,
    }
}

async fn dispatch_others(call: Call<'_>, action: Action) -> Result<Reply, Failure> {
    match action {
        Action::Sign => Err(Failure::unexpected()),
        Action::Verify => signatures::verify(call).await,
        Action::GenerateMac => signatures::generate_mac(call).await,
        Action::VerifyMac => signatures::verify_mac(call).await,
        Action::Encrypt => ciphers::encrypt(call).await,
        Action::Decrypt => ciphers::decrypt(call).await,
        Action::ReEncrypt => ciphers::re_encrypt(call).await,
        Action::GenerateDataKey | Action::GenerateDataKeyWithoutPlaintext => {
            ciphers::data_key(call, action == Action::GenerateDataKey).await
        }
        Action::DeriveSharedSecret => secrets::agree(call).await,
        Action::Encapsulate => secrets::encapsulate(call).await,
        Action::Decapsulate => secrets::decapsulate(call).await,
        Action::GenerateRandom => secrets::random(call),
        Action::GetPublicKey => keys::public_key(call).await,
        Action::CreateKey => keys::create(call).await,
        Action::DescribeKey => keys::describe(call).await,
        Action::ListKeys => keys::list(call).await,
        Action::EnableKey | Action::DisableKey => {
            keys::set_disabled(call, action == Action::DisableKey).await
        }
        Action::UpdateKeyDescription => keys::set_description(call).await,
        Action::ScheduleKeyDeletion => keys::schedule_deletion(call).await,
        Action::CancelKeyDeletion => keys::cancel_deletion(call).await,
        Action::EnableKeyRotation | Action::DisableKeyRotation => {
            rotation::set_automatic(call, action == Action::EnableKeyRotation).await
        }
        Action::GetKeyRotationStatus => rotation::status(call).await,
        Action::RotateKeyOnDemand => rotation::rotate(call).await,
        Action::ListKeyRotations => rotation::list(call).await,
        Action::CreateAlias => aliases::create(call).await,
        Action::UpdateAlias => aliases::update(call).await,
        Action::DeleteAlias => aliases::delete(call).await,
        Action::ListAliases => aliases::list(call).await,
        Action::TagResource => tags::add(call).await,
        Action::UntagResource => tags::remove(call).await,
        Action::ListResourceTags => tags::list(call).await,
    }
}
