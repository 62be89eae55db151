//! The restrictions of an RSASSA-PSS key (RFC 4055, section 3.1).

use der::Sequence;
use der::asn1::{AnyRef, ObjectIdentifier};
use pkcs8::AlgorithmIdentifierRef;

use super::padding::{digest_info, longest_salt};
use crate::keyfile::refusals::invalid;
use crate::resolve::{Limits, Salt};
use crate::{Error, Hash, Scheme};

pub(super) const OID: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.10");
const MGF1: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.8");

/// The `pkcs1` crate's own type has one byte for the salt's length, and OpenSSL writes more.
#[derive(Sequence)]
struct Parameters<'a> {
    #[asn1(context_specific = "0", optional = "true")]
    hash: Option<AlgorithmIdentifierRef<'a>>,
    #[asn1(context_specific = "1", optional = "true")]
    mask: Option<AlgorithmIdentifierRef<'a>>,
    #[asn1(context_specific = "2", optional = "true")]
    salt: Option<u16>,
    #[asn1(context_specific = "3", optional = "true")]
    trailer: Option<u8>,
}

/// Those of a key of `bits` bits. Without parameters it is only restricted to PSS.
pub(super) fn limits(parameters: Option<AnyRef<'_>>, bits: usize) -> Result<Limits, Error> {
    let source = "its type, RSASSA-PSS".into();
    let any = Limits { source, scheme: Some(Scheme::RsaPss), ..Limits::default() };
    let Some(parameters) = parameters.filter(|it| !it.is_null()) else { return Ok(any) };
    let damaged = || invalid("the parameters of the RSASSA-PSS key are not valid");
    let Parameters { hash, mask, salt, trailer } = parameters.decode_as().map_err(|_| damaged())?;
    let mask_hash = |mask: AlgorithmIdentifierRef<'_>| {
        let hash = mask.parameters.filter(|_| mask.oid == MGF1).and_then(|it| it.decode_as().ok());
        find(hash.ok_or_else(damaged)?)
    };
    let (hash, salt) = (hash.map_or(Ok(Hash::Sha1), find)?, salt.unwrap_or(20));
    let longest = longest_salt(bits, hash.digest_len().unwrap_or_default());
    if trailer.is_some_and(|trailer| trailer != 1) || usize::from(salt) > longest {
        return Err(damaged());
    }
    Ok(Limits {
        source: "its RSASSA-PSS parameters".into(),
        hash: Some(hash),
        mgf1_hash: Some(mask.map_or(Ok(Hash::Sha1), mask_hash)?),
        salt: Some(Salt::AtLeast(salt)),
        ..any
    })
}

fn find(AlgorithmIdentifierRef { oid, .. }: AlgorithmIdentifierRef<'_>) -> Result<Hash, Error> {
    // A DigestInfo has the identifier behind three headers, and before a NULL and a header.
    let is_named = |hash: &&Hash| {
        let info = digest_info(**hash);
        info[6..info.len() - 4] == *oid.as_bytes()
    };
    Scheme::RsaPss.row().hashes.iter().find(is_named).copied().ok_or_else(|| {
        Error::Unsupported(format!(
            "the RSASSA-PSS key needs the hash {oid}, which is not supported"
        ))
    })
}
