//! Certificate signing requests (RFC 2986) for a stored key.

use der::asn1::{Any, BitString, ObjectIdentifier};
use der::{Decode, Encode};
use rustls::pki_types::CertificateSigningRequestDer;
use rustls::pki_types::pem::PemObject;
use serde_json::json;
use warpseal::{
    Batch, Column, Hash, Inputs, KeyType, Keys, Operation, PublicKey, Scheme, SignatureFormat,
};
use warpseal_wire::admin::Purpose;
use x509_cert::request::{CertReq, CertReqInfo, Version};
use x509_cert::spki::{AlgorithmIdentifierOwned, SubjectPublicKeyInfoOwned};

use super::call::{Call, unexpected};
use super::failure::Failure;
use super::reply::Reply;
use super::{keys, names};

const LONGEST_TEMPLATE: usize = 32 << 10;

const ECDSA_SHA256: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.4.3.2");
const ECDSA_SHA384: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.4.3.3");
const ECDSA_SHA512: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.4.3.4");
const RSA_SHA256: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.11");
const ED25519: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.101.112");

/// The subject and the attributes are those of the template `csr`, whose key and signature are
/// passed over.
pub(super) async fn create(call: &Call<'_>) -> Result<Reply, Failure> {
    let key = call.key(call.body.number("version")?.unwrap_or(0), Operation::Sign).await?;
    let unfit = || Failure::unsupported(format!("csr is not offered for {} keys", key.key_type));
    let (scheme, hash, oid) = method(key.key_type).ok_or_else(unfit)?;
    let template = call.body.word("csr")?.map(|text| template(&text)).transpose()?;
    let info = info(template, key.public_key.as_ref().ok_or_else(unfit)?);
    let info = info.map_err(|_| unexpected())?;

    let message: Column = [info.to_der().map_err(|_| unexpected())?].iter().collect();
    let keys = Keys::one(call.key_name(key.version));
    let format = if scheme.row().has_der { SignatureFormat::Der } else { SignatureFormat::Fixed };
    let batch = Batch::sign(scheme, keys, Inputs::messages(hash, message)).signature_format(format);
    let results = call.run(batch).await?;
    let signature = results.item(0).map_err(|status| status.to_string())?;

    let parameters = key.key_type.is_rsa().then(Any::null);
    let algorithm = AlgorithmIdentifierOwned { oid, parameters };
    let request = BitString::from_bytes(signature)
        .and_then(|signature| CertReq { info, algorithm, signature }.to_der());
    Ok(Reply::data(json!({
        "name": call.path.name,
        "type": names::type_name(key.key_type, Purpose::Sign),
        "csr": keys::pem("CERTIFICATE REQUEST", &request.map_err(|_| unexpected())?),
    })))
}

/// As Vault signs with each of its types.
fn method(key_type: KeyType) -> Option<(Scheme, Hash, ObjectIdentifier)> {
    Some(match key_type {
        KeyType::P256 => (Scheme::EcdsaP256, Hash::Sha256, ECDSA_SHA256),
        KeyType::P384 => (Scheme::EcdsaP384, Hash::Sha384, ECDSA_SHA384),
        KeyType::P521 => (Scheme::EcdsaP521, Hash::Sha512, ECDSA_SHA512),
        KeyType::Ed25519 => (Scheme::Ed25519, Hash::None, ED25519),
        _ if key_type.is_rsa() => (Scheme::RsaPkcs1, Hash::Sha256, RSA_SHA256),
        _ => return None,
    })
}

fn template(text: &str) -> Result<CertReqInfo, String> {
    let der = Some(text).filter(|text| text.len() <= LONGEST_TEMPLATE).and_then(|text| {
        CertificateSigningRequestDer::from_pem_slice(text.trim_start_matches('\u{feff}').as_bytes())
            .ok()
    });
    let request = der.and_then(|der| CertReq::from_der(&der).ok());
    let why = || format!("csr is not a PEM CERTIFICATE REQUEST of up to {LONGEST_TEMPLATE} bytes");
    request.map(|request| request.info).ok_or_else(why)
}

fn info(template: Option<CertReqInfo>, key: &PublicKey) -> der::Result<CertReqInfo> {
    let (subject, attributes) = template.map(|it| (it.subject, it.attributes)).unwrap_or_default();
    let public_key = SubjectPublicKeyInfoOwned::from_der(&key.to_der())?;
    Ok(CertReqInfo { version: Version::V1, subject, public_key, attributes })
}
