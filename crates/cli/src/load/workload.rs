//! The requests of a load, encoded beforehand, and what is due in reply to each.

use anyhow::{Result, ensure};
use warpseal::{
    Backend, Batch, Column, Config, Engine, Inputs, Keys, Operation, PublicKey, Status,
};
use warpseal_client::{Client, KeyName};
use warpseal_core::Work;

use super::Shape;
use crate::bench::data::{self, Signed};

/// About how many distinct items a load goes round. A server keeps nothing between requests.
const DISTINCT_ITEMS: usize = 16_384;

pub struct Workload {
    pub requests: Vec<Request>,
    shape: Shape,
}

pub struct Request {
    pub frame: Vec<u8>,
    pub statuses: Vec<u8>,
    due: Due,
}

enum Due {
    Signatures(PublicKey, Inputs),
    Verdicts(Box<Work>),
}

/// One item of a reply.
pub struct Sample {
    pub request: usize,
    pub index: usize,
    pub status: Status,
    pub value: Vec<u8>,
}

impl Workload {
    pub fn new(shape: &Shape, config: &warpseal_client::Config) -> Result<Self> {
        let (mut client, scheme, items) = (Client::connect(config)?, shape.scheme, shape.items);
        let most = client.limits().items as usize;
        ensure!(items <= most, "--items is {items}, and the server's limit is {most}");
        let count = DISTINCT_ITEMS.div_ceil(items).min(4096).max(shape.keys.len());
        let encode = |batch: &warpseal_client::Batch| {
            let mut frame = Vec::new();
            warpseal_wire::encode_batch(&mut frame, 0, batch);
            frame
        };

        let mut requests = Vec::new();
        if shape.operation == Operation::Sign {
            let usual = [scheme.key_type().smallest().to_string()];
            let names = if shape.keys.is_empty() { &usual[..] } else { &shape.keys };
            let keys = names
                .iter()
                .map(|name| Ok((name, client.key(&**name)?)))
                .collect::<Result<Vec<_>>>()?;
            for (name, key) in keys.iter().cycle().take(count) {
                let (inputs, name) =
                    (data::digests(scheme, items)?, KeyName::new(*name).with_version(key.version));
                let frame = encode(&Batch::sign(scheme, &name, inputs.clone()));
                let due = Due::Signatures(key.public_key.clone(), inputs);
                requests.push(Request { frame, statuses: vec![Status::Ok.code(); items], due });
            }
        } else {
            let all = Signed::with_own_keys(
                &Engine::new(Config::default().backend(Backend::Cpu))?,
                scheme,
                count * items,
            )?;
            for first in (0..count).map(|request| request * items) {
                let part = |column: &Column| column.slice(first..first + items);
                let inputs = Inputs::digests(all.inputs.hash(), part(all.inputs.column()));
                let (keys, signatures) = (part(&all.public_keys), part(&all.signatures));
                let frame = encode(&Batch::verify(
                    scheme,
                    Keys::per_item(keys.clone()),
                    inputs.clone(),
                    signatures.clone(),
                ));
                let due = Due::Verdicts(
                    Work::new(Batch::verify(scheme, Keys::per_item(keys), inputs, signatures))?
                        .into(),
                );
                requests.push(Request {
                    frame,
                    statuses: data::verdicts(first..first + items),
                    due,
                });
            }
        }
        Ok(Self { requests, shape: shape.clone() })
    }

    /// Whether a library that the server does not use agrees with a sample.
    pub fn confirms(&self, Sample { request, index, status, value }: &Sample) -> bool {
        match &self.requests[*request].due {
            Due::Verdicts(work) => {
                warpseal_cpu::confirm_independently(work, *index, *status, value)
            }
            Due::Signatures(key, inputs) => {
                let input =
                    Inputs::digests(inputs.hash(), inputs.column().slice(*index..index + 1));
                let check = Batch::verify(
                    self.shape.scheme,
                    key,
                    input,
                    [value].iter().collect::<Column>(),
                );
                Work::new(check).is_ok_and(|work| {
                    warpseal_cpu::confirm_independently(&work, 0, Status::Ok, &[])
                })
            }
        }
    }
}
