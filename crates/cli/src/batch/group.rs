//! Gathers items into batches, and runs them.

use std::collections::HashMap;

use anyhow::Result;
use warpseal::{
    Batch, Bytes, Column, Inputs, Keys, Operation, Results, SignatureFormat, Status,
    ethereum_address,
};
use warpseal_client::{Code, Error, Refusal, Reply};
use warpseal_core::Assumed;

use super::buffer::Buffer;
use super::chunks::Chunk;
use super::explain::explain;
use super::item::{Form, Item};
use super::output::{Done, Outcome};
use super::rules::Rules;
use crate::runner::{Runner, TheKey};

/// Where a row's result is: the group, and the item in it.
pub type Position = (usize, usize);

pub struct Groups {
    /// The rows and the bytes of the chunk.
    expected: (usize, usize),
    all: Vec<Group>,
    /// The group of each form.
    open: HashMap<Form, usize>,
    /// The group that took the last item. Most rows are like the one before.
    last: usize,
}

struct Group {
    form: Form,
    inputs: Strings,
    operands: Strings,
    keys: Strings,
    contexts: Strings,
    /// Only of symmetric schemes.
    associated_data: Strings,
    addresses: Strings,
}

/// A field of every item, for a column that is wiped after use.
struct Strings {
    bytes: Buffer,
    lengths: Vec<usize>,
}

/// A group that has been run.
pub struct Answers {
    /// The reply, or why the key version that the group's rows name cannot be used.
    reply: Result<Reply, String>,
    /// For `recover`, these two are what the rows claim.
    own_keys: Column,
    addresses: Column,
    assumed: Assumed,
}

impl Groups {
    pub fn new(chunk: &Chunk) -> Self {
        let expected = (chunk.rows, chunk.text.len());
        Self { expected, all: Vec::new(), open: HashMap::new(), last: 0 }
    }

    pub fn add(&mut self, form: Form, item: &Item) -> Position {
        let is_like_last = self.all.get(self.last).is_some_and(|group| group.form == form);
        if !is_like_last {
            self.last = self.open.get(&form).copied().unwrap_or(self.all.len());
        }
        if self.last == self.all.len() {
            // The first group mostly takes every row. Growing by steps would leave each worker's
            // allocator holding pages of every size.
            let (rows, bytes) = if self.all.is_empty() { self.expected } else { (0, 0) };
            let [inputs, operands, keys, contexts] =
                [&item.input.bytes, &item.operand, &item.key, &item.context]
                    .map(|first| Strings::with_capacity(rows, bytes.min(rows * first.len())));
            let [associated_data, addresses] = [(); 2].map(|()| Strings::with_capacity(0, 0));
            self.all.push(Group {
                form,
                inputs,
                operands,
                keys,
                contexts,
                associated_data,
                addresses,
            });
            self.open.insert(form, self.last);
        }
        let group = &mut self.all[self.last];
        group.inputs.push(&item.input.bytes);
        group.operands.push(&item.operand);
        group.keys.push(&item.key);
        if form.has_context {
            group.contexts.push(&item.context);
        }
        if form.settings.scheme.is_symmetric() {
            group.associated_data.push(&item.associated_data);
        }
        if form.has_address {
            group.addresses.push(&item.address);
        }
        (self.last, group.keys.lengths.len() - 1)
    }

    pub fn run(self, rules: &Rules, runner: &Runner) -> Result<Vec<Answers>> {
        self.all.into_iter().map(|group| group.run(rules, runner)).collect()
    }
}

impl Answers {
    pub fn outcome(&self, rules: &Rules, index: usize) -> Outcome<'_> {
        let reply = self.reply.as_ref()?;
        match reply.results.item(index) {
            Ok(key)
                if rules.operation == Operation::Recover && !self.is_claimed(rules, index, key) =>
            {
                Ok(None)
            }
            Ok(value) => Ok(Some(Done { value, key_version: reply.key_version(index, 0) })),
            Err(Status::InvalidSignature)
                if matches!(rules.operation, Operation::Verify | Operation::VerifyMac) =>
            {
                Ok(None)
            }
            Err(Status::InvalidSignature) => {
                Err("no key can be recovered from the signature".into())
            }
            Err(failure) => {
                Err(explain(rules.scheme, self.own_keys.get(index).unwrap_or_default(), failure))
            }
        }
    }

    /// The defaults that were applied, if an item failed in a way that they could explain.
    pub fn assumed(&self, rules: &Rules) -> Vec<(String, &'static str)> {
        let is_wrong = |it| matches!(it, Status::InvalidSignature | Status::InvalidCiphertext);
        match self.reply.as_ref().is_ok_and(|reply| reply.results.statuses().any(is_wrong)) {
            true => self.assumed.explain(rules.scheme, rules.operation),
            false => Vec::new(),
        }
    }

    /// Whether a recovered key is the one that the row claims, in each form that it does.
    fn is_claimed(&self, rules: &Rules, index: usize, key: &[u8]) -> bool {
        let claimed = self.own_keys.get(index);
        let is_its_address = |claim: &[u8]| ethereum_address(key).is_some_and(|it| it == claim);
        claimed.is_none_or(|claim| claim.is_empty() || rules.scheme.is_same_key(claim, key))
            && self.addresses.get(index).is_none_or(is_its_address)
    }
}

impl Group {
    fn run(self, rules: &Rules, runner: &Runner) -> Result<Answers> {
        let (&Rules { operation, scheme, .. }, form) = (rules, self.form);
        let (operands, own_keys) = (self.operands.finish()?, self.keys.finish()?);
        let (addresses, assumed) = (self.addresses.finish()?, form.assumed);
        let keys = if runner.key().is_some() || scheme.is_symmetric() {
            TheKey.into()
        } else {
            Keys::per_item(own_keys.clone())
        };
        let make = if form.is_digest { Inputs::digests } else { Inputs::messages };
        let (mut settings, inputs) =
            (form.settings, make(form.settings.hash, self.inputs.finish()?));
        // Signatures and ciphertexts were converted as their rows were read.
        settings.signature_format = match operation {
            Operation::Sign if !scheme.offers(Operation::Recover) => settings.signature_format,
            Operation::Sign => SignatureFormat::Recoverable,
            _ if form.has_recovery_id => SignatureFormat::Recoverable,
            _ => SignatureFormat::Fixed,
        };
        if operation == Operation::Decrypt {
            settings.ciphertext_format = Default::default();
        }

        let batch = match (operation, runner.key()) {
            (Operation::Sign, _) => Batch::sign(scheme, keys, inputs),
            (Operation::Verify, _) => Batch::verify(scheme, keys, inputs, operands),
            (Operation::Mac, _) => Batch::mac(scheme, keys, inputs),
            (Operation::VerifyMac, _) => Batch::verify_mac(scheme, keys, inputs, operands),
            (Operation::Recover, _) => Batch::recover(scheme, inputs, operands),
            (Operation::Agree, _) => Batch::agree(scheme, keys, operands),
            (Operation::Encrypt, _) => Batch::encrypt(scheme, keys, operands),
            (Operation::Decrypt, _) => Batch::decrypt(scheme, keys, operands),
            (Operation::Encapsulate, Some(_)) => {
                Batch::encapsulate(scheme, Keys::repeated(TheKey, own_keys.len()))
            }
            (Operation::Encapsulate, None) => Batch::encapsulate(scheme, keys),
            (Operation::Decapsulate, _) => Batch::decapsulate(scheme, keys, operands),
            (_, None) => Batch::public_keys(scheme, own_keys.clone()),
            (_, Some(key)) => {
                let (raw, len) =
                    (scheme.raw_public_key(key.public_key().as_bytes()), own_keys.len());
                let same = std::iter::repeat_n(raw, len).collect();
                let results = Results::new(vec![0; len].into(), same, warpseal::Tier::Cpu);
                let reply = Reply::new(results, runner.key_version().into_iter().collect());
                return Ok(Answers { reply: Ok(reply), own_keys, addresses, assumed });
            }
        };
        let ids = self.contexts.finish()?;
        let batch = match ids.get(0) {
            Some(id) if ids.iter().all(|other| other == id) => batch.context(id),
            Some(_) => batch.contexts(ids),
            None => batch,
        };
        let bound = self.associated_data.finish()?;
        let batch =
            if bound.as_bytes().is_empty() { batch } else { batch.associated_data_each(bound) };
        let (mut request, keys) = settings.apply(batch).into_parts();
        // Only the server knows whether its key's file prescribes the hash of OAEP.
        request.options.oaep_hash.take_if(|_| runner.is_remote() && form.assumed.hash.is_some());
        let reply = runner.run(Batch::from_parts(request, keys), settings.key_version).map(Ok);
        // A row that names a retired or unknown version fails alone. Other refusals stop the run.
        let is_rows_choice =
            settings.key_version.is_some_and(|it| Some(it) != runner.key_version());
        let reply = reply.or_else(|error| match error.downcast_ref() {
            Some(Error::Refused(Refusal {
                code: Code::UnknownKey | Code::Forbidden,
                message,
                ..
            })) if is_rows_choice => Ok(Err(message.clone())),
            _ => Err(error),
        })?;
        Ok(Answers { reply, own_keys, addresses, assumed })
    }
}

impl Strings {
    fn with_capacity(strings: usize, bytes: usize) -> Self {
        Self { bytes: Buffer::with_capacity(bytes), lengths: Vec::with_capacity(strings) }
    }

    fn push(&mut self, string: &[u8]) {
        self.bytes.extend(string);
        self.lengths.push(string.len());
    }

    fn finish(self) -> Result<Column> {
        Ok(Column::variable(self.lengths, Bytes::from_owner(self.bytes))?)
    }
}
