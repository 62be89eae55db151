//! A checked batch, and the one form in which both tiers see its items.

use std::ops::Range;

use bytes::Bytes;

use crate::{
    Batch, Column, Curve, Error, Hash, Inputs, Key, KeySet, Operation, Options, Request, Results,
    Scheme, SignatureFormat, Status, Tier,
};

/// A batch whose parts fit together. Only its items can still fail.
#[derive(Debug)]
pub struct Work {
    request: Request,
    keys: KeySet<Key>,
    len: usize,
}

/// What batches must have in common to share a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    /// The scheme.
    pub scheme: Scheme,
    /// The operation.
    pub operation: Operation,
    /// The hash of RFC 6979, where nonces are not random.
    pub nonce_hash: Option<Hash>,
    /// Whether s must be low.
    pub low_s: bool,
    /// Whether every key has a table on the GPU.
    pub known_keys: bool,
}

/// Consecutive items of a batch, with the room for their results.
pub struct Part<'a> {
    /// The batch.
    pub work: &'a Work,
    /// The index of the first item.
    pub start: usize,
    /// The code of each item's status.
    pub statuses: &'a mut [u8],
    /// Each item's value, [`Work::value_len`] bytes long. A tier writes all of it.
    pub values: &'a mut [u8],
}

impl Work {
    /// Checks `batch`.
    pub fn new(batch: Batch) -> Result<Self, Error> {
        let work = Self { len: batch.len(), request: batch.request, keys: batch.keys };
        work.check_operation()?;
        work.check_keys()?;
        Ok(work)
    }

    fn check_operation(&self) -> Result<(), Error> {
        let Request { operation, scheme, inputs, signatures, peers, options } = &self.request;
        if !scheme.offers(*operation) {
            return Err(Error::Unsupported(format!("{scheme} has no operation {operation}")));
        }
        let signing = *operation == Operation::Sign;
        let verifying = *operation == Operation::Verify;
        let inputs = inputs.as_ref();
        self.check_column("inputs", inputs.map(Inputs::column), signing || verifying)?;
        self.check_column("signatures", signatures.as_ref(), verifying)?;
        self.check_column("peers", peers.as_ref(), *operation == Operation::Agree)?;
        if options.low_s && !signing && !verifying {
            return Err(Error::InvalidBatch("only signatures have a low s".into()));
        }
        if let Some(messages) = inputs.filter(|inputs| !inputs.is_hashed()) {
            messages.hash().hasher()?;
        }
        if signing && inputs.is_some_and(|inputs| inputs.hash() == Hash::Sha1) {
            return Err(Error::Unsupported("sha1 is broken, and offered only to verify".into()));
        }
        if options.deterministic && !signing {
            return Err(Error::InvalidBatch("only signing can be deterministic".into()));
        }
        Ok(())
    }

    fn check_column(&self, name: &str, column: Option<&Column>, wanted: bool) -> Result<(), Error> {
        let operation = self.request.operation;
        Err(Error::InvalidBatch(match column.map(Column::len) {
            None if wanted => format!("{operation} needs {name}"),
            Some(_) if !wanted => format!("{operation} takes no {name}"),
            Some(len) if len != self.len => format!("{len} {name} for {} items", self.len),
            _ => return Ok(()),
        }))
    }

    fn check_keys(&self) -> Result<(), Error> {
        let Request { operation, scheme, .. } = self.request;
        let invalid = |message| Err(Error::InvalidBatch(message));
        if let Some(keys) = self.keys.items().filter(|keys| *keys != self.len) {
            return invalid(format!("{keys} keys for {} items", self.len));
        }
        if let KeySet::Indexed(keys, indices) = &self.keys
            && let Some(highest) = indices.iter().copied().max()
            && highest as usize >= keys.len()
        {
            return invalid(format!("key index {highest} with only {} keys", keys.len()));
        }
        for key in self.keys.shared() {
            if key.key_type() != scheme.key_type() {
                return invalid(format!("{scheme} cannot use a {} key", key.key_type()));
            }
            if self.has_private_keys() && key.private_key().is_none() {
                return invalid(format!("{operation} needs a private key, and this one is public"));
            }
        }
        Ok(())
    }

    /// The number of items.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The scheme.
    pub fn scheme(&self) -> Scheme {
        self.request.scheme
    }

    /// The operation.
    pub fn operation(&self) -> Operation {
        self.request.operation
    }

    /// The scheme's curve.
    pub fn curve(&self) -> &'static Curve {
        Curve::of(self.scheme().key_type())
    }

    /// The settings.
    pub fn options(&self) -> &Options {
        &self.request.options
    }

    /// The keys.
    pub fn keys(&self) -> &KeySet<Key> {
        &self.keys
    }

    /// Whether the operation uses its keys' private halves.
    pub fn has_private_keys(&self) -> bool {
        self.operation() != Operation::Verify
    }

    /// Its kind, before anything is known of tables.
    pub fn kind(&self) -> Kind {
        let hash = self.request.inputs.as_ref().map(Inputs::hash);
        let hash = hash.filter(|hash| *hash != Hash::None).unwrap_or(self.scheme().default_hash());
        let plain = Kind::new(self.scheme(), self.operation());
        Kind {
            nonce_hash: self.options().deterministic.then_some(hash),
            low_s: plain.low_s || self.options().low_s,
            ..plain
        }
    }

    /// The bytes of messages that remain to be hashed.
    pub fn message_bytes(&self) -> usize {
        let messages = self.request.inputs.as_ref().filter(|inputs| !inputs.is_hashed());
        messages.map_or(0, |messages| messages.column().as_bytes().len())
    }

    /// The length of each value as a tier writes it. Signatures are in the fixed format.
    pub fn value_len(&self) -> usize {
        self.kind().value_len()
    }

    /// The key of an item, unless it brings its own.
    pub fn shared_key(&self, index: usize) -> Option<&Key> {
        match &self.keys {
            KeySet::One(key) => Some(key),
            KeySet::Indexed(keys, indices) => Some(&keys[indices[index] as usize]),
            KeySet::PerItem(_) => None,
        }
    }

    /// The raw key that an item uses: private or public, as the operation needs. One that the item
    /// brings may be anything.
    pub fn raw_key(&self, index: usize) -> &[u8] {
        match (&self.keys, self.shared_key(index)) {
            (KeySet::PerItem(column), _) => column.item(index),
            (_, key) => key.map_or(&[], |key| self.raw(key)),
        }
    }

    /// The raw keys that these items bring, if they do.
    pub fn own_keys(&self, items: Range<usize>) -> Option<Column> {
        match &self.keys {
            KeySet::PerItem(column) => Some(column.slice(items)),
            _ => None,
        }
    }

    /// The half of a shared key that the operation needs.
    pub fn raw<'a>(&self, key: &'a Key) -> &'a [u8] {
        match key {
            Key::Private(key) if self.has_private_keys() => key.danger_secret_bytes(),
            _ => key.public_key().as_bytes(),
        }
    }

    /// Writes the leftmost bits of an item's digest, as an integer of the curve's width.
    pub fn digest(&self, index: usize, integer: &mut [u8]) -> Result<(), Status> {
        let inputs = self.request.inputs.as_ref().ok_or(Status::InvalidDigest)?;
        let input = inputs.column().item(index);
        if !inputs.is_hashed() {
            let mut hasher = inputs.hash().hasher().map_err(|_| Status::InvalidDigest)?;
            hasher.update(input);
            hasher.finish_with(|digest| fit(digest, integer));
        } else if inputs.hash().digest_len().map_or(!input.is_empty(), |len| len == input.len()) {
            fit(input, integer);
        } else {
            return Err(Status::InvalidDigest);
        }
        Ok(())
    }

    /// What [`digest`](Self::digest) would write for these items, if they already stand so.
    pub fn ready_digests(&self, items: Range<usize>) -> Option<&[u8]> {
        let (inputs, width) = (self.request.inputs.as_ref()?, self.curve().width);
        let fitting = inputs.hash().digest_len().is_none_or(|len| len == width);
        (inputs.is_hashed() && fitting && inputs.column().width() == Some(width))
            .then(|| inputs.column().span(items))
    }

    /// The point that an item agrees with: well encoded, but perhaps off the curve.
    pub fn peer(&self, index: usize) -> Result<&[u8], Status> {
        let peer = self.request.peers.as_ref().map(|peers| peers.item(index));
        peer.filter(|peer| self.curve().is_point_encoding(peer)).ok_or(Status::InvalidPublicKey)
    }

    /// Writes an item's signature in the fixed format.
    pub fn signature(&self, index: usize, fixed: &mut [u8]) -> Result<(), Status> {
        let signatures = self.request.signatures.as_ref().ok_or(Status::MalformedSignature)?;
        self.options().signature_format.decode(signatures.item(index), fixed)
    }

    /// What [`signature`](Self::signature) would write for these items, if they already stand so.
    pub fn ready_signatures(&self, items: Range<usize>) -> Option<&[u8]> {
        let signatures = self.request.signatures.as_ref()?;
        let fixed = self.options().signature_format == SignatureFormat::Fixed;
        (fixed && signatures.width() == Some(2 * self.curve().width))
            .then(|| signatures.span(items))
    }

    /// The work of checking the signatures that some items were given. Items that bring their own
    /// private keys need `public_keys`.
    pub fn verification(
        &self,
        items: Range<usize>,
        signatures: Column,
        public_keys: Option<Column>,
    ) -> Result<Self, Error> {
        let keys = match &self.keys {
            KeySet::One(key) => KeySet::One(key.clone()),
            KeySet::Indexed(keys, indices) => {
                KeySet::Indexed(keys.clone(), indices[items.clone()].into())
            }
            KeySet::PerItem(_) => KeySet::PerItem(public_keys.unwrap_or_default()),
        };
        let request = Request {
            operation: Operation::Verify,
            scheme: self.scheme(),
            inputs: self.request.inputs.as_ref().map(|inputs| inputs.slice(items)),
            signatures: Some(signatures),
            peers: None,
            options: Options::default(),
        };
        Self::new(Batch { request, keys })
    }

    /// The results that the tiers' statuses and values make, in the format that was asked for.
    pub fn results(&self, statuses: Bytes, values: Bytes, tier: Tier) -> Results {
        let mut values = Column::uniform(self.len, self.value_len(), values);
        if self.operation() == Operation::Sign {
            values = self.options().signature_format.encode(values, &statuses);
        }
        Results::new(statuses, values, tier)
    }
}

/// Every order fills its bytes, so the leftmost bits are whole bytes.
fn fit(digest: &[u8], integer: &mut [u8]) {
    let len = digest.len().min(integer.len());
    let (padding, rest) = integer.split_at_mut(integer.len() - len);
    padding.fill(0);
    rest.copy_from_slice(&digest[..len]);
}

impl Kind {
    /// The plain form of an operation.
    pub fn new(scheme: Scheme, operation: Operation) -> Self {
        let low_s = operation == Operation::Sign && scheme.always_signs_low();
        Self { scheme, operation, nonce_hash: None, low_s, known_keys: false }
    }

    /// The length of each value as a tier writes it.
    pub fn value_len(&self) -> usize {
        let curve = Curve::of(self.scheme.key_type());
        match self.operation {
            Operation::Sign => 2 * curve.width,
            Operation::Verify => 0,
            Operation::PublicKey => curve.point_len(),
            Operation::Agree => curve.width,
        }
    }

    /// Whether its values must be wiped.
    pub fn has_secret_values(&self) -> bool {
        self.operation == Operation::Agree
    }
}

impl Part<'_> {
    /// The items' indices in their batch.
    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.statuses.len()
    }

    /// The value of the part's item number `offset`.
    pub fn value(&mut self, offset: usize) -> &mut [u8] {
        let len = self.values.len() / self.statuses.len();
        &mut self.values[offset * len..][..len]
    }

    /// Has `compute` write each item's value, given its index in the batch. A failure's is zeros.
    pub fn fill(&mut self, mut compute: impl FnMut(usize, &mut [u8]) -> Result<(), Status>) {
        for (offset, index) in self.range().enumerate() {
            let value = self.value(offset);
            let status = compute(index, value).inspect_err(|_| value.fill(0)).err();
            self.statuses[offset] = status.unwrap_or(Status::Ok).code();
        }
    }
}
