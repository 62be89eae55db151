//! Shared secrets, and random bytes.

use warpseal::{Batch, Column, Keys, Operation, PublicKey, split_encapsulation};

use super::call::{Call, LONGEST_OUTPUT};
use super::failure::Failure;
use super::reply::Reply;

pub(super) const MOST_RANDOM_BYTES: u32 = 1024;
const LONGEST_PUBLIC_KEY: usize = 8192;

pub(super) async fn agree(call: Call<'_>) -> Result<Reply, Failure> {
    let peer = call.bytes("PublicKey", LONGEST_PUBLIC_KEY)?;
    let it = call.key(Operation::Agree, "KeyAgreementAlgorithm").await?;
    let (scheme, peer) = (it.settings.scheme, PublicKey::split_der(peer.as_bytes()));
    let peer = peer.and_then(Result::ok).filter(|(key_type, _)| scheme.takes(*key_type));
    let (_, point) = peer.ok_or("PublicKey is not SubjectPublicKeyInfo DER on the key's curve")?;
    let batch = Batch::agree(scheme, &it.target.name, Column::from_iter([point]));
    let results = call.run(&it, batch).await?;
    let reply = Reply::of_key(&it.target.arn).word("KeyAgreementAlgorithm", it.algorithm);
    Ok(reply.bytes("SharedSecret", results.item(0)?))
}

pub(super) async fn encapsulate(call: Call<'_>) -> Result<Reply, Failure> {
    let it = call.key(Operation::Encapsulate, "EncapsulationAlgorithm").await?;
    // The ciphertext names no version, so Decapsulate would refuse it.
    if it.key.version > 1 {
        return Err(Failure::unsupported(
            "the key was rotated, and this API cannot name a version",
        ));
    }
    let keys = Keys::repeated(it.target.name.clone().with_version(1), 1);
    let results = call.run(&it, Batch::encapsulate(it.settings.scheme, keys)).await?;
    let (ciphertext, secret) = split_encapsulation(results.item(0)?);
    let reply = Reply::of_key(&it.target.arn).word("EncapsulationAlgorithm", it.algorithm);
    Ok(reply.bytes("SharedSecretCiphertextBlob", ciphertext).bytes("SharedSecret", secret))
}

pub(super) async fn decapsulate(call: Call<'_>) -> Result<Reply, Failure> {
    let ciphertext = call.bytes("SharedSecretCiphertextBlob", LONGEST_OUTPUT)?;
    let it = call.key(Operation::Decapsulate, "EncapsulationAlgorithm").await?;
    let batch = Batch::decapsulate(it.settings.scheme, &it.target.name, ciphertext);
    let results = call.run(&it, batch).await?;
    let reply = Reply::of_key(&it.target.arn).word("EncapsulationAlgorithm", it.algorithm);
    Ok(reply.bytes("SharedSecret", results.item(0)?))
}

pub(super) fn random(call: Call<'_>) -> Result<Reply, Failure> {
    let len =
        call.number("NumberOfBytes", 1..=MOST_RANDOM_BYTES)?.ok_or("there is no NumberOfBytes")?;
    call.service().meter(call.caller, "random", (1, len as usize))?;
    Ok(Reply::new().bytes("Plaintext", random_bytes(len)?.as_bytes()))
}

/// A column of one item, which is wiped when it is dropped.
pub(super) fn random_bytes(len: u32) -> Result<Column, Failure> {
    let mut bytes = vec![0; len as usize];
    warpseal_core::fill_random(&mut bytes)?;
    Ok(Column::secret(bytes.len(), bytes)?)
}
