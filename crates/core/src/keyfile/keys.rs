//! The methods by which keys are read from files, and written to them.

use zeroize::Zeroizing;

use super::refusals::{invalid, unreadable, unsupported};
use super::{asn1, jwk, text};
use crate::catalog::FAMILIES;
use crate::{Error, Key, KeyType, PrivateKey, PublicKey};

impl Key {
    /// Reads a key file: PKCS#8, SEC 1, PKCS#1, SubjectPublicKeyInfo or an X.509 certificate, as
    /// PEM or DER, or a JWK.
    ///
    /// Text around the key, indentation, CRLF, a byte-order mark and UTF-16 are tolerated. Of
    /// several PEM blocks, the first private key is taken, or else the first public one.
    pub fn parse(file: &[u8]) -> Result<Self, Error> {
        parse(file, None)
    }

    /// As [`parse`](Self::parse), but also opens encrypted PKCS#8.
    pub fn parse_with_passphrase(file: &[u8], passphrase: &[u8]) -> Result<Self, Error> {
        parse(file, Some(passphrase))
    }
}

impl PrivateKey {
    /// Reads a key file as [`Key::parse`] does, and refuses a public key.
    pub fn parse(file: &[u8]) -> Result<Self, Error> {
        let key = Key::parse(file)?;
        key.private_key().cloned().ok_or_else(|| invalid("this is a public key, not a private one"))
    }

    /// The key as unencrypted PKCS#8 DER.
    pub fn to_pkcs8_der(&self) -> Zeroizing<Vec<u8>> {
        self.key_type().row().forms.write_pkcs8(self).expect("a valid key can be encoded")
    }

    /// The key as unencrypted PKCS#8 PEM.
    pub fn to_pkcs8_pem(&self) -> Zeroizing<String> {
        Zeroizing::new(text::write_pem("PRIVATE KEY", &self.to_pkcs8_der()))
    }
}

impl PublicKey {
    /// Reads a key file as [`Key::parse`] does, and takes the public half.
    pub fn parse(file: &[u8]) -> Result<Self, Error> {
        Ok(Key::parse(file)?.public_key().clone())
    }

    /// The type and the raw key in SubjectPublicKeyInfo DER, not yet validated; nothing if it is not that.
    #[doc(hidden)]
    pub fn split_der(der: &[u8]) -> Option<Result<(KeyType, &[u8]), Error>> {
        asn1::split_public(der)
    }

    /// The key as SubjectPublicKeyInfo DER.
    pub fn to_der(&self) -> Vec<u8> {
        self.key_type().row().forms.write_public_info(self).expect("a valid key can be encoded")
    }

    /// The key as SubjectPublicKeyInfo PEM.
    pub fn to_pem(&self) -> String {
        text::write_pem("PUBLIC KEY", &self.to_der())
    }

    /// The key as a JWK, if its type has one.
    pub fn to_jwk(&self) -> Result<String, Error> {
        let jwk = self.key_type().row().forms.write_jwk(self)?;
        serde_json::to_string(&jwk).map_err(|error| invalid(error.to_string()))
    }
}

fn parse(file: &[u8], passphrase: Option<&[u8]>) -> Result<Key, Error> {
    if let Some(key) = asn1::read(file, passphrase) {
        return key;
    }
    let text = text::decode(file);
    if let Some(der) = text::key_block(&text)? {
        return asn1::read(&der, passphrase).unwrap_or_else(|| Err(unreadable(&der)));
    }
    if text.trim().is_empty() {
        return Err(invalid("the key file is empty"));
    }
    let jwk = jwk::find(&text).unwrap_or_else(|| Err(unreadable(file)))?;
    let key = FAMILIES.iter().find_map(|family| family.files.read_jwk(&jwk));
    key.unwrap_or_else(|| Err(unsupported(jwk.crv.or(jwk.kty).unwrap_or("unnamed"))))
}
