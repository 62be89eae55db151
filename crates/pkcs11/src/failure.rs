//! Why a call failed. PKCS#11 returns only a number, so the words go to standard error.

use std::io::Write;

use cryptoki_sys::*;
use warpseal_client::{Code, Error, Status};

pub type Result<T = ()> = std::result::Result<T, Failure>;

pub struct Failure {
    pub code: CK_RV,
    why: Option<String>,
}

impl Failure {
    pub fn new(code: CK_RV, why: impl ToString) -> Self {
        Self { code, why: Some(why.to_string()) }
    }

    /// With `to` for its number, if that is `from`. Each function has its own list of them.
    pub fn renumbered(self, from: CK_RV, to: CK_RV) -> Self {
        Self { code: if self.code == from { to } else { self.code }, ..self }
    }

    pub fn report(self) -> CK_RV {
        if let Some(why) = self.why {
            let _ = writeln!(std::io::stderr(), "warpseal-pkcs11: {why}");
        }
        self.code
    }
}

/// Fails with a number that says it all.
pub fn fail<T>(code: CK_RV) -> Result<T> {
    Err(code.into())
}

pub fn inconsistent(why: &str) -> Failure {
    Failure::new(CKR_TEMPLATE_INCONSISTENT, why)
}

impl From<CK_RV> for Failure {
    fn from(code: CK_RV) -> Self {
        Self { code, why: None }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match error.code() {
            Some(Code::Unauthenticated) => CKR_USER_NOT_LOGGED_IN,
            Some(Code::Forbidden) => CKR_FUNCTION_REJECTED,
            Some(Code::UnknownKey) => CKR_KEY_HANDLE_INVALID,
            Some(Code::TooLarge) => CKR_DATA_LEN_RANGE,
            Some(Code::Conflict) => CKR_ATTRIBUTE_VALUE_INVALID,
            Some(Code::InvalidRequest | Code::Unsupported) => CKR_ARGUMENTS_BAD,
            _ => CKR_DEVICE_ERROR,
        };
        Self::new(code, error)
    }
}

impl From<warpseal_core::Error> for Failure {
    fn from(error: warpseal_core::Error) -> Self {
        Self::new(CKR_FUNCTION_FAILED, error)
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        Self::from(match status {
            Status::InvalidSignature => CKR_SIGNATURE_INVALID,
            Status::MalformedSignature => CKR_SIGNATURE_LEN_RANGE,
            Status::InvalidDigest | Status::InvalidMessage => CKR_DATA_LEN_RANGE,
            Status::InvalidCiphertext => CKR_ENCRYPTED_DATA_INVALID,
            Status::InvalidPublicKey | Status::SaltTooLong => CKR_MECHANISM_PARAM_INVALID,
            _ => CKR_DEVICE_ERROR,
        })
    }
}
