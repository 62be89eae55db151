//! The actions that are offered, and the members that each takes.

use super::failure::Failure;
use crate::http::json::Object;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    Sign,
    Verify,
    Encrypt,
    Decrypt,
    ReEncrypt,
    GenerateDataKey,
    GenerateDataKeyWithoutPlaintext,
    GenerateMac,
    VerifyMac,
    DeriveSharedSecret,
    Encapsulate,
    Decapsulate,
    GenerateRandom,
    GetPublicKey,
    CreateKey,
    DescribeKey,
    ListKeys,
    EnableKey,
    DisableKey,
    UpdateKeyDescription,
    ScheduleKeyDeletion,
    CancelKeyDeletion,
    EnableKeyRotation,
    DisableKeyRotation,
    GetKeyRotationStatus,
    RotateKeyOnDemand,
    ListKeyRotations,
    CreateAlias,
    UpdateAlias,
    DeleteAlias,
    ListAliases,
    TagResource,
    UntagResource,
    ListResourceTags,
}

/// The members of a request that its handler reads.
#[derive(Clone, Copy)]
pub(super) struct Members(&'static [&'static str]);

/// Members that ask for something that is not offered: the one value of each that asks for nothing,
/// if it has one, and what to do instead.
const NOT_OFFERED: [(&str, &str, &str); 10] = [
    ("Policy", "", "rights come from tokens, and a key has no policy"),
    ("BypassPolicyLockoutSafetyCheck", "false", "a key has no policy"),
    ("GrantTokens", "[]", "rights come from tokens, and there are no grants"),
    ("DryRun", "false", "nothing was done"),
    ("DryRunModifiers", "[]", "nothing was done"),
    ("Recipient", "", "no attestation document is checked"),
    ("MultiRegion", "false", "every key answers in any region"),
    ("Origin", "\"AWS_KMS\"", "`warpseal key import` imports a key"),
    ("CustomKeyStoreId", "", "there is one key store"),
    ("XksKeyId", "", "there is one key store"),
];

impl Action {
    /// The one that `X-Amz-Target` names.
    pub fn find(target: &str) -> Option<(Self, Members)> {
        const DATA_KEY: &[&str] = &["KeyId", "EncryptionContext", "KeySpec", "NumberOfBytes"];
        let (action, members): (_, &[&str]) = match target.strip_prefix("TrentService.")? {
            "Sign" => (Self::Sign, &["KeyId", "Message", "MessageType", "SigningAlgorithm"]),
            "Verify" => (
                Self::Verify,
                &["KeyId", "Message", "MessageType", "SigningAlgorithm", "Signature"],
            ),
            "Encrypt" => {
                (Self::Encrypt, &["KeyId", "Plaintext", "EncryptionContext", "EncryptionAlgorithm"])
            }
            "Decrypt" => (
                Self::Decrypt,
                &["KeyId", "CiphertextBlob", "EncryptionContext", "EncryptionAlgorithm"],
            ),
            "ReEncrypt" => (
                Self::ReEncrypt,
                &[
                    "CiphertextBlob",
                    "SourceKeyId",
                    "SourceEncryptionContext",
                    "SourceEncryptionAlgorithm",
                    "DestinationKeyId",
                    "DestinationEncryptionContext",
                    "DestinationEncryptionAlgorithm",
                ],
            ),
            "GenerateDataKey" => (Self::GenerateDataKey, DATA_KEY),
            "GenerateDataKeyWithoutPlaintext" => (Self::GenerateDataKeyWithoutPlaintext, DATA_KEY),
            "GenerateMac" => (Self::GenerateMac, &["KeyId", "Message", "MacAlgorithm"]),
            "VerifyMac" => (Self::VerifyMac, &["KeyId", "Message", "MacAlgorithm", "Mac"]),
            "DeriveSharedSecret" => {
                (Self::DeriveSharedSecret, &["KeyId", "KeyAgreementAlgorithm", "PublicKey"])
            }
            "Encapsulate" => (Self::Encapsulate, &["KeyId", "EncapsulationAlgorithm"]),
            "Decapsulate" => (
                Self::Decapsulate,
                &["KeyId", "EncapsulationAlgorithm", "SharedSecretCiphertextBlob"],
            ),
            "GenerateRandom" => (Self::GenerateRandom, &["NumberOfBytes"]),
            "GetPublicKey" => (Self::GetPublicKey, &["KeyId"]),
            "CreateKey" => (
                Self::CreateKey,
                &["KeySpec", "CustomerMasterKeySpec", "KeyUsage", "Description", "Tags"],
            ),
            "DescribeKey" => (Self::DescribeKey, &["KeyId"]),
            "ListKeys" => (Self::ListKeys, &["Limit", "Marker", "ResourceOwners"]),
            "EnableKey" => (Self::EnableKey, &["KeyId"]),
            "DisableKey" => (Self::DisableKey, &["KeyId"]),
            "UpdateKeyDescription" => (Self::UpdateKeyDescription, &["KeyId", "Description"]),
            "ScheduleKeyDeletion" => (Self::ScheduleKeyDeletion, &["KeyId", "PendingWindowInDays"]),
            "CancelKeyDeletion" => (Self::CancelKeyDeletion, &["KeyId"]),
            "EnableKeyRotation" => (Self::EnableKeyRotation, &["KeyId", "RotationPeriodInDays"]),
            "DisableKeyRotation" => (Self::DisableKeyRotation, &["KeyId"]),
            "GetKeyRotationStatus" => (Self::GetKeyRotationStatus, &["KeyId"]),
            "RotateKeyOnDemand" => (Self::RotateKeyOnDemand, &["KeyId"]),
            "ListKeyRotations" => {
                (Self::ListKeyRotations, &["KeyId", "IncludeKeyMaterial", "Limit", "Marker"])
            }
            "CreateAlias" => (Self::CreateAlias, &["AliasName", "TargetKeyId"]),
            "UpdateAlias" => (Self::UpdateAlias, &["AliasName", "TargetKeyId"]),
            "DeleteAlias" => (Self::DeleteAlias, &["AliasName"]),
            "ListAliases" => (Self::ListAliases, &["KeyId", "Limit", "Marker"]),
            "TagResource" => (Self::TagResource, &["KeyId", "Tags"]),
            "UntagResource" => (Self::UntagResource, &["KeyId", "TagKeys"]),
            "ListResourceTags" => (Self::ListResourceTags, &["KeyId", "Limit", "Marker"]),
            _ => return None,
        };
        Some((action, Members(members)))
    }

    /// Whether its request or its reply holds a secret.
    pub fn has_secrets(self) -> bool {
        matches!(self, Self::Encrypt | Self::Decrypt | Self::ReEncrypt | Self::GenerateRandom)
            || matches!(self, Self::GenerateDataKey | Self::GenerateDataKeyWithoutPlaintext)
            || matches!(self, Self::DeriveSharedSecret | Self::Encapsulate | Self::Decapsulate)
    }
}

impl Members {
    pub const TAG: Self = Self(&["TagKey", "TagValue"]);

    /// Refuses every other member that asks for something, before any has been read.
    pub fn check(self, object: &Object<'_>) -> Result<(), Failure> {
        for name in object.unread().filter(|name| !self.0.contains(name)) {
            let Some((_, harmless, why)) = NOT_OFFERED.iter().find(|(known, ..)| *known == name)
            else {
                // A longer one may be a secret in the wrong place.
                let name = if name.len() > 32 { "..." } else { name };
                return Err(Failure::unsupported(format!("the member {name:?} is not known here")));
            };
            let value = object.raw(name)?.unwrap_or_default();
            if value.split_ascii_whitespace().collect::<String>() != *harmless {
                return Err(Failure::unsupported(format!("{name} is not offered: {why}")));
            }
        }
        Ok(())
    }
}
