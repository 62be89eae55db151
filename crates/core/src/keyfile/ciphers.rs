//! The block ciphers under which key files are encrypted, all in CBC mode.

use aes::{Aes128, Aes192, Aes256};
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockCipherDecrypt, BlockModeDecrypt, InnerIvInit, KeyInit};
use des::{Des, TdesEde2, TdesEde3};
use rc2::Rc2;
use sm4::Sm4;

use crate::Error;
use crate::key::Secret;

/// Takes the key, the IV and the ciphertext, and gives the plaintext's length.
type Decrypt = fn(&[u8], &[u8], &mut [u8]) -> Option<usize>;

pub(super) struct Cipher {
    /// Its name in a `DEK-Info` line.
    pub name: &'static str,
    /// Its identifier in PBES2, if it has one.
    pub oid: Option<&'static str>,
    pub key_len: usize,
    pub iv_len: usize,
    decrypt_in_place: Decrypt,
}

pub(super) const DES: Cipher = cipher::<Des>("DES-CBC", Some("1.3.14.3.2.7"), 8, 8);
pub(super) const DES_EDE2: Cipher = cipher::<TdesEde2>("DES-EDE-CBC", None, 16, 8);
pub(super) const DES_EDE3: Cipher =
    cipher::<TdesEde3>("DES-EDE3-CBC", Some("1.2.840.113549.3.7"), 24, 8);
pub(super) const RC2_40: Cipher = cipher::<Rc2>("RC2-40-CBC", None, 5, 8);
pub(super) const RC2_128: Cipher = cipher::<Rc2>("RC2-CBC", None, 16, 8);

pub(super) const ALL: &[Cipher] = &[
    cipher::<Aes128>("AES-128-CBC", Some("2.16.840.1.101.3.4.1.2"), 16, 16),
    cipher::<Aes192>("AES-192-CBC", Some("2.16.840.1.101.3.4.1.22"), 24, 16),
    cipher::<Aes256>("AES-256-CBC", Some("2.16.840.1.101.3.4.1.42"), 32, 16),
    cipher::<Sm4>("SM4-CBC", Some("1.2.156.10197.1.104.2"), 16, 16),
    DES,
    DES_EDE2,
    DES_EDE3,
    RC2_40,
    RC2_128,
];

impl Cipher {
    pub fn decrypt(&self, key: &[u8], iv: &[u8], ciphertext: &[u8]) -> Result<Secret, Error> {
        let mut text = Secret::new(ciphertext.into());
        let len = (self.decrypt_in_place)(key, iv, &mut text).ok_or(Error::WrongPassphrase)?;
        text.truncate(len);
        Ok(text)
    }
}

pub(super) fn unsupported(name: impl std::fmt::Display) -> Error {
    Error::Unsupported(format!(
        "the key's encryption ({name:.40}) is not supported; AES, SM4, DES and triple DES in CBC \
         mode are"
    ))
}

const fn cipher<C: BlockCipherDecrypt + KeyInit>(
    name: &'static str,
    oid: Option<&'static str>,
    key_len: usize,
    iv_len: usize,
) -> Cipher {
    let decrypt_in_place = |key: &[u8], iv: &[u8], text: &mut [u8]| {
        let mode = cbc::Decryptor::inner_iv_slice_init(C::new_from_slice(key).ok()?, iv).ok()?;
        Some(mode.decrypt_padded::<Pkcs7>(text).ok()?.len())
    };
    Cipher { name, oid, key_len, iv_len, decrypt_in_place }
}
