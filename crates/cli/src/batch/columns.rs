//! Which fields a task reads and writes, and under which names.

use anyhow::{Result, ensure};
use warpseal::Operation;
use warpseal_core::row::Input;

use super::fields::{Field, Mapping, same};
use super::task::Task;

/// What becomes of a column, or of a member of a JSON object.
#[derive(Clone, Copy)]
pub struct Role {
    pub field: Option<Field>,
    pub is_secret: bool,
    pub passes: bool,
    /// Its index in the task's [claims](Task::claims), if it is one.
    pub claim: Option<usize>,
}

impl Task {
    /// The fields that the operation can add, apart from `error`.
    pub(super) fn results(&self) -> &'static [Field] {
        use Field::*;
        let all: &[Field] = match self.operation {
            Operation::Recover => return &[PublicKey, Address, Valid],
            Operation::Agree => return &[SharedSecret],
            Operation::Sign if self.has_recovery_ids() => &[Signature, RecoveryId, KeyVersion],
            Operation::Sign => &[Signature, KeyVersion],
            Operation::PublicKey => &[PublicKey, KeyVersion],
            Operation::Encrypt => &[Ciphertext, KeyVersion],
            Operation::Mac => &[Hmac, KeyVersion],
            Operation::Encapsulate => &[Ciphertext, SharedSecret, KeyVersion],
            Operation::Decapsulate => &[SharedSecret, KeyVersion],
            Operation::Decrypt => &[Plaintext, KeyVersion],
            _ => &[Valid, KeyVersion],
        };
        &all[..all.len() - usize::from(!self.has_versions)]
    }

    /// The results that a row may state itself. They are then checked, and stay as they are.
    pub(super) fn claims(&self) -> &'static [Field] {
        match self.operation {
            Operation::Recover => &[Field::PublicKey, Field::Address],
            Operation::Verify
            | Operation::VerifyMac
            | Operation::Decrypt
            | Operation::Decapsulate
                if self.has_versions =>
            {
                &[Field::KeyVersion]
            }
            _ => &[],
        }
    }

    /// Fails if `--column` names a claim of `recover` that the input lacks, which would go unchecked.
    /// Only where the field's own name is taken does the flag say where the result goes instead.
    pub(super) fn check_mapped_claims(&self, has: impl Fn(&str) -> bool) -> Result<(), String> {
        let mut claims = self
            .mappings
            .iter()
            .filter(|it| self.operation == Operation::Recover && self.claims().contains(&it.field));
        match claims.find(|it| !has(&it.name) && !has(it.field.name())) {
            Some(Mapping { field, name }) => Err(format!(
                "there is no {name:?} to check; correct --column {field}=, or leave it out to have \
                 {field} written"
            )),
            None => Ok(()),
        }
    }

    /// The columns that a header must have: one from each list.
    pub(super) fn needs(&self, has_key: bool) -> Vec<&[Field]> {
        let mut needs: Vec<&[Field]> = match self.operation {
            _ if self.rules().is_none() => return vec![&[Field::Token]],
            Operation::Sign => vec![Field::INPUTS],
            Operation::Verify | Operation::Recover => vec![Field::INPUTS, &[Field::Signature]],
            Operation::Mac => vec![Field::MESSAGES],
            Operation::VerifyMac => vec![Field::MESSAGES, &[Field::Hmac]],
            Operation::Agree => vec![&[Field::PeerPublicKey]],
            Operation::Encrypt => vec![&[Field::Plaintext]],
            Operation::Decrypt | Operation::Decapsulate => vec![&[Field::Ciphertext]],
            _ => Vec::new(),
        };
        if !has_key && self.operation != Operation::Recover {
            let is_private = self.operation.uses_private_keys();
            needs.push(if is_private { &[Field::PrivateKey] } else { &[Field::PublicKey] });
        }
        let read = self.mappings.iter().filter(|it| !it.name.is_empty() && !self.writes(it.field));
        read.map(|it| std::slice::from_ref(&it.field)).chain(needs).collect()
    }

    /// Whether a header meets one of the [needs](Self::needs), perhaps with other fields that hold
    /// the same. A column that `--column` names must be there itself.
    pub(super) fn is_met(&self, need: &[Field], has: impl Fn(Field) -> bool) -> bool {
        let has_stand_in = match need {
            [field] if self.mapping(*field).is_some_and(|it| !it.name.is_empty()) => false,
            [Field::Signature] => has(Field::Transaction) || has(Field::R) && has(Field::S),
            _ => need == Field::INPUTS && has(Field::Transaction),
        };
        has_stand_in || need.iter().any(|field| has(*field))
    }

    pub(super) fn name_of(&self, field: Field) -> &str {
        self.mapping(field).map_or(field.name(), |mapping| &mapping.name)
    }

    /// The role of the column with this name. A secret or an earlier verdict is kept out of the
    /// output under its own name as well as under a mapped one.
    pub(super) fn role(&self, name: &str) -> Role {
        let own = Field::named(name);
        let mapped = self.mappings.iter().find(|it| !it.name.is_empty() && same(&it.name, name));
        let field = mapped.map(|it| it.field).or(own.filter(|own| self.mapping(*own).is_none()));
        let field = field.filter(|field| mapped.is_some() || self.knows(*field));
        let is_any = |fields: [Field; 2]| fields.iter().any(|it| [own, field].contains(&Some(*it)));
        let is_secret = is_any([Field::PrivateKey, Field::Plaintext]);
        let claim = self.claims().iter().position(|claim| Some(*claim) == field);
        let is_stale = is_any([Field::Valid, Field::Error])
            || claim.is_none() && field.is_some_and(|it| self.writes(it));
        Role { field, is_secret, passes: !is_secret && !is_stale, claim }
    }

    pub(super) fn check_mappings(&self) -> Result<()> {
        for (index, Mapping { field, name }) in self.mappings.iter().enumerate() {
            ensure!(
                self.mappings[..index].iter().all(|earlier| earlier.field != *field),
                "--column names {field} twice"
            );
            ensure!(
                name.is_empty() || self.knows(*field) || self.writes(*field),
                "--column names {field}, which this operation of this scheme does not read"
            );
            ensure!(
                !name.is_empty() || !self.writes(*field),
                "--column {field}= needs a name, since {field} is written"
            );
            let is_rival = |other: Field| self.writes(other) || self.mapping(other).is_some();
            for &other in Field::ALL.iter().filter(|other| *other != field && is_rival(**other)) {
                ensure!(
                    name.is_empty() || !same(name, self.name_of(other)),
                    "--column gives {field} and {other} the same name"
                );
            }
        }
        Ok(())
    }

    /// Names as common as these are fields only where they can be of use.
    fn knows(&self, field: Field) -> bool {
        let Some(rules) = self.rules() else { return field == Field::Token };
        let reads_signatures = matches!(self.operation, Operation::Verify | Operation::Recover);
        let row = rules.scheme.row();
        match field {
            // EC-KCDSA's r is a digest, and not an integer.
            Field::R | Field::S => reads_signatures && row.has_der && row.input == Input::Digest,
            Field::V => reads_signatures && self.has_recovery_ids(),
            Field::Transaction => self.operation == Operation::Recover,
            Field::Hmac => self.operation.has_macs(),
            Field::AssociatedData => {
                rules.scheme.is_symmetric() && self.operation.has_ciphertexts()
            }
            _ => field != Field::Token,
        }
    }

    fn has_recovery_ids(&self) -> bool {
        self.rules().is_some_and(|rules| rules.scheme.offers(Operation::Recover))
    }

    fn writes(&self, field: Field) -> bool {
        field == Field::Error || self.results().contains(&field)
    }

    fn mapping(&self, field: Field) -> Option<&Mapping> {
        self.mappings.iter().find(|mapping| mapping.field == field)
    }
}
