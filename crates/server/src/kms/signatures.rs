//! Making and checking signatures and MACs.

use warpseal::{Batch, Column, Hash, Inputs, Operation, Scheme, Status};

use super::call::{Call, LONGEST_INPUT, LONGEST_OUTPUT, Use};
use super::failure::Failure;
use super::reply::Reply;

pub(super) async fn sign(call: Call<'_>) -> Result<Reply, Failure> {
    let message = call.bytes("Message", LONGEST_INPUT)?;
    let it = call.key(Operation::Sign, "SigningAlgorithm").await?;
    let batch = Batch::sign(it.settings.scheme, &it.target.name, inputs(call, &it, message)?);
    let results = call.run(&it, batch).await?;
    let reply = Reply::of_key(&it.target.arn).word("SigningAlgorithm", it.algorithm);
    Ok(reply.bytes("Signature", results.item(0)?))
}

/// A key that was rotated through another front verifies under each version that is in use.
pub(super) async fn verify(call: Call<'_>) -> Result<Reply, Failure> {
    let message = call.bytes("Message", LONGEST_INPUT)?;
    let signature = call.bytes("Signature", LONGEST_OUTPUT)?;
    let it = call.key(Operation::Verify, "SigningAlgorithm").await?;
    let batch =
        Batch::verify(it.settings.scheme, &it.target.name, inputs(call, &it, message)?, signature);
    call.run(&it, batch).await?.item(0)?;
    let reply = Reply::of_key(&it.target.arn).word("SigningAlgorithm", it.algorithm);
    Ok(reply.value("SignatureValid", true))
}

pub(super) async fn generate_mac(call: Call<'_>) -> Result<Reply, Failure> {
    let message = call.bytes("Message", LONGEST_INPUT)?;
    let it = call.key(Operation::Mac, "MacAlgorithm").await?;
    let batch = Batch::mac(
        it.settings.scheme,
        &it.target.name,
        Inputs::messages(it.settings.hash, message),
    );
    let results = call.run(&it, batch).await?;
    Ok(Reply::of_key(&it.target.arn)
        .word("MacAlgorithm", it.algorithm)
        .bytes("Mac", results.item(0)?))
}

pub(super) async fn verify_mac(call: Call<'_>) -> Result<Reply, Failure> {
    let (message, mac) =
        (call.bytes("Message", LONGEST_INPUT)?, call.bytes("Mac", LONGEST_OUTPUT)?);
    let it = call.key(Operation::VerifyMac, "MacAlgorithm").await?;
    let inputs = Inputs::messages(it.settings.hash, message);
    let batch = Batch::verify_mac(it.settings.scheme, &it.target.name, inputs, mac);
    match call.run(&it, batch).await?.item(0) {
        Ok(_) => Ok(Reply::of_key(&it.target.arn)
            .word("MacAlgorithm", it.algorithm)
            .value("MacValid", true)),
        Err(Status::InvalidSignature | Status::MalformedSignature) => {
            let failure = Failure::invalid("KMSInvalidMacException", "the MAC is invalid");
            Err(Failure { is_recorded: true, ..failure })
        }
        Err(status) => Err(status.into()),
    }
}

/// What the message is, by `MessageType`.
fn inputs(call: Call<'_>, it: &Use, message: Column) -> Result<Inputs, Failure> {
    let (scheme, hash, len) = (it.settings.scheme, it.settings.hash, message.as_bytes().len());
    let is_prehashed_eddsa = scheme == Scheme::Ed25519ph;
    let kind = call.body.string("MessageType")?;
    let (is_digest, due) = match kind.as_deref().unwrap_or("RAW") {
        "RAW" => (false, None),
        // AWS hashes this digest again, and its signatures must verify here.
        "DIGEST" if is_prehashed_eddsa => (false, hash.digest_len()),
        "DIGEST" if hash != Hash::None => (true, hash.digest_len()),
        "PRE_HASH" if is_prehashed_eddsa => (true, hash.digest_len()),
        "EXTERNAL_MU" if scheme.has_own_digest() => (true, Some(64)),
        _ => return Err(format!("{} does not take this MessageType", it.algorithm).into()),
    };
    match due.filter(|due| *due != len) {
        Some(due) => {
            Err(format!("with this MessageType, {} takes {due} bytes", it.algorithm).into())
        }
        None if is_digest => Ok(Inputs::digests(hash, message)),
        None => Ok(Inputs::messages(hash, message)),
    }
}
