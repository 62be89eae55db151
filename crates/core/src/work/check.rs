//! Whether the parts of a batch fit together.

use crate::{
    Batch, Column, Error, Inputs, Key, KeySet, Limits, Named, Operation, Request, Setting,
    SignatureFormat,
};

impl Batch {
    /// Whether its parts fit together.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), Error> {
        let Request { operation, scheme, .. } = self.request;
        scheme.check_operation(operation)?;
        check_columns(&self.request, self.len())?;
        check_options(&self.request, self.keys.shared())?;
        check_keys(self)?;
        Ok(Limits::check_request(&self.request, self.keys.shared())?)
    }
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
        (
            "texts",
            texts.as_ref(),
            operation.has_ciphertexts() || *operation == Operation::Decapsulate,
        ),
    ] {
        match column.map(Column::len) {
            None if wanted => return invalid(format!("{operation} needs {name}")),
            Some(_) if !wanted => return invalid(format!("{operation} takes no {name}")),
            Some(len) if len != items => return invalid(format!("{len} {name} for {items} items")),
            _ => {}
        }
    }
    inputs.iter().try_for_each(|inputs| scheme.check_hash(inputs.hash(), inputs.is_hashed()))?;
    let Some(contexts) = contexts else {
        let needed = scheme.has_context(*operation);
        return if needed { scheme.check_context(scheme.default_context().len()) } else { Ok(()) };
    };
    let fails_alone = scheme.row().context.is_some_and(|it| it.fails_alone);
    if !contexts.is_empty() && !fails_alone {
        let (shortest, longest) = contexts.extremes();
        scheme.check_context(shortest).and(scheme.check_context(longest))?;
    }
    match (inputs, contexts.len()) {
        (None, _) if !scheme.has_context(*operation) => {
            invalid(format!("{operation} takes no context or SM2 id"))
        }
        (Some(inputs), _) if inputs.is_hashed() && scheme.digest_covers_key() => {
            invalid("a context or SM2 id goes with messages; a digest covers it already")
        }
        (_, len) if len != 1 && len != items => {
            invalid(format!("{len} contexts or SM2 ids for {items} items"))
        }
        _ => Ok(()),
    }
}

fn check_options(request: &Request, keys: &[Key]) -> Result<(), Error> {
    let &Request { operation, scheme, ref options, .. } = request;
    let has_oaep_hash =
        operation.has_ciphertexts() && scheme.has_setting(Setting::Mgf1Hash, operation);
    if options.oaep_hash.is_some() && !has_oaep_hash {
        return invalid(format!("{scheme} {operation} takes no OAEP hash"));
    }
    Limits::beyond(Named::all_of(request), keys.iter().map(Key::public_key))
        .check(scheme, operation)?;
    match (options.signature_format, operation) {
        (SignatureFormat::Fixed | SignatureFormat::Der, Operation::Recover) => {
            invalid("recover takes signatures in the recoverable format")
        }
        _ => Ok(()),
    }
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
