//! Small batches that are alike, joined into one.

use crate::{Batch, Column, Error, Inputs, Key, KeySet, Operation, Request};

/// A batch beyond either size gains less from being merged than its copy costs.
const MOST_ITEMS: usize = 64;
const MOST_BYTES: usize = 4096;

/// Signature batches that differ only in their items and keys, merged into one. Merging does not
/// change any item's result.
pub struct Merged {
    /// What all have in common. Its columns are empty.
    request: Request,
    inputs: Growing,
    signatures: Growing,
    keys: GrowingKeys,
    batches: usize,
}

/// A [`Column`] that is being built.
struct Growing {
    bytes: Vec<u8>,
    offsets: Vec<usize>,
}

enum GrowingKeys {
    Indexed(Vec<Key>, Vec<u32>),
    PerItem(Growing),
    None,
}

impl Merged {
    /// Whether a batch can be merged at all. Nothing secret is copied, and no secret value results.
    pub fn suits(batch: &Batch) -> bool {
        let Request { operation, scheme, inputs, signatures, contexts, options, .. } =
            &batch.request;
        let own_keys = match &batch.keys {
            KeySet::PerItem(keys) if *operation == Operation::Verify => Some(keys),
            KeySet::One(_) | KeySet::None => None,
            _ => return false,
        };
        let columns = [inputs.as_ref().map(Inputs::column), signatures.as_ref(), own_keys];
        let bytes: usize = columns.iter().flatten().map(|column| column.as_bytes().len()).sum();
        let is_small = (1..=MOST_ITEMS).contains(&batch.len()) && bytes <= MOST_BYTES;
        let is_plain = contexts.is_none() && options.deadline.is_none();
        is_small && is_plain && operation.has_signatures() && !scheme.key_type().row().is_slow
    }

    /// Starts an empty merge for batches like this one, which must pass [`suits`](Self::suits).
    pub fn like(batch: &Batch) -> Self {
        let Request { operation, scheme, inputs, signatures, options, .. } = &batch.request;
        let request = Request {
            inputs: inputs.as_ref().map(|inputs| inputs.with(Column::default())),
            signatures: signatures.as_ref().map(|_| Column::default()),
            options: options.clone(),
            ..Request::new(*operation, *scheme)
        };
        let keys = match batch.keys {
            KeySet::PerItem(_) => GrowingKeys::PerItem(Growing::new()),
            KeySet::None => GrowingKeys::None,
            _ => GrowingKeys::Indexed(Vec::new(), Vec::new()),
        };
        Self { request, inputs: Growing::new(), signatures: Growing::new(), keys, batches: 0 }
    }

    /// Adds a batch that passes [`suits`](Self::suits), if its settings match the others', and
    /// returns whether it did. An invalid batch is an error, and is not added.
    pub fn add(&mut self, batch: &Batch) -> Result<bool, Error> {
        if !self.is_like(&batch.request) {
            return Ok(false);
        }
        batch.check()?;
        match (&mut self.keys, &batch.keys) {
            (GrowingKeys::Indexed(keys, indices), KeySet::One(key)) => {
                if !keys.last().is_some_and(|last| last.is_same(key)) {
                    keys.push(key.clone());
                }
                indices.resize(indices.len() + batch.len(), keys.len() as u32 - 1);
            }
            (GrowingKeys::PerItem(all), KeySet::PerItem(keys)) => all.extend(keys),
            (GrowingKeys::None, KeySet::None) => {}
            _ => return Ok(false),
        }
        let Request { inputs, signatures, .. } = &batch.request;
        inputs.iter().for_each(|inputs| self.inputs.extend(inputs.column()));
        signatures.iter().for_each(|signatures| self.signatures.extend(signatures));
        self.batches += 1;
        Ok(true)
    }

    fn is_like(&self, other: &Request) -> bool {
        let form = |request: &Request| {
            let inputs = request.inputs.as_ref().map(|inputs| (inputs.hash(), inputs.is_hashed()));
            (request.operation, request.scheme, inputs)
        };
        self.request.options == other.options && form(&self.request) == form(other)
    }

    /// How many items it has.
    pub fn items(&self) -> usize {
        self.inputs.offsets.len() - 1
    }

    /// How many batches it has.
    pub fn batches(&self) -> usize {
        self.batches
    }

    /// All items, in the order in which they were added.
    pub fn into_batch(self) -> Batch {
        let Self { mut request, inputs, signatures, keys, .. } = self;
        request.inputs = request.inputs.map(|form| form.with(inputs.into()));
        request.signatures = request.signatures.map(|_| signatures.into());
        let keys = match keys {
            GrowingKeys::Indexed(keys, indices) => KeySet::Indexed(keys.into(), indices.into()),
            GrowingKeys::PerItem(keys) => KeySet::PerItem(keys.into()),
            GrowingKeys::None => KeySet::None,
        };
        Batch { request, keys }
    }
}

impl Growing {
    fn new() -> Self {
        Self { bytes: Vec::new(), offsets: vec![0] }
    }

    fn extend(&mut self, column: &Column) {
        for item in column.iter() {
            self.bytes.extend_from_slice(item);
            self.offsets.push(self.bytes.len());
        }
    }
}

impl From<Growing> for Column {
    fn from(Growing { bytes, offsets }: Growing) -> Self {
        Self::from_offsets(offsets, bytes.into())
    }
}
