//! A request: one operation of one scheme over many items.

use std::sync::Arc;
use std::time::Instant;

use crate::{
    AnyKey, CiphertextFormat, Column, Ed25519Rule, Error, Hash, Key, Operation, PrivateKey,
    PublicKey, SaltLength, Scheme, SecretKey, SignatureFormat,
};

/// One operation of one scheme over many items, cheap to clone.
///
/// `K` is what stands for a key: the key itself for an engine, its name for a server. A batch is
/// checked when it is run.
#[derive(Clone, Debug)]
#[must_use]
pub struct Batch<K = Key> {
    pub(crate) request: Request,
    pub(crate) keys: KeySet<K>,
}

/// What is signed or verified.
#[derive(Clone, Debug)]
pub struct Inputs {
    hash: Hash,
    hashed: bool,
    column: Column,
}

/// The keys of a batch. One key converts with `into`, by reference.
#[derive(Clone, Debug)]
pub struct Keys<K = Key>(KeySet<K>);

/// The ways in which items find their keys.
#[derive(Clone, Debug)]
pub enum KeySet<K> {
    /// All use the same.
    One(K),
    /// Each has an index into a list.
    Indexed(Arc<[K]>, Arc<[u32]>),
    /// Each brings its own, raw and not yet validated.
    PerItem(Column),
    /// Symmetric keys, and unless there is just one, each item's index into them.
    Secret(Arc<[SecretKey]>, Option<Arc<[u32]>>),
    /// The operation has none.
    None,
}

/// All of a batch but its keys.
#[derive(Clone, Debug)]
pub struct Request {
    /// What to do.
    pub operation: Operation,
    /// With which algorithm.
    pub scheme: Scheme,
    /// The digests or messages.
    pub inputs: Option<Inputs>,
    /// The signatures or MACs to check.
    pub signatures: Option<Column>,
    /// The public keys to agree with.
    pub peers: Option<Column>,
    /// The plaintexts to encrypt, or the ciphertexts to decrypt.
    pub texts: Option<Column>,
    /// SM2's user id, OAEP's label, or the context of a signature or a derived key: one for all
    /// items, or one for each.
    pub contexts: Option<Column>,
    /// What a symmetric cipher authenticates beside the text: one for all items, or one for each.
    pub associated_data: Option<Column>,
    /// How to do it.
    pub options: Options,
}

/// The settings of a batch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// How signatures are read or written.
    pub signature_format: SignatureFormat,
    /// How ciphertexts are read or written.
    pub ciphertext_format: CiphertextFormat,
    /// Whether nonces follow from key and input alone.
    pub deterministic: bool,
    /// Whether only the lower of s and n - s is given, or accepted.
    pub low_s: bool,
    /// Which Ed25519 signatures are valid.
    pub ed25519_rule: Ed25519Rule,
    /// The length of PSS's salt, if it is not the default.
    pub salt_length: Option<SaltLength>,
    /// OAEP's hash, if it is not the default.
    pub oaep_hash: Option<Hash>,
    /// The hash of RSA's masks, if it is not that of the digest or of OAEP.
    pub mgf1_hash: Option<Hash>,
    /// What a server may replace by a stored key's defaults.
    pub key_defaults: KeyDefaults,
    /// When results stop being of use.
    pub deadline: Option<Instant>,
    /// Whose share of the engine it uses.
    pub tenant: u64,
}

/// Which settings the caller left unset. A server fills them from the stored key's defaults.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KeyDefaults {
    /// The hash of the inputs.
    pub hash: bool,
    /// The format of signatures.
    pub signature_format: bool,
}

impl<K> Batch<K> {
    /// Signs each input. Each value of the results is a signature.
    pub fn sign(scheme: Scheme, keys: impl Into<Keys<K>>, inputs: Inputs) -> Self {
        Self::new(Operation::Sign, scheme, keys.into(), Some(inputs), None)
    }

    /// Checks each signature. An item's status is [`Ok`](crate::Status::Ok) only if it is valid.
    pub fn verify(
        scheme: Scheme,
        keys: impl Into<Keys<K>>,
        inputs: Inputs,
        signatures: impl Into<Column>,
    ) -> Self {
        Self::new(Operation::Verify, scheme, keys.into(), Some(inputs), Some(signatures.into()))
    }

    /// Agrees with each peer's public key: a SEC 1 point, compressed or not, or 32 bytes for
    /// X25519. Each value of the results is a shared secret. An engine's results are wiped when
    /// their last clone is dropped; a client's are not.
    pub fn agree(scheme: Scheme, keys: impl Into<Keys<K>>, peers: impl Into<Column>) -> Self {
        let mut batch = Self::new(Operation::Agree, scheme, keys.into(), None, None);
        batch.request.peers = Some(peers.into());
        batch
    }

    /// Finds the key that made each signature, which is [`SignatureFormat::Recoverable`] unless
    /// [`SignatureFormat::Eip2098`] is named. Each value of the results is an uncompressed point.
    /// Nearly every signature gives some key, so compare it with the one that is expected.
    pub fn recover(scheme: Scheme, inputs: Inputs, signatures: impl Into<Column>) -> Self {
        let signatures = Some(signatures.into());
        Self::new(Operation::Recover, scheme, Keys(KeySet::None), Some(inputs), signatures)
            .signature_format(SignatureFormat::Recoverable)
    }

    /// Encrypts each plaintext: for SM2 of 1 byte to 16 MiB, and for OAEP of up to the modulus's
    /// length less twice the hash's and 2, and under a symmetric key of any length. Each value of the results is a ciphertext.
    pub fn encrypt(
        scheme: Scheme,
        keys: impl Into<Keys<K>>,
        plaintexts: impl Into<Column>,
    ) -> Self {
        let mut batch = Self::new(Operation::Encrypt, scheme, keys.into(), None, None);
        batch.request.texts = Some(plaintexts.into());
        batch
    }

    /// Decrypts each ciphertext. Each value of the results is a plaintext, wiped as the secrets of
    /// [`agree`](Self::agree) are. A damaged ciphertext yields no partial plaintext.
    pub fn decrypt(
        scheme: Scheme,
        keys: impl Into<Keys<K>>,
        ciphertexts: impl Into<Column>,
    ) -> Self {
        let mut batch = Self::new(Operation::Decrypt, scheme, keys.into(), None, None);
        batch.request.texts = Some(ciphertexts.into());
        batch
    }

    /// Makes a new secret for each item's public key; [`Keys::repeated`] asks for many under one.
    /// Each value of the results is the ciphertext and then the secret's 32 bytes, which
    /// [`split_encapsulation`](crate::split_encapsulation) parts. They are wiped as those of
    /// [`agree`](Self::agree) are.
    pub fn encapsulate(scheme: Scheme, keys: impl Into<Keys<K>>) -> Self {
        Self::new(Operation::Encapsulate, scheme, keys.into(), None, None)
    }

    /// Gets the secret of each ciphertext. A damaged one of the right length does not fail: it gives
    /// an unrelated secret, as FIPS 203 demands.
    pub fn decapsulate(
        scheme: Scheme,
        keys: impl Into<Keys<K>>,
        ciphertexts: impl Into<Column>,
    ) -> Self {
        let mut batch = Self::new(Operation::Decapsulate, scheme, keys.into(), None, None);
        batch.request.texts = Some(ciphertexts.into());
        batch
    }

    /// Makes each message's authentication code. Each value of the results is as long as a digest
    /// of the messages' hash.
    pub fn mac(scheme: Scheme, keys: impl Into<Keys<K>>, messages: Inputs) -> Self {
        Self::new(Operation::Mac, scheme, keys.into(), Some(messages), None)
    }

    /// Checks each code in constant time, with the statuses of [`verify`](Self::verify). One that
    /// is cut short is not valid.
    pub fn verify_mac(
        scheme: Scheme,
        keys: impl Into<Keys<K>>,
        messages: Inputs,
        macs: impl Into<Column>,
    ) -> Self {
        Self::new(Operation::VerifyMac, scheme, keys.into(), Some(messages), Some(macs.into()))
    }

    /// Derives the public key of each raw private key: as [`PublicKey::as_bytes`] has it, or for
    /// BIP-340 its x.
    pub fn public_keys(scheme: Scheme, private_keys: impl Into<Column>) -> Self {
        Self::new(Operation::PublicKey, scheme, Keys::per_item(private_keys), None, None)
    }

    fn new(
        operation: Operation,
        scheme: Scheme,
        keys: Keys<K>,
        inputs: Option<Inputs>,
        signatures: Option<Column>,
    ) -> Self {
        let request = Request { inputs, signatures, ..Request::new(operation, scheme) };
        Self { request, keys: keys.0 }
    }

    /// Reads or writes signatures in this format, rather than [`SignatureFormat::Fixed`].
    pub fn signature_format(mut self, format: SignatureFormat) -> Self {
        self.request.options.signature_format = format;
        self
    }

    /// Reads or writes ciphertexts in this format, rather than [`CiphertextFormat::C1c3c2`].
    pub fn ciphertext_format(mut self, format: CiphertextFormat) -> Self {
        self.request.options.ciphertext_format = format;
        self
    }

    /// The signer's SM2 user id, for messages, rather than `1234567812345678`. It may be empty, and
    /// has at most 8,191 bytes.
    pub fn sm2_id(self, id: impl AsRef<[u8]>) -> Self {
        self.context(id)
    }

    /// As [`sm2_id`](Self::sm2_id), with an id for each item.
    pub fn sm2_ids(self, ids: impl Into<Column>) -> Self {
        self.contexts(ids)
    }

    /// The context of ML-DSA, Ed25519ph or Ed25519ctx: at most 255 bytes, and for Ed25519ctx at
    /// least one. Or that of a derived key, of 1 byte to 64 KiB.
    pub fn context(self, context: impl AsRef<[u8]>) -> Self {
        self.contexts([context].into_iter().collect::<Column>())
    }

    /// As [`context`](Self::context), with one for each item.
    pub fn contexts(mut self, contexts: impl Into<Column>) -> Self {
        self.request.contexts = Some(contexts.into());
        self
    }

    /// What a symmetric cipher authenticates but does not encrypt. Decrypting needs the same.
    pub fn associated_data(self, data: impl AsRef<[u8]>) -> Self {
        self.associated_data_each([data].into_iter().collect::<Column>())
    }

    /// As [`associated_data`](Self::associated_data), with its own for each item.
    pub fn associated_data_each(mut self, data: impl Into<Column>) -> Self {
        self.request.associated_data = Some(data.into());
        self
    }

    /// The length of PSS's salt. By default signing takes the digest's, and verifying accepts any.
    pub fn salt_length(mut self, length: SaltLength) -> Self {
        self.request.options.salt_length = Some(length);
        self
    }

    /// OAEP's hash, rather than SHA-256.
    pub fn oaep_hash(mut self, hash: Hash) -> Self {
        self.request.options.oaep_hash = Some(hash);
        self
    }

    /// The hash of the masks of PSS or OAEP, rather than that of the digest or of OAEP.
    pub fn mgf1_hash(mut self, hash: Hash) -> Self {
        self.request.options.mgf1_hash = Some(hash);
        self
    }

    /// OAEP's label, of at most 64 KiB, rather than an empty one.
    pub fn oaep_label(self, label: impl AsRef<[u8]>) -> Self {
        self.context(label)
    }

    /// As [`oaep_label`](Self::oaep_label), with one for each item.
    pub fn oaep_labels(self, labels: impl Into<Column>) -> Self {
        self.contexts(labels)
    }

    /// Names the rule by which Ed25519 signatures are verified, rather than
    /// [`Ed25519Rule::Strict`].
    pub fn ed25519_rule(mut self, rule: Ed25519Rule) -> Self {
        self.request.options.ed25519_rule = rule;
        self
    }

    /// Has equal inputs give equal signatures: ECDSA derives its nonces by RFC 6979, and BIP-340
    /// and ML-DSA take zeros for their randomness. Ed25519 and RSA with PKCS#1 v1.5 always do.
    pub fn deterministic(mut self, deterministic: bool) -> Self {
        self.request.options.deterministic = deterministic;
        self
    }

    /// For ECDSA. Signing gives the lower of s and n - s, as it always does on secp256k1. Verifying takes the
    /// higher for invalid, as Bitcoin does; by default it accepts both, as OpenSSL does.
    pub fn low_s(mut self, low_s: bool) -> Self {
        self.request.options.low_s = low_s;
        self
    }

    /// Items that have not started by then are [`Expired`](crate::Status::Expired).
    pub fn deadline(mut self, deadline: Instant) -> Self {
        self.request.options.deadline = Some(deadline);
        self
    }

    /// Batches with the same number share one fair part of an engine. The default is 0. A server
    /// sets this itself.
    pub fn tenant(mut self, tenant: u64) -> Self {
        self.request.options.tenant = tenant;
        self
    }

    /// The number of items.
    pub fn len(&self) -> usize {
        let Request { inputs, peers, texts, .. } = &self.request;
        let column = inputs.as_ref().map(Inputs::column).or(peers.as_ref()).or(texts.as_ref());
        column.map(Column::len).or(self.keys.items()).unwrap_or(1)
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[doc(hidden)]
    pub fn from_parts(request: Request, keys: KeySet<K>) -> Self {
        Self { request, keys }
    }

    #[doc(hidden)]
    pub fn parts(&self) -> (&Request, &KeySet<K>) {
        (&self.request, &self.keys)
    }

    #[doc(hidden)]
    pub fn into_parts(self) -> (Request, KeySet<K>) {
        (self.request, self.keys)
    }
}

impl Request {
    /// With no columns, and the default options.
    pub fn new(operation: Operation, scheme: Scheme) -> Self {
        let (inputs, signatures, peers, texts, contexts, associated_data, options) =
            Default::default();
        Self {
            operation,
            scheme,
            inputs,
            signatures,
            peers,
            texts,
            contexts,
            associated_data,
            options,
        }
    }

    /// The bytes of contexts and associated data that a symmetric scheme works through for these
    /// items. What all items share counts for each.
    pub fn bound_bytes(&self, items: std::ops::Range<usize>) -> usize {
        let columns = [&self.contexts, &self.associated_data].into_iter().flatten();
        let bytes = |column: &Column| match column.len() {
            1 => column.as_bytes().len() * items.len(),
            len if len < items.end => column.as_bytes().len(),
            _ => column.span(items.clone()).len(),
        };
        columns.filter(|_| self.scheme.is_symmetric()).map(bytes).sum()
    }
}

impl Inputs {
    /// Digests that `hash` made. One of another length fails alone. For SM2 and EC-KCDSA they
    /// cover the signer's key, as those of [`Scheme::hasher`] do. ML-DSA's have [`Hash::None`], and
    /// are the 64 bytes of mu.
    pub fn digests(hash: Hash, digests: impl Into<Column>) -> Self {
        Self { hash, hashed: true, column: digests.into() }
    }

    /// Messages, to be hashed with `hash`. With [`Hash::None`], Ed25519, BIP-340 and ML-DSA take
    /// them as they are.
    pub fn messages(hash: Hash, messages: impl Into<Column>) -> Self {
        Self { hash, hashed: false, column: messages.into() }
    }

    /// The hash.
    pub fn hash(&self) -> Hash {
        self.hash
    }

    /// Whether these are digests rather than messages.
    pub fn is_hashed(&self) -> bool {
        self.hashed
    }

    /// The digests or messages.
    pub fn column(&self) -> &Column {
        &self.column
    }

    /// The same inputs under another hash.
    #[doc(hidden)]
    #[must_use]
    pub fn with_hash(self, hash: Hash) -> Self {
        Self { hash, ..self }
    }

    pub(crate) fn slice(&self, range: std::ops::Range<usize>) -> Self {
        self.with(self.column.slice(range))
    }

    /// Other inputs of the same form.
    pub(crate) fn with(&self, column: Column) -> Self {
        Self { column, ..*self }
    }
}

impl<K> Keys<K> {
    /// One key for all items.
    pub fn one(key: impl Into<K>) -> Self {
        Self(KeySet::One(key.into()))
    }

    /// One key for so many items, where no column says how many there are.
    pub fn repeated(key: impl Into<K>, items: usize) -> Self {
        Self::indexed([key], vec![0; items])
    }

    /// Item `i` uses `keys[indices[i]]`.
    pub fn indexed(
        keys: impl IntoIterator<Item = impl Into<K>>,
        indices: impl Into<Arc<[u32]>>,
    ) -> Self {
        Self(KeySet::Indexed(keys.into_iter().map(Into::into).collect(), indices.into()))
    }

    /// A raw key for each item: public to verify, encrypt or encapsulate, else private. A bad one fails alone.
    /// RSA keys are checked when the batch is submitted, which takes milliseconds for each distinct
    /// private one.
    pub fn per_item(keys: impl Into<Column>) -> Self {
        Self(KeySet::PerItem(keys.into()))
    }
}

impl Keys {
    /// Item `i` uses the symmetric key `keys[indices[i]]`.
    pub fn indexed_secrets(
        keys: impl IntoIterator<Item = SecretKey>,
        indices: impl Into<Arc<[u32]>>,
    ) -> Self {
        Self(KeySet::Secret(keys.into_iter().collect(), Some(indices.into())))
    }
}

impl KeySet<AnyKey> {
    /// The keys as an engine takes them. It fails unless all are of the kind that `scheme` takes.
    pub fn for_scheme(self, scheme: Scheme) -> Result<KeySet<Key>, Error> {
        let misfit = |key: &AnyKey| {
            Error::InvalidBatch(format!("{scheme} cannot use a {} key", key.key_type()))
        };
        let indices = match self {
            Self::One(AnyKey::Asymmetric(key)) => return Ok(KeySet::One(key)),
            Self::Indexed(_, ref indices) if scheme.is_symmetric() => Some(indices.clone()),
            Self::One(_) => None,
            _ => return self.try_map(|key| key.asymmetric().cloned().ok_or_else(|| misfit(key))),
        };
        let keys = self.shared().iter();
        let keys = keys.map(|key| key.symmetric().cloned().ok_or_else(|| misfit(key)));
        Ok(KeySet::Secret(keys.collect::<Result<_, _>>()?, indices))
    }
}

impl<K> KeySet<K> {
    /// The keys that items share, other than [`Secret`](Self::Secret) ones.
    pub fn shared(&self) -> &[K] {
        match self {
            Self::One(key) => std::slice::from_ref(key),
            Self::Indexed(keys, _) => keys,
            Self::PerItem(_) | Self::Secret(..) | Self::None => &[],
        }
    }

    /// The same set with each shared key replaced.
    pub fn try_map<T, E>(&self, mut map: impl FnMut(&K) -> Result<T, E>) -> Result<KeySet<T>, E> {
        Ok(match self {
            Self::One(key) => KeySet::One(map(key)?),
            Self::Indexed(keys, indices) => {
                KeySet::Indexed(keys.iter().map(map).collect::<Result<_, E>>()?, indices.clone())
            }
            Self::PerItem(column) => KeySet::PerItem(column.clone()),
            Self::Secret(keys, indices) => KeySet::Secret(keys.clone(), indices.clone()),
            Self::None => KeySet::None,
        })
    }

    /// The number of items that it serves, unless any number will do.
    pub fn items(&self) -> Option<usize> {
        match self {
            Self::One(_) | Self::Secret(_, None) | Self::None => None,
            Self::Indexed(_, indices) | Self::Secret(_, Some(indices)) => Some(indices.len()),
            Self::PerItem(column) => Some(column.len()),
        }
    }
}

impl<K: Clone> From<&K> for Keys<K> {
    fn from(key: &K) -> Self {
        Self::one(key.clone())
    }
}

impl From<&PrivateKey> for Keys<Key> {
    fn from(key: &PrivateKey) -> Self {
        Self::one(key.clone())
    }
}

impl From<&PublicKey> for Keys<Key> {
    fn from(key: &PublicKey) -> Self {
        Self::one(key.clone())
    }
}

impl From<&SecretKey> for Keys<Key> {
    fn from(key: &SecretKey) -> Self {
        Self(KeySet::Secret([key.clone()].into(), None))
    }
}
