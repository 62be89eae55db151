//! Encrypting, decrypting, encrypting anew, and making data keys.

use warpseal::{Batch, Column, Derivation, Operation, Results};
use warpseal_wire::KeyName;

use super::blob::{self, Context};
use super::call::{Call, LONGEST_INPUT, LONGEST_OUTPUT, Target, Use};
use super::failure::Failure;
use super::reply::Reply;
use super::secrets::{MOST_RANDOM_BYTES, random_bytes};
use super::specs::SYMMETRIC;

/// The names of the members that say how to encrypt or decrypt: the key, the algorithm, the context.
type Members = [&'static str; 3];

const PLAIN: Members = ["KeyId", "EncryptionAlgorithm", "EncryptionContext"];
const SOURCE: Members = ["SourceKeyId", "SourceEncryptionAlgorithm", "SourceEncryptionContext"];
const DESTINATION: Members =
    ["DestinationKeyId", "DestinationEncryptionAlgorithm", "DestinationEncryptionContext"];

/// What a request asks for, before any key has been looked at.
struct Order {
    target: Target,
    algorithm: String,
    context: Context,
}

struct Cipher {
    key: Use,
    context: Context,
}

pub(super) async fn encrypt(call: Call<'_>) -> Result<Reply, Failure> {
    let plaintext = call.bytes("Plaintext", LONGEST_INPUT)?;
    let cipher = Order::to_encrypt(call, PLAIN).await?.ready(call, Operation::Encrypt).await?;
    let reply =
        Reply::of_key(&cipher.key.target.arn).word("EncryptionAlgorithm", cipher.key.algorithm);
    Ok(reply.bytes("CiphertextBlob", &cipher.seal(call, plaintext).await?))
}

pub(super) async fn decrypt(call: Call<'_>) -> Result<Reply, Failure> {
    let (order, ciphertext) = Order::to_decrypt(call, PLAIN).await?;
    let cipher = order.ready(call, Operation::Decrypt).await?;
    let reply =
        Reply::of_key(&cipher.key.target.arn).word("EncryptionAlgorithm", cipher.key.algorithm);
    Ok(reply.bytes("Plaintext", cipher.run(call, ciphertext).await?.item(0)?))
}

pub(super) async fn re_encrypt(call: Call<'_>) -> Result<Reply, Failure> {
    let (from, ciphertext) = Order::to_decrypt(call, SOURCE).await?;
    let to = Order::to_encrypt(call, DESTINATION).await?;
    // The right to rewrap only renews a ciphertext. Under another key, its holder might decrypt it,
    // and under another context pass it off as another.
    let renews = from.target.name.name() == to.target.name.name() && from.context == to.context;
    let rewrapping = renews.then(|| call.caller.rewrapping());
    let call = Call { caller: rewrapping.as_ref().unwrap_or(call.caller), ..call };
    let from = from.ready(call, Operation::Decrypt).await?;
    let to = to.ready(call, Operation::Encrypt).await?;
    let plaintext = from.run(call, ciphertext).await?.item(0)?.to_vec();
    let plaintext = match plaintext.len() {
        0 => return Err("the plaintext is empty".into()),
        len => Column::secret(len, plaintext)?,
    };
    Ok(Reply::of_key(&to.key.target.arn)
        .word("SourceKeyId", &from.key.target.arn)
        .word("SourceEncryptionAlgorithm", from.key.algorithm)
        .word("DestinationEncryptionAlgorithm", to.key.algorithm)
        .bytes("CiphertextBlob", &to.seal(call, plaintext).await?))
}

/// It needs only the right to encrypt, with which a caller could do the same itself.
pub(super) async fn data_key(call: Call<'_>, shows_plaintext: bool) -> Result<Reply, Failure> {
    let len = call.number("NumberOfBytes", 1..=MOST_RANDOM_BYTES)?;
    let len = match (call.body.string("KeySpec")?.as_deref(), len) {
        (Some("AES_256"), None) => 32,
        (Some("AES_128"), None) => 16,
        (None, Some(len)) => len,
        _ => return Err("give either NumberOfBytes, or the KeySpec AES_256 or AES_128".into()),
    };
    let cipher = Order::to_encrypt(call, PLAIN).await?.ready(call, Operation::Encrypt).await?;
    let plaintext = random_bytes(len)?;
    let blob = cipher.seal(call, plaintext.clone()).await?;
    let reply = Reply::of_key(&cipher.key.target.arn).bytes("CiphertextBlob", &blob);
    Ok(if shows_plaintext { reply.bytes("Plaintext", plaintext.as_bytes()) } else { reply })
}

impl Order {
    async fn to_encrypt(call: Call<'_>, members: Members) -> Result<Self, Failure> {
        Self::new(call, call.target(members[0]).await?, members)
    }

    /// Also returns the ciphertext as the service takes it.
    async fn to_decrypt(call: Call<'_>, members: Members) -> Result<(Self, Column), Failure> {
        let ([key, algorithm, _], blob) = (members, call.bytes("CiphertextBlob", LONGEST_OUTPUT)?);
        let named = match call.body.string(key)? {
            Some(_) => Some(call.target(key).await?),
            None => None,
        };
        if call.body.string(algorithm)?.is_some_and(|name| name != SYMMETRIC) {
            let target = named.ok_or_else(|| format!("with this {algorithm}, {key} is needed"))?;
            return Ok((Self::new(call, target, members)?, blob));
        }
        let Some((name, ciphertext)) = blob::split(blob.as_bytes()) else {
            // The key may be asymmetric, and the algorithm left out.
            if let Some(target) = named {
                call.ready(target, Operation::Decrypt, SYMMETRIC).await?;
            }
            let why = "the ciphertext is damaged, or was not made by this API of a Warpseal server";
            return Err(Failure::invalid("InvalidCiphertextException", why));
        };
        let target = match named {
            Some(named) if named.name.name() == name.name() => Target { name, ..named },
            Some(_) => {
                let why = format!("{key} is not the key that encrypted this");
                return Err(Failure::invalid("IncorrectKeyException", why));
            }
            None => Target::new(call.account(), name),
        };
        Ok((Self::new(call, target, members)?, [ciphertext].into_iter().collect()))
    }

    fn new(
        call: Call<'_>,
        target: Target,
        [_, algorithm, context]: Members,
    ) -> Result<Self, Failure> {
        let algorithm = call.body.string(algorithm)?.map_or(SYMMETRIC.into(), String::from);
        Ok(Self { target, algorithm, context: Context::read(call.body, context)? })
    }

    async fn ready(self, call: Call<'_>, operation: Operation) -> Result<Cipher, Failure> {
        let key = call.ready(self.target, operation, &self.algorithm).await?;
        match key.settings.scheme.is_symmetric() || self.context.is_empty() {
            true => Ok(Cipher { key, context: self.context }),
            false => Err("an encryption context is for symmetric keys".into()),
        }
    }
}

impl Cipher {
    /// The blob. That of an asymmetric key is the bare ciphertext, as others make it too.
    async fn seal(&self, call: Call<'_>, plaintext: Column) -> Result<Vec<u8>, Failure> {
        let results = self.run(call, plaintext).await?;
        let is_symmetric = self.key.settings.scheme.is_symmetric();
        let header = if is_symmetric { blob::header(&self.versioned()) } else { Vec::new() };
        Ok([&header, results.item(0)?].concat())
    }

    async fn run(&self, call: Call<'_>, text: Column) -> Result<Results, Failure> {
        let Use { target, key, settings, .. } = &self.key;
        let make =
            if settings.operation == Operation::Encrypt { Batch::encrypt } else { Batch::decrypt };
        let (scheme, name) = (settings.scheme, self.versioned());
        let batch = match (scheme.is_symmetric(), key.derivation) {
            // With no version named, each that is in use is tried.
            (false, _) => make(scheme, &target.name, text),
            (true, Derivation::None) => {
                make(scheme, &name, text).associated_data(self.context.binding(&name))
            }
            // Such a key needs a context, and a convergent one takes no associated data.
            (true, _) => make(scheme, &name, text).context(self.context.binding(&name)),
        };
        call.run(&self.key, batch).await
    }

    fn versioned(&self) -> KeyName {
        self.key.target.name.clone().with_version(self.key.key.version)
    }
}
