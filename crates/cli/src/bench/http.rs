//! A load of Transit's or AWS KMS's requests over plain HTTP. Each connection waits for its reply.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use warpseal::{Batch, Column, Inputs, PublicKey, SignatureFormat, Status};
use warpseal_core::Work;

use super::{data, kms, parallel};
use crate::load::{Report, Shape};

/// How many distinct requests each connection goes round.
const REQUESTS: usize = 4;

/// After this they are made anew, since AWS KMS's signatures expire.
const FRESH: Duration = Duration::from_secs(120);

pub enum Api {
    /// With a token.
    Transit(String),
    Kms(kms::AccessKey),
}

pub struct Target {
    pub address: SocketAddr,
    pub api: Api,
    /// That of the shape's first key.
    pub key: PublicKey,
}

struct Request {
    bytes: Vec<u8>,
    digests: Inputs,
}

/// What one connection saw while the load was measured.
#[derive(Default)]
struct Record {
    latencies: Vec<f64>,
    /// Its last reply, with the digests that were sent.
    sample: Option<(Inputs, Vec<u8>)>,
    wrong: u64,
}

pub fn measure(shape: &Shape, target: &Target) -> Result<Report> {
    let threads = crate::cores().div_ceil(2).min(shape.connections);
    let start = Instant::now() + shape.warm_up;
    let drive = |thread| -> Result<Vec<Record>> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let connections =
            (thread..shape.connections).step_by(threads).map(|_| converse(shape, target, start));
        runtime.block_on(try_join_all(connections))
    };
    let records = parallel::map(0..threads, drive)?;

    let (mut report, mut latencies) = (Report::default(), Vec::new());
    for Record { latencies: own, sample, wrong } in records.into_iter().flatten() {
        latencies.extend(own);
        report.wrong += wrong;
        match sample.map(|(digests, reply)| confirms(shape, target, &digests, &reply)) {
            Some(Some(true)) => report.checked += 1,
            Some(_) => report.wrong += 1,
            None => {}
        }
    }
    ensure!(!latencies.is_empty(), "no request was answered in time");
    latencies.sort_by(f64::total_cmp);
    [report.p50_us, report.p99_us] =
        [50, 99].map(|percent| latencies[latencies.len() * percent / 100]);
    report.ops_per_s = (latencies.len() * shape.items) as f64 / shape.duration.as_secs_f64();
    Ok(report)
}

async fn converse(shape: &Shape, target: &Target, start: Instant) -> Result<Record> {
    let make = || (0..REQUESTS).map(|_| request(shape, target)).collect::<Result<Vec<_>>>();
    let (mut requests, mut made) = (make()?, Instant::now());
    let mark = if matches!(target.api, Api::Kms(_)) { "\"Signature\"" } else { "vault:v1:" };
    let mut stream = TcpStream::connect(target.address).await?;
    stream.set_nodelay(true)?;
    let (mut record, mut reply, end) =
        (Record::default(), Vec::with_capacity(16 << 10), start + shape.duration);
    for index in (0..REQUESTS).cycle() {
        let (request, sent) = (&requests[index], Instant::now());
        stream.write_all(&request.bytes).await?;
        reply.clear();
        let body = loop {
            ensure!(stream.read_buf(&mut reply).await? > 0, "the server closed a connection");
            if let Some(body) = whole_body(&reply) {
                break body;
            }
        };
        let now = Instant::now();
        let is_right =
            reply.starts_with(b"HTTP/1.1 200") && body.matches(mark).count() == shape.items;
        record.wrong += u64::from(!is_right);
        if now >= end {
            record.sample = Some((request.digests.clone(), body.into()));
            break;
        }
        if now >= start && is_right {
            record.latencies.push((now - sent).as_secs_f64() * 1e6);
        }
        if now - made > FRESH {
            (requests, made) = (make()?, now);
        }
    }
    Ok(record)
}

fn request(shape: &Shape, target: &Target) -> Result<Request> {
    let digests = data::digests(shape.scheme, shape.items)?;
    let (key, address) = (&shape.keys[0], target.address);
    let (head, body) = match &target.api {
        Api::Kms(access) => kms::sign_request(address, access, key, digests.column().as_bytes()),
        Api::Transit(token) => {
            let mut items: Vec<_> = digests
                .column()
                .iter()
                .map(|it| json!({"input": BASE64_STANDARD.encode(it)}))
                .collect();
            let mut body =
                if shape.items == 1 { items.remove(0) } else { json!({"batch_input": items}) };
            body["prehashed"] = true.into();
            let head = format!(
                "POST /v1/transit/sign/{key} HTTP/1.1\r\nHost: {address}\r\nX-Vault-Token: {token}"
            );
            (head, body.to_string())
        }
    };
    Ok(Request {
        bytes: format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).into(),
        digests,
    })
}

fn whole_body(reply: &[u8]) -> Option<&str> {
    let (head, body) = str::from_utf8(reply).ok()?.split_once("\r\n\r\n")?;
    let len = head.lines().find_map(|line| line.strip_prefix("content-length: "))?;
    (len.parse() == Ok(body.len())).then_some(body)
}

/// Whether a library that the server does not use accepts one of a reply's signatures.
fn confirms(shape: &Shape, target: &Target, digests: &Inputs, reply: &[u8]) -> Option<bool> {
    let (reply, index): (Value, _) =
        (serde_json::from_slice(reply).ok()?, fastrand::usize(..shape.items));
    let result =
        if shape.items == 1 { &reply["data"] } else { &reply["data"]["batch_results"][index] };
    let signature = match target.api {
        Api::Transit(_) => result["signature"].as_str()?.strip_prefix("vault:v1:")?,
        Api::Kms(_) => reply["Signature"].as_str()?,
    };
    let signature = BASE64_STANDARD.decode(signature).ok()?;
    let digest = Inputs::digests(digests.hash(), digests.column().slice(index..index + 1));
    let check =
        Batch::verify(shape.scheme, &target.key, digest, [signature].iter().collect::<Column>());
    let work = Work::new(check.signature_format(SignatureFormat::Der)).ok()?;
    Some(warpseal_cpu::confirm_independently(&work, 0, Status::Ok, &[]))
}
