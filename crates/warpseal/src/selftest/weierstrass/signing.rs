//! What is signed: the known answer, keys and digests at the ends of their ranges, and messages of
//! awkward lengths.

use warpseal_core::Status::InvalidPrivateKey;
use warpseal_core::{
    Algorithm, Batch, Column, Hash, Inputs, Keys, Operation, PrivateKey, SignatureFormat,
};

use super::known::Known;
use super::maker::Maker;
use crate::failure::Failure;
use crate::selftest::trial::{Due, Trial, VALID, number, on_cpu, one};

const SHA2: [Hash; 4] = [Hash::Sha224, Hash::Sha256, Hash::Sha384, Hash::Sha512];
const SHA3: [Hash; 4] = [Hash::Sha3_224, Hash::Sha3_256, Hash::Sha3_384, Hash::Sha3_512];

/// Around the ends of blocks and their padding, after each scheme's prefix; and around the length
/// from which the host hashes.
const LENGTHS: [usize; 30] = [
    0, 1, 5, 23, 24, 31, 32, 55, 56, 63, 64, 65, 71, 72, 103, 104, 111, 112, 119, 120, 128, 135,
    136, 143, 144, 257, 1023, 1024, 1025, 3000,
];
const ID_LENGTHS: [usize; 9] = [16, 0, 1, 53, 54, 62, 1024, 1025, 8191];

impl Maker {
    pub fn known_signature(&self) -> Vec<Trial> {
        let known = Known::of(self.scheme);
        let (d, signature) = (number(known.key), self.join(&number(known.r), &number(known.s)));
        let hash =
            if self.is(Algorithm::Ecdsa) { Hash::Sha256 } else { self.scheme.default_hash() };
        let (message, what) = (Inputs::messages(hash, vec![*b"sample"]), "the known signature");
        let (private, public) = (one(&self.bytes(&d)), one(&self.public_key(&d)));
        let verify =
            Batch::verify(self.scheme, Keys::per_item(public), message.clone(), one(&signature));
        let sign = Batch::sign(self.scheme, Keys::per_item(private), message);
        let sign = match self.scheme.can_be_deterministic() {
            true => {
                Trial { batch: sign.deterministic(true), due: vec![Due::value(what, signature)] }
            }
            false => Trial { batch: sign, due: vec![Due::new(what, VALID)] },
        };
        vec![sign, Trial { batch: verify, due: vec![Due::new(what, VALID)] }]
    }

    pub fn signing(&self) -> Vec<Trial> {
        let (keys, digest) = (self.private_keys(), self.bytes(&self.arbitrary(2)));
        let derive = Trial {
            batch: Batch::public_keys(
                self.scheme,
                keys.iter().map(|key| &key.1).collect::<Column>(),
            ),
            due: keys.iter().map(|(what, _, status)| Due::new(*what, *status)).collect(),
        };

        let cannot_sign = self.is(Algorithm::Sm2).then(|| self.bytes(&(&self.n - 1_u8)));
        let mut items = Vec::from(keys.map(|(what, key, status)| {
            let status =
                if Some(&key) == cannot_sign.as_ref() { InvalidPrivateKey } else { status };
            (what, key, digest.clone(), status)
        }));
        let (by_key, key) = (items.len(), self.bytes(&self.arbitrary(1)));
        items.extend(self.edge_digests().map(|(what, it, status)| (what, key.clone(), it, status)));

        let keys = Keys::per_item(items.iter().map(|item| &item.1).collect::<Column>());
        let digests: Column = items.iter().map(|item| &item.2).collect();
        // With a hash, the digests stand for messages, and any of them is a fine one.
        let sign = |hash: Option<Hash>, adjust: &dyn Fn(Batch) -> Batch| {
            let messages = hash.map(|hash| Inputs::messages(hash, digests.clone()));
            let inputs = messages.unwrap_or_else(|| self.inputs(digests.clone()));
            let due = items.iter().enumerate().map(|(index, (what, _, _, status))| {
                let status = if hash.is_some() && index >= by_key { VALID } else { *status };
                Due::new(format!("{what} ({hash:?})"), status)
            });
            Trial {
                batch: adjust(Batch::sign(self.scheme, keys.clone(), inputs)),
                due: due.collect(),
            }
        };

        let usual_hash = Some(self.scheme.default_hash());
        let mut trials = vec![derive, sign(None, &|batch| batch), sign(usual_hash, &|batch| batch)];
        if self.scheme.can_be_deterministic() {
            trials.push(sign(None, &|batch| batch.deterministic(true)));
        }
        if self.is(Algorithm::Ecdsa) {
            trials.extend(SHA2.map(|hash| sign(Some(hash), &|batch| batch.deterministic(true))));
            for fixed in [false, true] {
                trials.push(sign(None, &|batch| batch.deterministic(fixed).low_s(true)));
                trials.extend(self.scheme.offers(Operation::Recover).then(|| {
                    let format = SignatureFormat::Recoverable;
                    sign(None, &|batch| batch.deterministic(fixed).signature_format(format))
                }));
            }
        }
        trials
    }

    /// Signs and verifies with each hash that a GPU has.
    pub fn messages(&self) -> Result<Vec<Trial>, Failure> {
        let hashes = match self.scheme.algorithm() {
            Algorithm::Ecdsa => [&SHA2[..], &SHA3, &[Hash::Sm3]].concat(),
            Algorithm::Eckcdsa => SHA2.into(),
            _ => vec![self.scheme.default_hash()],
        };
        let text = |len: usize| (0..len).map(|i| (i * i + len) as u8).collect::<Vec<_>>();
        let messages: Column = LENGTHS.map(text).iter().collect();
        let ids: Column = ID_LENGTHS.map(text).iter().cycle().take(LENGTHS.len()).collect();
        let key = PrivateKey::from_bytes(self.scheme.key_type(), &self.bytes(&self.arbitrary(1)));
        let key = key?;
        let point = key.public_key().as_bytes();
        let compressed = [&[2 + point[point.len() - 1] % 2], &point[1..=self.curve.width]].concat();
        let both_forms: Column = [point, &compressed].iter().cycle().take(LENGTHS.len()).collect();

        let mut trials = Vec::new();
        let id_choices = if self.is(Algorithm::Sm2) { vec![None, Some(ids)] } else { vec![None] };
        for (hash, ids) in
            hashes.iter().flat_map(|hash| id_choices.iter().map(move |ids| (hash, ids)))
        {
            let with_ids = |batch: Batch| ids.iter().cloned().fold(batch, Batch::sm2_ids);
            let inputs = Inputs::messages(*hash, messages.clone());
            let sign = with_ids(Batch::sign(self.scheme, &key, inputs.clone()));
            let (keys, signatures) = (Keys::per_item(both_forms.clone()), on_cpu(&sign)?);
            let verify = Batch::verify(self.scheme, keys, inputs, signatures.values().clone());
            let due =
                || LENGTHS.map(|len| Due::new(format!("{len} bytes by {hash}"), VALID)).into();
            trials.extend([sign, with_ids(verify)].map(|batch| Trial { batch, due: due() }));
        }
        Ok(trials)
    }
}
