//! Whether the parts of a batch fit together.

use crate::{
    Algorithm, Batch, CiphertextFormat, Column, Error, Hash, Inputs, KeySet, Operation, Request,
    Scheme, SignatureFormat,
};

pub(crate) fn check(batch: &Batch) -> Result<(), Error> {
    let Request { operation, scheme, .. } = batch.request;
    scheme.check_operation(operation)?;
    check_columns(&batch.request, batch.len())?;
    check_options(&batch.request)?;
    check_padding(&batch.request)?;
    check_keys(batch)
}

fn invalid(message: impl Into<String>) -> Result<(), Error> {
    Err(Error::InvalidBatch(message.into()))
}

fn check_columns(request: &Request, items: usize) -> Result<(), Error> {
    let Request { operation, scheme, inputs, signatures, peers, texts, contexts, .. } = request;
    let checks_signatures = matches!(operation, Operation::Verify | Operation::Recover);
    for (name, column, wanted) in [
        ("inputs", inputs.as_ref().map(Inputs::column), operation.has_signatures()),
        ("signatures", signatures.as_ref(), checks_signatures),
        ("peers", peers.as_ref(), *operation == Operation::Agree),
        ("texts", texts.as_ref(), operation.has_ciphertexts()),
    ] {
        match column.map(Column::len) {
            None if wanted => return invalid(format!("{operation} needs {name}")),
            Some(_) if !wanted => return invalid(format!("{operation} takes no {name}")),
            Some(len) if len != items => return invalid(format!("{len} {name} for {items} items")),
            _ => {}
        }
    }
    if let Some(inputs) = inputs {
        if *operation == Operation::Sign && inputs.hash() == Hash::Sha1 {
            return Err(Error::Unsupported("sha1 is broken, and offered only to verify".into()));
        }
        scheme.check_hash(inputs.hash(), inputs.is_hashed())?;
    }
    let Some(contexts) = contexts else {
        let needed = scheme.has_contexts() && inputs.is_some();
        return if needed { scheme.check_context(scheme.default_context().len()) } else { Ok(()) };
    };
    if !contexts.is_empty() {
        let (shortest, longest) = contexts.extremes();
        scheme.check_context(shortest).and(scheme.check_context(longest))?;
    }
    match (inputs, contexts.len()) {
        (None, _) if !(scheme.is_rsa() && texts.is_some()) => {
            invalid(format!("{operation} takes no context or SM2 id"))
        }
        (Some(inputs), _) if inputs.is_hashed() && !scheme.signs_whole_messages() => {
            invalid("an SM2 id goes with messages; a digest covers it already")
        }
        (_, len) if len != 1 && len != items => {
            invalid(format!("{len} contexts or SM2 ids for {items} items"))
        }
        _ => Ok(()),
    }
}

fn check_options(&Request { operation, scheme, ref options, .. }: &Request) -> Result<(), Error> {
    if options.low_s && !(operation.has_signatures() && scheme.algorithm() == Algorithm::Ecdsa) {
        return invalid("only ECDSA signatures have a low s");
    }
    if options.deterministic && operation != Operation::Sign {
        return invalid("only signing can be deterministic");
    }
    if options.deterministic && !scheme.can_be_deterministic() {
        return Err(Error::Unsupported(format!("{scheme} has no deterministic signing")));
    }
    if options.ciphertext_format != CiphertextFormat::default() && !operation.has_ciphertexts() {
        return invalid(format!("{operation} has no ciphertexts"));
    }
    if options.ciphertext_format != CiphertextFormat::default() && scheme.is_rsa() {
        return invalid(format!("{scheme} has one format of ciphertexts"));
    }
    match (options.signature_format, operation) {
        (SignatureFormat::Recoverable, _) if !scheme.offers(Operation::Recover) => {
            Err(Error::Unsupported(format!("{scheme} has no recovery ids")))
        }
        (SignatureFormat::Recoverable, _) if operation.has_signatures() => Ok(()),
        (SignatureFormat::Recoverable, _) => invalid(format!("{operation} takes no recovery ids")),
        (_, Operation::Recover) => invalid("recover takes signatures in the recoverable format"),
        (SignatureFormat::Der, _) if !scheme.has_der() => {
            Err(Error::Unsupported(format!("{scheme} has no DER signatures")))
        }
        _ => Ok(()),
    }
}

fn check_padding(&Request { operation, scheme, ref options, .. }: &Request) -> Result<(), Error> {
    let pss = scheme == Scheme::RsaPss && operation.has_signatures();
    let oaep = scheme == Scheme::RsaOaep && operation.has_ciphertexts();
    for (name, is_given, is_taken) in [
        ("salt length", options.salt_length.is_some(), pss),
        ("OAEP hash", options.oaep_hash.is_some(), oaep),
        ("MGF1 hash", options.mgf1_hash.is_some(), pss || oaep),
    ] {
        if is_given && !is_taken {
            return invalid(format!("{scheme} {operation} takes no {name}"));
        }
    }
    if operation == Operation::Sign && options.mgf1_hash == Some(Hash::Sha1) {
        return Err(Error::Unsupported("sha1 is broken, and offered only to verify".into()));
    }
    let mut hashes = options.oaep_hash.iter().chain(&options.mgf1_hash);
    hashes.try_for_each(|hash| scheme.check_hash(*hash, true))
}

fn check_keys(batch: &Batch) -> Result<(), Error> {
    let (Request { operation, scheme, .. }, keys) = (&batch.request, &batch.keys);
    match (matches!(keys, KeySet::None), *operation == Operation::Recover) {
        (true, false) => return invalid(format!("{operation} needs keys")),
        (false, true) => return invalid(format!("{operation} takes no keys")),
        _ => {}
    }
    if let Some(keys) = keys.items().filter(|keys| *keys != batch.len()) {
        return invalid(format!("{keys} keys for {} items", batch.len()));
    }
    if let KeySet::Indexed(keys, indices) = keys
        && let Some(highest) = indices.iter().copied().max()
        && highest as usize >= keys.len()
    {
        return invalid(format!("key index {highest} with only {} keys", keys.len()));
    }
    for key in keys.shared() {
        if !scheme.takes(key.key_type()) {
            return invalid(format!("{scheme} cannot use a {} key", key.key_type()));
        }
        if operation.uses_private_keys() && key.private_key().is_none() {
            return invalid(format!("{operation} needs a private key, and this one is public"));
        }
    }
    Ok(())
}
