//! Turns Rust's errors into the exceptions of `errors.py`.

use pyo3::prelude::*;
use warpseal::Error;
use warpseal_client::{Code, Error as ClientError};

pub type Result<T> = std::result::Result<T, Failure>;

/// An exception that is yet to be made, which needs no interpreter.
pub enum Failure {
    Named(&'static str, String),
    Refused(&'static str, String, &'static str),
    Raised(PyErr),
}

impl Failure {
    pub fn invalid(why: impl Into<String>) -> Self {
        Self::Named("InvalidInputError", why.into())
    }

    /// Of work whose caller has left. Nobody sees it.
    pub fn abandoned() -> Self {
        Self::Named("Error", "interrupted".into())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let class = match error {
            Error::UnknownName { .. } | Error::InvalidBatch(_) | Error::InvalidConfig(_) => {
                "InvalidInputError"
            }
            Error::InvalidKey(_) => "InvalidKeyError",
            Error::PassphraseNeeded | Error::WrongPassphrase => "PassphraseError",
            Error::InvalidExchange(_) => "InvalidExchangeError",
            Error::Unsupported(_) => "UnsupportedError",
            Error::NoGpu(_) => "NoGpuError",
            Error::Forked => "ForkError",
            _ => "Error",
        };
        Self::Named(class, error.to_string())
    }
}

impl From<warpseal_core::Conflict> for Failure {
    fn from(conflict: warpseal_core::Conflict) -> Self {
        Error::from(conflict).into()
    }
}

impl From<ClientError> for Failure {
    fn from(error: ClientError) -> Self {
        let Some(code) = error.code() else {
            let is_usage = matches!(error, ClientError::Usage(_));
            let class = if is_usage { "InvalidInputError" } else { "ServerConnectionError" };
            return Self::Named(class, error.to_string());
        };
        let class = match code {
            Code::Unauthenticated | Code::Forbidden => "AccessError",
            Code::UnknownKey => "UnknownKeyError",
            Code::Busy | Code::OverQuota | Code::Unavailable => "BusyError",
            _ => "RefusedError",
        };
        let name = Code::KNOWN.iter().find(|(known, _)| *known == code).map_or("other", |it| it.1);
        Self::Refused(class, error.to_string(), name)
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self::Raised(error)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        Python::attach(|py| {
            let class = |name| py.import("warpseal.errors")?.getattr(name);
            let made = match failure {
                Failure::Named(name, why) => class(name).and_then(|it| it.call1((why,))),
                Failure::Refused(name, why, code) => {
                    class(name).and_then(|it| it.call1((why, code)))
                }
                Failure::Raised(error) => return error,
            };
            made.map_or_else(|error| error, PyErr::from_value)
        })
    }
}
