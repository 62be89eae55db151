//! Operations with a key: begun in a session, and done on the server.

use std::sync::Arc;

use cryptoki_sys::*;
use warpseal_client::{Batch, Column, Hash, Inputs, Operation as Kind, SaltLength, Scheme};
use warpseal_core::Hasher;
use warpseal_core::rsa::padding;
use zeroize::Zeroizing;

use crate::failure::{Failure, Result, fail};
use crate::mechanism::{HASHES, Mechanism, Method};
use crate::object::{Object, Part, StoredKey};
use crate::process::with;
use crate::slot::{ask, confirm};

/// Of data that goes to the server as it is.
const LONGEST_DATA: usize = 15 << 20;

#[derive(Clone)]
pub struct Operation {
    kind: Kind,
    key: Arc<StoredKey>,
    scheme: Scheme,
    mechanism: Mechanism,
    hasher: Option<Hasher>,
    data: Zeroizing<Vec<u8>>,
    has_parts: bool,
    /// What is to be verified, if it came first, as version 3.2 allows.
    signature: Option<Vec<u8>>,
}

pub fn begin(
    session: CK_SESSION_HANDLE,
    kind: Kind,
    mechanism: Mechanism,
    key: CK_OBJECT_HANDLE,
    signature: Option<&[u8]>,
) -> Result {
    let signature = signature.map(<[u8]>::to_vec);
    let operation = Operation { signature, ..Operation::new(session, kind, mechanism, key)? };
    with(|state| match &state.session(session)?.operation {
        Some(_) => fail(CKR_OPERATION_ACTIVE),
        None => Ok(()),
    })?;
    operation.resume(session)
}

/// Takes a session's operation. It has ended, unless it is [resumed](Operation::resume).
pub fn take(session: CK_SESSION_HANDLE, kind: Kind) -> Result<Operation> {
    take_if(session, |operation| operation.kind == kind && operation.signature.is_none())
}

/// As [`take`], for a verification that was begun with its signature.
pub fn take_with_signature(session: CK_SESSION_HANDLE) -> Result<Operation> {
    take_if(session, |operation| operation.signature.is_some())
}

/// Ends the operations that `flags` names, where there are any.
pub fn cancel(session: CK_SESSION_HANDLE, flags: CK_FLAGS) -> Result {
    let flag_of = |kind| match kind {
        Kind::Sign => CKF_SIGN,
        Kind::Verify => CKF_VERIFY,
        Kind::Encrypt => CKF_ENCRYPT,
        _ => CKF_DECRYPT,
    };
    with(|state| {
        let session = state.session(session)?;
        session.operation.take_if(|operation| flags & flag_of(operation.kind) != 0);
        session.found.take_if(|_| flags & CKF_FIND_OBJECTS != 0);
        Ok(())
    })
}

fn take_if(session: CK_SESSION_HANDLE, is_meant: impl Fn(&Operation) -> bool) -> Result<Operation> {
    with(|state| {
        let operation = state.session(session)?.operation.take_if(|it| is_meant(it));
        Ok(operation.ok_or(CKR_OPERATION_NOT_INITIALIZED)?)
    })
}

impl Operation {
    pub fn new(
        session: CK_SESSION_HANDLE,
        kind: Kind,
        mechanism: Mechanism,
        key: CK_OBJECT_HANDLE,
    ) -> Result<Self> {
        let due = if kind.uses_private_keys() { Part::Private } else { Part::Public };
        let key = with(|state| match state.object(session, key) {
            Ok(Object::Stored(part, key)) if *part == due => Ok(key.clone()),
            Ok(_) => fail(CKR_KEY_FUNCTION_NOT_PERMITTED),
            Err(failure) if failure.code == CKR_OBJECT_HANDLE_INVALID => {
                fail(CKR_KEY_HANDLE_INVALID)
            }
            Err(failure) => Err(failure),
        })?;
        let scheme = mechanism.scheme(key.public.key_type(), kind)?;
        if !key.purpose.allows(kind) {
            let why = format!("the key {:?} may only {}", key.name, key.purpose);
            return Err(Failure::new(CKR_KEY_FUNCTION_NOT_PERMITTED, why));
        }
        if kind == Kind::Sign && mechanism.hedge > CKH_DETERMINISTIC_REQUIRED {
            return fail(CKR_MECHANISM_PARAM_INVALID);
        }
        let hasher = match mechanism.method {
            // Only mu goes to the server, so a message can have any length.
            Method::MlDsa => {
                Some(scheme.hasher(Hash::None, &key.public, Some(&mechanism.bytes))?)
            }
            _ => mechanism.data_hash.map(Hash::hasher).transpose()?,
        };
        Ok(Self {
            kind,
            key,
            scheme,
            mechanism,
            hasher,
            data: Zeroizing::default(),
            has_parts: false,
            signature: None,
        })
    }

    pub fn resume(self, session: CK_SESSION_HANDLE) -> Result {
        with(|state| state.session(session).map(|session| session.operation = Some(self)))
    }

    /// What was begun in parts cannot be finished by the call that takes all the data.
    pub fn in_one_part(self) -> Result<Self> {
        if self.has_parts { fail(CKR_OPERATION_ACTIVE) } else { Ok(self) }
    }

    pub fn update(mut self, data: &[u8]) -> Result<Self> {
        self.has_parts = true;
        if matches!(self.kind, Kind::Decrypt | Kind::Decapsulate)
            && data.len() != self.longest_output()
        {
            return fail(CKR_ENCRYPTED_DATA_LEN_RANGE);
        }
        match &mut self.hasher {
            Some(hasher) => hasher.update(data),
            None if self.data.len().saturating_add(data.len()) > LONGEST_DATA => {
                return fail(CKR_DATA_LEN_RANGE);
            }
            None => self.data.extend_from_slice(data),
        }
        Ok(self)
    }

    /// That of a signature or a ciphertext. A plaintext is shorter.
    pub fn longest_output(&self) -> usize {
        let key = &self.key.public;
        let on_curve = key.key_type().curve().map(|curve| 2 * curve.width);
        let on_lattice = self.scheme.parameter_set().map(|set| set.value_len);
        on_curve.or(on_lattice).or(key.rsa().map(|key| key.modulus().len())).unwrap_or_default()
    }

    /// Whether an output can be shorter than that.
    pub fn output_varies(&self) -> bool {
        self.kind == Kind::Decrypt
    }

    /// `signature` is what is to be verified, unless that came first.
    pub fn finish(
        mut self,
        session: CK_SESSION_HANDLE,
        signature: &[u8],
    ) -> Result<Zeroizing<Vec<u8>>> {
        let data = self
            .hasher
            .take()
            .map(|hasher| hasher.finish().into())
            .unwrap_or(std::mem::take(&mut self.data));
        let signature = self.signature.as_deref().unwrap_or(signature);
        let (key, Mechanism { method, hashes, salt_length, hedge, bytes, .. }) =
            (&self.key.key_name(), &self.mechanism);
        let mut batch = match self.kind {
            Kind::Sign => Batch::sign(self.scheme, key, self.inputs(&data)?),
            Kind::Verify => Batch::verify(self.scheme, key, self.inputs(&data)?, one(signature)),
            Kind::Encrypt => Batch::encrypt(self.scheme, key, one(&data)),
            Kind::Decrypt => Batch::decrypt(self.scheme, key, one(&data)),
            Kind::Encapsulate => Batch::encapsulate(self.scheme, key),
            Kind::Decapsulate => Batch::decapsulate(self.scheme, key, one(&data)),
            _ => Batch::agree(self.scheme, key, one(&data)),
        };
        batch = match (method, hashes) {
            (Method::Pss, Some((_, mask))) => {
                batch.mgf1_hash(*mask).salt_length(SaltLength::Bytes(*salt_length))
            }
            (Method::Oaep, Some((hash, mask))) => {
                batch.oaep_hash(*hash).mgf1_hash(*mask).oaep_label(bytes)
            }
            (Method::Eddsa, _) if !bytes.is_empty() => batch.context(bytes),
            (Method::MlDsa, _) if self.kind == Kind::Sign => {
                if *hedge == CKH_HEDGE_REQUIRED
                    && ask(session, |client| client.key(key.clone()))?.options.deterministic
                {
                    let why = format!("the key {:?} always signs deterministically", self.key.name);
                    return Err(Failure::new(CKR_FUNCTION_FAILED, why));
                }
                batch.deterministic(*hedge == CKH_DETERMINISTIC_REQUIRED)
            }
            _ => batch,
        };
        confirm(session, &self.key)?;
        let reply = ask(session, |client| client.run(&batch))?;
        Ok(Zeroizing::new(reply.results.item(0)?.into()))
    }

    fn inputs(&self, data: &[u8]) -> Result<Inputs> {
        let Mechanism { method, data_hash, hashes, .. } = self.mechanism;
        let (hash, digest) = match (data_hash.or(hashes.map(|hashes| hashes.0)), method) {
            (Some(hash), _) => (hash, data),
            (None, Method::Eddsa) => return Ok(Inputs::messages(Hash::None, one(data))),
            (None, Method::Pkcs1) => {
                HASHES.iter().find_map(|row| digest_in(data, row.0)).ok_or_else(|| {
                    Failure::new(
                        CKR_DATA_INVALID,
                        "CKM_RSA_PKCS signs only a DigestInfo of SHA-2 or SHA-3",
                    )
                })?
            }
            (None, _) => (Hash::None, data),
        };
        Ok(Inputs::digests(hash, one(digest)))
    }
}

/// The digest in a DigestInfo, if that is one of this hash.
fn digest_in(info: &[u8], hash: Hash) -> Option<(Hash, &[u8])> {
    let digest = info.strip_prefix(padding::digest_info(hash))?;
    (Some(digest.len()) == hash.digest_len()).then_some((hash, digest))
}

fn one(bytes: &[u8]) -> Column {
    [bytes].iter().collect()
}
