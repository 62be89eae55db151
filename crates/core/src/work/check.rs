//! Whether the parts of a batch fit together.

use crate::{
    Batch, Column, Error, Inputs, Key, KeyDefaults, KeySet, Limits, Named, Operation, Request,
    Setting, SignatureFormat,
};

/// Each item works through it, so a longer one would make a small request into hours of work.
const LONGEST_COMMON_DATA: usize = 64 << 10;

impl Batch {
    /// Whether its parts fit together.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), Error> {
        let Request { operation, scheme, .. } = self.request;
        scheme.check_operation(operation)?;
        check_columns(&self.request, self.len())?;
        check_associated_data(&self.request, self.len())?;
        check_options(&self.request, self.keys.shared())?;
        check_keys(self)?;
        Ok(Limits::check_request(&self.request, self.keys.shared())?)
    }

    /// The same batch with a raw public key for each item, as a server takes a caller's keys. Raw keys
    /// lose their restrictions, so those are applied here.
    #[doc(hidden)]
    pub fn with_raw_public_keys<K>(mut self) -> Result<Batch<K>, Error> {
        Limits::fill(&mut self.request, self.keys.shared());
        self.check()?;
        self.request.options.key_defaults = KeyDefaults::default();
        let raw = |index: usize| self.keys.shared()[index].public_key().as_bytes();
        let keys = match &self.keys {
            KeySet::One(_) => KeySet::PerItem((0..self.len()).map(|_| raw(0)).collect()),
            KeySet::Indexed(_, indices) => {
                KeySet::PerItem(indices.iter().map(|index| raw(*index as usize)).collect())
            }
            _ => return Err(Error::InvalidBatch("the batch has no shared public keys".into())),
        };
        Ok(Batch::from_parts(self.request, keys))
    }
}

fn invalid(message: impl Into<String>) -> Result<(), Error> {
    Err(Error::InvalidBatch(message.into()))
}

fn check_columns(request: &Request, items: usize) -> Result<(), Error> {
    let Request { operation, scheme, inputs, signatures, peers, texts, contexts, .. } = request;
    let checks_signatures =
        matches!(operation, Operation::Verify | Operation::Recover | Operation::VerifyMac);
    for (name, column, wanted) in [
        (
            "inputs",
            inputs.as_ref().map(Inputs::column),
            operation.has_signatures() || operation.has_macs(),
        ),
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
    if operation.has_macs() && inputs.as_ref().is_some_and(Inputs::is_hashed) {
        return invalid(format!("{operation} takes messages, not digests"));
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

fn check_associated_data(request: &Request, items: usize) -> Result<(), Error> {
    let Request { operation, scheme, associated_data: Some(data), .. } = request else {
        return Ok(());
    };
    match data.len() {
        _ if !(scheme.is_symmetric() && operation.has_ciphertexts()) => {
            invalid(format!("{scheme} {operation} takes no associated data"))
        }
        len if len == items => Ok(()),
        1 if data.as_bytes().len() <= LONGEST_COMMON_DATA => Ok(()),
        1 => invalid("associated data that several items share has up to 64 KiB"),
        len => invalid(format!("associated data of {len} items for {items}")),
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
    let (secrets, indices) = match keys {
        KeySet::Indexed(_, indices) => (&[][..], Some(indices)),
        KeySet::Secret(secrets, indices) => (&secrets[..], indices.as_ref()),
        KeySet::PerItem(_) if scheme.is_symmetric() => {
            return invalid(format!("{scheme} takes no raw key for each item"));
        }
        _ => (&[][..], None),
    };
    let count = keys.shared().len() + secrets.len();
    if let Some(highest) = indices.and_then(|indices| indices.iter().copied().max())
        && highest as usize >= count
    {
        return invalid(format!("key index {highest} with only {count} keys"));
    }
    if let Some(key) = secrets.iter().find(|key| !scheme.takes(key.key_type())) {
        return invalid(format!("{scheme} cannot use a {} key", key.key_type()));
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
