//! Keys of either kind.

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use warpseal::{Error, PrivateKey, PublicKey};

use crate::errors::Result;
use crate::waiting::interruptibly;

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub struct Key(pub warpseal::Key);

#[pymethods]
impl Key {
    #[staticmethod]
    fn generate(py: Python<'_>, key_type: &str) -> Result<Self> {
        let key_type = key_type.parse()?;
        interruptibly(py, move |_| Ok(Self(PrivateKey::generate(key_type)?.into())))
    }

    #[staticmethod]
    fn parse(py: Python<'_>, file: &[u8], passphrase: Option<&[u8]>) -> Result<Self> {
        let parsed = py.detach(|| match passphrase {
            Some(passphrase) => warpseal::Key::parse_with_passphrase(file, passphrase),
            None => warpseal::Key::parse(file),
        });
        Ok(Self(parsed?))
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, key_type: &str, bytes: &[u8], is_private: bool) -> Result<Self> {
        let key_type = key_type.parse()?;
        let key = py.detach(|| match is_private {
            true => PrivateKey::from_bytes(key_type, bytes).map(Into::into),
            false => PublicKey::from_bytes(key_type, bytes).map(Into::into),
        });
        Ok(Self(key?))
    }

    fn key_type(&self) -> &'static str {
        self.0.key_type().name()
    }

    fn is_private(&self) -> bool {
        self.0.private_key().is_some()
    }

    fn public_key(&self) -> Self {
        Self(self.0.public_key().clone().into())
    }

    fn raw(&self) -> &[u8] {
        self.0.private_key().map_or(self.0.public_key().as_bytes(), PrivateKey::danger_secret_bytes)
    }

    fn der<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        match self.0.private_key() {
            Some(key) => PyBytes::new(py, &key.to_pkcs8_der()),
            None => PyBytes::new(py, &self.0.public_key().to_der()),
        }
    }

    fn pem<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        match self.0.private_key() {
            Some(key) => PyBytes::new(py, key.to_pkcs8_pem().as_bytes()),
            None => PyBytes::new(py, self.0.public_key().to_pem().as_bytes()),
        }
    }

    /// The public half as a file that keeps its restrictions.
    fn public_file(&self) -> String {
        self.public_key().0.danger_to_file().to_string()
    }

    fn jwk(&self) -> Result<String> {
        Ok(self.0.public_key().to_jwk()?)
    }
}

impl Key {
    pub fn private(&self) -> Result<&PrivateKey> {
        let public = || Error::InvalidKey("a private key is needed, and this is public".into());
        Ok(self.0.private_key().ok_or_else(public)?)
    }
}
