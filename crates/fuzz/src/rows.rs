//! The rows of `warpseal batch`. An input is a byte that picks the command, a byte that may pick a
//! second way to deliver the file, and the file.
//!
//! The output is a table of even width, or a JSON object on each line. It is the same if the file
//! comes as UTF-16, or through a pipe in two pieces, which ends a chunk at another place.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Seek, Write};
use std::os::fd::OwnedFd;
use std::sync::LazyLock;
use std::time::Duration;

use csv_core::{ReadFieldResult, ReaderBuilder};
use rustix::fs::{MemfdFlags, memfd_create};
use serde::de::IgnoredAny;
use warpseal::{Batch, Column, KeyType, Scheme};
use warpseal_cli::InMemory;

use crate::samples::{key, utf16};
use crate::{tokens, transactions};

/// None draws a nonce, so that two runs can be compared. The word after `--key` is its type.
const COMMANDS: [&str; 10] = [
    "sign --scheme ecdsa-secp256k1 --deterministic",
    "verify --scheme ecdsa-secp256k1",
    "recover --scheme ecdsa-secp256k1 --hash sha256",
    "sign --scheme ed25519ph --key ed25519 --encoding base64",
    "sign --scheme ed25519 --key ed25519 --column text=note --escape-formulas",
    "agree --scheme ecdh-p256 --key p256",
    "decrypt --scheme sm2 --key sm2",
    "verify --scheme rsa-pss",
    "recover --scheme ecdsa-secp256k1 --encoding base58 --encoding transaction=hex",
    "verify --scheme jws --key p256",
];

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

static RUNNERS: LazyLock<[InMemory; COMMANDS.len()]> = LazyLock::new(|| COMMANDS.map(runner));

fn runner(command: &str) -> InMemory {
    let mut arguments = Vec::from_iter(command.split(' ').chain(["--backend", "cpu"]));
    let file = tempfile::NamedTempFile::new().unwrap();
    if let Some(at) = arguments.iter().position(|word| *word == "--key") {
        std::fs::write(&file, key(arguments[at + 1].parse().unwrap()).to_pkcs8_der()).unwrap();
        arguments[at + 1] = file.path().to_str().unwrap();
    }
    InMemory::new(arguments).unwrap()
}

pub fn check(input: &[u8]) -> bool {
    let [command, way, text @ ..] = input else { return false };
    let runner = &RUNNERS[usize::from(*command) % RUNNERS.len()];
    let Ok(output) = runner.run(file(text)) else { return false };
    let output = without_marks(&output);
    assert!(is_json_lines(output) || is_table(output), "{}", output.escape_ascii());

    let again = match (way, str::from_utf8(text)) {
        (0, Ok(text)) if !text.starts_with('\u{feff}') => {
            Some(runner.run(file(&utf16(text))).unwrap())
        }
        // A header is judged by the lines that have arrived, so a pipe may be refused.
        (1..32, _) => in_two_pieces(runner, text, 3 + text.len() * usize::from(*way) / 32),
        _ => None,
    };
    if let Some(again) = again {
        let [first, second] =
            [output, without_marks(&again)].map(|it| it.escape_ascii().to_string());
        assert_eq!(first, second);
    }
    true
}

/// A second mark may begin the header's first cell, which passes through.
fn without_marks(text: &[u8]) -> &[u8] {
    text.strip_prefix(BYTE_ORDER_MARK).map_or(text, without_marks)
}

fn file(bytes: &[u8]) -> File {
    let mut file = File::from(memfd_create("rows", MemfdFlags::CLOEXEC).unwrap());
    file.write_all(bytes).and_then(|()| file.rewind()).unwrap();
    file
}

fn in_two_pieces(runner: &InMemory, text: &[u8], at: usize) -> Option<Vec<u8>> {
    let ((first, second), (mut reader, mut writer)) =
        (text.split_at_checked(at)?, std::io::pipe().unwrap());
    std::thread::scope(|scope| {
        scope.spawn(move || {
            writer.write_all(first)?;
            std::thread::sleep(Duration::from_millis(1));
            writer.write_all(second)
        });
        let output = runner.run(OwnedFd::from(reader.try_clone().unwrap()).into());
        // Under libFuzzer, SIGPIPE would end the process if a refusal closed the pipe.
        std::io::copy(&mut reader, &mut std::io::sink()).unwrap();
        output.ok()
    })
}

fn is_json_lines(output: &[u8]) -> bool {
    let is_object = |line| serde_json::from_slice::<HashMap<String, IgnoredAny>>(line).is_ok();
    output.split_inclusive(|byte| *byte == b'\n').all(is_object)
}

/// The header ends with the delimiter and `error`.
fn is_table(output: &[u8]) -> bool {
    let ends = output.windows(7).filter(|it| matches!(&it[1..], b"error\n" | b"error\r"));
    ends.map(|end| widths(output, end[0]))
        .any(|widths| widths[0] > 1 && widths.iter().all(|width| *width == widths[0]))
}

fn widths(mut text: &[u8], delimiter: u8) -> Vec<usize> {
    let mut reader = ReaderBuilder::new().delimiter(delimiter).build();
    let (mut widths, mut cells) = (Vec::new(), 0);
    loop {
        let (result, read, _) = reader.read_field(text, &mut [0; 256]);
        text = &text[read..];
        match result {
            ReadFieldResult::Field { record_end: true } => {
                widths.push(std::mem::take(&mut cells) + 1)
            }
            ReadFieldResult::Field { .. } => cells += 1,
            ReadFieldResult::End => return widths,
            _ => {}
        }
    }
}

type Fields = Vec<(&'static str, String)>;

/// A row for each command, in their order.
fn rows() -> [Fields; COMMANDS.len()] {
    let made = |batch| hex::encode(warpseal_cpu::run_batch(batch).unwrap().values().as_bytes());
    let text: Column = ["hello"].into_iter().collect();
    let sign = |scheme: Scheme| {
        let inputs = warpseal::Inputs::messages(scheme.default_hash(), text.clone());
        Batch::sign(scheme, key(scheme.key_type()), inputs)
    };
    let signature = |format| made(sign(Scheme::EcdsaSecp256k1).signature_format(format));
    let public = |key_type| hex::encode(key(key_type).public_key().to_der());
    let secret = hex::encode(key(KeyType::Secp256k1).danger_secret_bytes());
    let (hello, bytes) = (|| ("text", "hello".to_owned()), ("message", hex::encode("hello")));
    let digest = ("digest", hex::encode(warpseal::Hash::Sha256.digest(b"hello").unwrap()));
    [
        vec![bytes, digest, ("hash", "sha256".into()), ("Private Key", secret)],
        vec![
            hello(),
            ("signature", signature(warpseal::SignatureFormat::Der)),
            ("publicKey", public(KeyType::Secp256k1)),
        ],
        vec![
            hello(),
            ("signature", signature(warpseal::SignatureFormat::Fixed)),
            ("recovery_id", "27".into()),
            ("address", "00".repeat(20)),
        ],
        vec![("message", "aGVsbG8=".into()), ("context", "YQ".into())],
        vec![("note", "=1+1".into())],
        vec![("peer_public_key", public(KeyType::P256))],
        vec![("ciphertext", made(Batch::encrypt(Scheme::Sm2, key(KeyType::Sm2), text.clone())))],
        vec![
            hello(),
            ("signature", made(sign(Scheme::RsaPss))),
            ("public_key", public(KeyType::Rsa)),
            ("salt_length", "32".into()),
            ("mgf1_hash", "sha256".into()),
        ],
        vec![
            ("transaction", hex::encode(&transactions::seeds()[1])),
            ("r", "09".repeat(32)),
            ("s", format!("0x5{}", "05".repeat(30))),
            ("v", "0x25".into()),
        ],
        vec![("token", String::from_utf8(tokens::seeds().remove(0)).unwrap())],
    ]
}

pub fn csv_seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (command, row) in (0..).zip(rows()) {
        let (names, values): (Vec<_>, Vec<_>) = row.into_iter().unzip();
        for (way, above, comma, end) in [
            (0, "", ",", "\n"),
            (25, "\u{feff}sep=;\r\n", ";", "\r\n"),
            (0, "Title\r\r", "\t", "\r"),
        ] {
            let (names, values) = (names.join(comma), values.join(comma));
            let rows = format!("1{comma}{values}{end}\"a \"\"b\"\"{end}c\"{comma}{values}{end}");
            let file = format!("{above}id{comma}{names}{end}{rows}");
            seeds.push([&[command, way], file.as_bytes()].concat());
        }
    }
    seeds
}

pub fn json_seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    let commands = (0..).zip(rows()).zip(COMMANDS);
    for ((command, row), _) in commands.filter(|(_, words)| !words.contains("--escape-formulas")) {
        let members: String =
            row.iter().map(|(name, value)| format!(",{name:?}:{value:?}")).collect();
        for (way, end) in [(0, "\n"), (19, "\r\n")] {
            let file =
                format!(r#"{{"id":1{members}}}{end}{{"\u00e9":[null,{{"a":"\n"}}]{members}}}"#);
            seeds.push([&[command, way], file.as_bytes()].concat());
        }
    }
    seeds
}
