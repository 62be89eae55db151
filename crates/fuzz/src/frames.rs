//! Frames of the native protocol. An input is a frame's type, and its body.
//!
//! What is read can be written, and then reads back the same. A batch that the engine takes has a
//! result for each item, which the second library confirms.

use std::convert::Infallible;

use serde_json::json;
use warpseal::{Batch, Bytes, Column, Inputs, Key, KeyType, Keys, Operation, Scheme};
use warpseal::{SaltLength, SignatureFormat};
use warpseal_core::{Part, Work};
use warpseal_wire::admin::{Act, KeyOptions};
use warpseal_wire::{self as wire, Code, FrameType, HEADER_LEN, Header, KeyInfo, KeyName};
use warpseal_wire::{Limits, Refusal};

use crate::samples::key;

const MOST_ITEMS: usize = 8;

pub fn check(input: &[u8]) -> bool {
    check_header(input);
    let Some((&frame_type, body)) = input.split_first() else { return false };
    let (frame_type, body) = (FrameType(frame_type), Bytes::copy_from_slice(body));
    let Ok(frame) = rewritten(frame_type, body.clone()) else { return false };
    let header = Header { frame_type, len: frame.len() - HEADER_LEN, id: 1 };
    assert_eq!(Header::peek(&frame), Ok(Some(header)));
    assert_eq!(rewritten(frame_type, frame[HEADER_LEN..].to_vec().into()), Ok(frame));
    if frame_type == FrameType::BATCH {
        run(wire::decode_batch(body, MOST_ITEMS).unwrap());
    }
    true
}

/// A header is judged the same however its bytes arrive.
fn check_header(bytes: &[u8]) {
    let whole = Header::peek(bytes);
    for len in 0..bytes.len().min(HEADER_LEN) {
        let early = Header::peek(&bytes[..len]);
        assert!(early == Ok(None) || early == whole);
    }
}

fn rewritten(frame_type: FrameType, body: Bytes) -> Result<Vec<u8>, Refusal> {
    let mut frame = Vec::new();
    let out = &mut frame;
    match frame_type {
        FrameType::HELLO => {
            wire::encode_hello(out, 1, &String::from_utf8_lossy(&wire::decode_hello(body)?));
        }
        FrameType::BATCH => {
            let (mut request, keys) = wire::decode_batch(body, MOST_ITEMS)?.into_parts();
            // It travels as the time that is left, which changes.
            request.options.deadline = None;
            wire::encode_batch(out, 1, &Batch::from_parts(request, keys));
        }
        FrameType::GET_KEY => wire::encode_get_key(out, 1, &wire::decode_get_key(body)?),
        FrameType::ADMINISTER => Act::decode(body)?.encode(out, 1),
        FrameType::WELCOME => Limits::decode(body)?.encode(out, 1),
        FrameType::RESULTS => {
            let reply = wire::Reply::decode(body)?;
            assert_eq!(reply.results.iter().len(), reply.results.values().len());
            reply.encode(out, 1);
        }
        FrameType::KEY => KeyInfo::decode(body)?.encode(out, 1),
        FrameType::REFUSAL => Refusal::decode(body)?.encode(out, 1),
        _ => return Err(Refusal::new(Code::Unsupported, "no such frame")),
    }
    Ok(frame)
}

/// A key's name is its type.
fn with_keys(batch: Batch<KeyName>) -> Batch {
    let (request, names) = batch.into_parts();
    let key_type =
        |name: &KeyName| name.name().parse().ok().filter(|it: &KeyType| !it.is_symmetric());
    let find = |name: &KeyName| key(key_type(name).unwrap_or(KeyType::P256)).clone();
    let Ok(keys) = names.try_map(|name| Ok::<_, Infallible>(Key::from(find(name))));
    Batch::from_parts(request, keys)
}

fn run(batch: Batch<KeyName>) {
    let items = batch.len();
    let Ok(work) = &Work::new(with_keys(batch)) else { return };
    let (mut statuses, mut values) = work.buffers();
    warpseal_cpu::run(&mut Part { work, start: 0, statuses: &mut statuses, values: &mut values });
    if let Some(code) = statuses.first() {
        let (status, value) =
            (warpseal::Status::from_code(*code), &values[..work.values_len(0..1)]);
        assert!(warpseal_cpu::confirm_independently(work, 0, status, value), "{status:?}");
    }
    assert_eq!(work.results(statuses.into(), values.into(), warpseal::Tier::Cpu).len(), items);
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut frames = Vec::new();
    let out = &mut frames;
    for batch in Scheme::ALL.iter().copied().filter(|it| !it.is_symmetric()).flat_map(batches) {
        wire::encode_batch(out, 1, &batch);
        wire::Reply::new(warpseal_cpu::run_batch(with_keys(batch)).unwrap(), vec![1])
            .encode(out, 1);
    }
    wire::encode_hello(out, 1, "token");
    wire::encode_get_key(out, 1, &KeyName::new("name").with_version(2));
    Limits::default().encode(out, 1);
    Refusal::new(Code::Busy, "busy").encode(out, 1);
    let mut options = KeyOptions::default();
    options.low_s = true;
    for key_type in [KeyType::P256, KeyType::Ed25519, KeyType::Rsa] {
        KeyInfo::new(1, key(key_type).public_key().clone(), options.clone()).encode(out, 1);
    }
    for act in [
        json!({"key.create": {"name": "a", "key_type": "p256", "purpose": "sign", "object_id": "01"}}),
        json!({"key.update": {"name": "a", "min_version": 2, "options": {"hash": "sha384"}}}),
        json!({"key.certify": {"name": "a", "version": 1, "certificates": ["MAA="]}}),
        json!({"key.list": {"after": "a", "limit": 5}}),
        json!({"tenant.update": {"name": "a", "quota": 5, "disabled": false}}),
        json!({"token.create": {"tenant": "a", "allow": ["sign,verify:a*", "use"], "ttl": 9}}),
        json!({"restore": {"part": "{}", "master_key": "00", "check_only": true}}),
    ] {
        serde_json::from_value::<Act>(act).unwrap().encode(out, 1);
    }

    let (mut rest, mut seeds) = (&frames[..], Vec::new());
    while let Some(Header { frame_type, len, .. }) = Header::peek(rest).unwrap() {
        seeds.push([&[frame_type.0], &rest[HEADER_LEN..][..len]].concat());
        rest = &rest[HEADER_LEN + len..];
    }
    seeds
}

/// A valid batch for each of the scheme's operations.
fn batches(scheme: Scheme) -> Vec<Batch<KeyName>> {
    let (name, key) = (&KeyName::new(scheme.key_type().name()), key(scheme.key_type()));
    let made = |batch: &Batch<KeyName>| {
        warpseal_cpu::run_batch(with_keys(batch.clone())).unwrap().values().clone()
    };
    let texts: Column = ["one", "three"].into_iter().collect();
    let public: Column = [key.public_key().as_bytes(); 2].into_iter().collect();
    let inputs = || Inputs::messages(scheme.default_hash(), texts.clone());
    let with_options = |batch: Batch<KeyName>| match scheme {
        Scheme::Ed25519ctx | Scheme::Sm2 => batch.context("context"),
        Scheme::RsaPss => batch.salt_length(SaltLength::Digest),
        _ if scheme.row().has_der => batch.signature_format(SignatureFormat::Der),
        _ => batch,
    };
    let sign =
        || with_options(Batch::sign(scheme, Keys::indexed([name.clone()], [0, 0]), inputs()));
    let encrypt = || Batch::encrypt(scheme, name, texts.clone());
    let batch = |operation: &Operation| match operation {
        Operation::Sign => Some(sign()),
        Operation::Verify => {
            let keys = Keys::per_item(public.clone());
            Some(with_options(Batch::verify(scheme, keys, inputs(), made(&sign()))))
        }
        Operation::Recover => {
            let signatures = made(&sign().signature_format(SignatureFormat::Recoverable));
            Some(Batch::recover(scheme, inputs(), signatures))
        }
        Operation::Agree => Some(Batch::agree(scheme, name, public.clone())),
        Operation::Encrypt => Some(encrypt()),
        Operation::Decrypt => Some(Batch::decrypt(scheme, name, made(&encrypt()))),
        Operation::Encapsulate => Some(Batch::encapsulate(scheme, Keys::per_item(public.clone()))),
        Operation::Decapsulate => {
            let ciphertext = vec![1; scheme.parameter_set()?.value_len];
            Some(Batch::decapsulate(scheme, name, [ciphertext].iter().collect::<Column>()))
        }
        _ => None,
    };
    scheme.operations().iter().filter_map(batch).collect()
}
