//! The fields of rows, and the names that they go by.

use std::fmt;
use std::str::FromStr;

macro_rules! fields {
    ($($field:ident $name:literal)+) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Field {
            $($field,)+
        }

        impl Field {
            pub const ALL: &[Self] = &[$(Self::$field),+];

            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$field => $name,)+
                }
            }
        }
    };
}

fields! {
    Message "message"
    Text "text"
    Digest "digest"
    Hash "hash"
    PrivateKey "private_key"
    PublicKey "public_key"
    PeerPublicKey "peer_public_key"
    Signature "signature"
    RecoveryId "recovery_id"
    R "r"
    S "s"
    V "v"
    Transaction "transaction"
    Token "token"
    KeyVersion "key_version"
    Sm2Id "sm2_id"
    Context "context"
    SaltLength "salt_length"
    Mgf1Hash "mgf1_hash"
    OaepLabel "oaep_label"
    Plaintext "plaintext"
    Ciphertext "ciphertext"
    AssociatedData "associated_data"
    Hmac "hmac"
    Address "address"
    SharedSecret "shared_secret"
    Valid "valid"
    Error "error"
}

/// One `--column`.
#[derive(Clone)]
pub struct Mapping {
    pub field: Field,
    pub name: String,
}

impl Field {
    /// The forms of what is signed.
    pub const INPUTS: &[Self] = &[Self::Message, Self::Text, Self::Digest];

    /// The forms of what an HMAC is made of.
    pub const MESSAGES: &[Self] = &[Self::Message, Self::Text];

    /// The fields of bytes whose encoding can be chosen.
    pub const ENCODED: &[Self] = {
        use Field::*;
        &[
            Message,
            Digest,
            PrivateKey,
            PublicKey,
            PeerPublicKey,
            Signature,
            R,
            S,
            Transaction,
            Sm2Id,
            Context,
            OaepLabel,
            Plaintext,
            Ciphertext,
            AssociatedData,
            Hmac,
            SharedSecret,
        ]
    };

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|field| same(field.name(), name))
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Mapping {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (field, name) = text.split_once('=').ok_or("write FIELD=NAME, as in digest=SHA256")?;
        let field = Field::named(field).ok_or_else(|| {
            let known: Vec<_> = Field::ALL.iter().map(|field| field.name()).collect();
            format!("unknown field {field:?} before the =; known: {}", known.join(", "))
        })?;
        Ok(Self { field, name: name.trim().into() })
    }
}

/// `Public Key`, `public-key` and `publicKey` are all `public_key`.
pub fn same(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        let is_filler = |it: &char| it.is_whitespace() || "_-\"\u{feff}\u{200b}".contains(*it);
        name.chars().filter(move |it| !is_filler(it)).flat_map(char::to_lowercase)
    }
    letters(a).eq(letters(b))
}
