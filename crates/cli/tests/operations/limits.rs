//! The table of docs/limits.md, on real processes. Each refusal must name its cause, and come within
//! caps on memory and on processor time, which unlike the clock does not depend on other tests.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Instant;

use warpseal_client::{Batch, Code, Column, Hash, Inputs, KeyName, KeyType, Keys, NewKey, Scheme};
use warpseal_wire::FrameType;
use warpseal_wire::admin::{Act, Der};

use crate::support::raw::{Raw, WITH_TRANSIT, header, post, post_with};
use crate::support::usage::Usage;
use crate::support::{Node, Ran, Site, wait_until};

const MIB: usize = 1 << 20;
const CAP_MIB: usize = 384;
const CAP_SECONDS: usize = 5;

/// More than the cap, so that whatever holds all of such a file fails.
const HUGE: usize = 2 * CAP_MIB * MIB;

const SIGN: &str = "batch sign --scheme ed25519 --key key --backend cpu rows";

/// Runs a command that is killed at either cap. It has one core, since each has threads of its own.
fn capped(site: &Site, arguments: &str) -> Ran {
    let core = rustix::thread::sched_getcpu();
    let caps = format!("--data={} --cpu={CAP_SECONDS} taskset -c {core}", CAP_MIB * MIB);
    let program = [env!("CARGO_BIN_EXE_warpseal")];
    Ran::of(site.command("prlimit", caps.split(' ').chain(program).chain(arguments.split(' '))))
}

#[track_caller]
fn assert_within_caps(node: &Node) {
    let used = Usage::of(&node.child);
    assert!(used.mebibytes < CAP_MIB as f64 && used.seconds < CAP_SECONDS as f64, "{used:?}");
}

/// A file with zero bytes between `start` and `end`, which take no room on the disk.
fn sparse(site: &Site, name: &str, (start, zeros, end): (&str, usize, &str)) {
    site.write(name, start);
    let file = File::options().write(true).open(site.path(name)).unwrap();
    file.write_all_at(end.as_bytes(), (start.len() + zeros) as u64).unwrap();
}

fn with_key() -> Site {
    let site = Site::empty();
    site.run("keygen ed25519 -o key").ok();
    site
}

fn serving(settings: &[(&'static str, &str)]) -> (Site, Node) {
    let mut site = Site::new("");
    site.run("key create k --type p256 --data data").ok();
    site.environment.extend(settings.iter().map(|(name, value)| (*name, value.to_string())));
    let node = site.serve_with(&format!("{WITH_TRANSIT} --threads 2"));
    site.environment.push(("WARPSEAL_SERVER", node.address.clone()));
    (site, node)
}

/// Its time has run out, so that nothing is computed.
fn frame(keys: Keys, messages: Column) -> Vec<u8> {
    let batch = Batch::sign(Scheme::EcdsaP256, keys, Inputs::messages(Hash::Sha256, messages));
    let mut frame = Vec::new();
    warpseal_wire::encode_batch(&mut frame, 1, &batch.deadline(Instant::now()));
    frame
}

fn act_frame(json: &str) -> Vec<u8> {
    let field = [&[1, 0][..], &(json.len() as u32).to_le_bytes(), json.as_bytes()].concat();
    [header(FrameType::ADMINISTER, field.len()), field].concat()
}

#[test]
fn frames_batches_and_acts() {
    let (site, node) = serving(&[]);
    let token = site.run("token create --allow all").ok();
    let send = |frame: &[u8]| Raw::greeted(&node, token.trim()).send(frame);
    let of_items = |items| frame(Keys::one("k"), vec![[0; 1]; items].into());
    let overhead = of_items(1).len() - warpseal_wire::HEADER_LEN - 1;
    let longest = frame(Keys::one("k"), [vec![0; 16 * MIB - overhead]].iter().collect());
    for frame in [of_items(65_536), longest] {
        assert_eq!(send(&frame).frame().0, FrameType::RESULTS);
    }

    Raw::open(&node).send(&header(FrameType::HELLO, 4097)).refused(Code::Unauthenticated, "4096");
    for len in [16 * MIB + 1, u32::MAX as usize] {
        send(&header(FrameType::BATCH, len)).refused(Code::TooLarge, "the limit is 16777216");
    }
    send(&of_items(65_537)).refused(Code::TooLarge, "the limit is 65536");
    let keys = Keys::indexed(vec![KeyName::new("k"); 65_537], [0]);
    send(&frame(keys, vec![[0; 1]].into())).refused(Code::TooLarge, "more than 65536 keys");
    send(&act_frame(&" ".repeat(64 << 10))).refused(Code::TooLarge, "64 KiB");
    let deep = format!(r#"{{"key.update":{{"name":"k","options":{{"x":{}"#, "[".repeat(60_000));
    send(&act_frame(&deep)).refused(Code::InvalidRequest, "cannot be read");
    assert_within_caps(&node);
}

#[test]
fn transit_heads_bodies_and_nesting() {
    let (site, node) = serving(&[]);
    let sign = |members: &str| post(&site, "sign/k", &format!(r#"{{"input":""{members}}}"#));
    let nested =
        |depth: usize| format!(r#","a":{}{}"#, "[".repeat(depth - 1), "]".repeat(depth - 1));
    let members = |count: usize| r#","a":1"#.repeat(count - 1);
    for members in [nested(16), members(64), " ".repeat(16 * MIB - 12)] {
        assert_eq!(sign(&members).0, 200);
    }
    let items = format!(r#","batch_input":[{}1]"#, "1,".repeat(65_536));
    for ((status, body), due, cause) in [
        (sign(&nested(17)), 400, "nested more than 16"),
        (sign(&nested(4 * MIB)), 400, "nested more than 16"),
        (sign(&members(65)), 400, "up to 64 members"),
        (sign(&members(2 * MIB)), 400, "up to 64 members"),
        (sign(&items), 400, "up to 65536 items"),
        (post_with(&site, "sign/k", "Content-Length: 16777217\r\n\r\n"), 413, "16777216 bytes"),
        (post_with(&site, "sign/k", &format!("A: {}\r\n\r\n", "a".repeat(MIB))), 431, ""),
    ] {
        assert!(status == due && body.contains(cause), "{status} {body}");
    }
    assert_within_caps(&node);
}

#[test]
fn unfinished_frames_hold_no_more_than_their_tenants_memory() {
    let (site, node) = serving(&[("WARPSEAL_SERVER_MEMORY_BYTES", "67108864")]);
    let unfinished = [header(FrameType::BATCH, 16 * MIB), vec![1; 16 * MIB - 1]].concat();
    let hold = |_| Raw::greeted(&node, &site.token).send(&unfinished);
    let mut held = Vec::from_iter((0..HUGE / unfinished.len()).map(hold));
    held.drain(2..).for_each(|raw| raw.refused(Code::Busy, "all the memory"));
    drop(held);
    wait_until(|| node.client().sign("k", Column::from_iter(["text"])).is_ok());
    assert_within_caps(&node);
}

#[test]
fn connections_and_idle_time() {
    let (site, node) = serving(&[("WARPSEAL_SERVER_CONNECTIONS", "8")]);
    let held = [(); 8].map(|()| Raw::greeted(&node, &site.token));
    let mut hello = Vec::new();
    warpseal_wire::encode_hello(&mut hello, 1, &site.token);
    for _ in 0..500 {
        Raw::open(&node).send(&hello).refused(Code::Busy, "the limit is 8 connections");
    }
    assert_within_caps(&node);
    drop(held);

    let (site, node) = serving(&[("WARPSEAL_SERVER_IDLE_TIME", "1s")]);
    Raw::greeted(&node, &site.token).refused(Code::TimedOut, "idle");
    assert_within_caps(&node);
}

#[test]
fn keys_versions_names_and_grants() {
    let (site, node) = serving(&[("WARPSEAL_STORE_KEYS_PER_TENANT", "2")]);
    let client = &mut node.client();
    let mut create = |name: &str| client.admin().create_key(NewKey::generate(name, KeyType::P256));
    assert!(create(&"n".repeat(129)).unwrap_err().to_string().contains("1 to 128"));
    create(&"n".repeat(128)).unwrap();
    assert_eq!(create("third").unwrap_err().code(), Some(Code::TooLarge));
    site.run("key create third --type p256 --data data").refused("the limit of 2 keys");

    let certificates = vec![Der(vec![0; (16 << 10) + 1])];
    let mut frame = Vec::new();
    Act::CertifyKey { name: "k".into(), version: 0, certificates }.encode(&mut frame, 1);
    Raw::greeted(&node, &site.token).send(&frame).refused(Code::TooLarge, "16 KiB");
    site.run(&format!("token create{}", " --allow sign:a".repeat(65))).refused("up to 64 grants");
    assert_within_caps(&node);

    (1..1024).for_each(|_| drop(client.admin().rotate_key("k", None).unwrap()));
    site.run("key rotate k").refused("has 1024 versions");
}

#[test]
fn rows_of_json_lines() {
    let site = with_key();
    let row = |more: &str| format!("{{\"text\":\"a\"{more}}}\n");
    let members = |count: usize| row(&",\"\":1".repeat(count - 1));
    let deep = row(&format!(",\"a\":{}{}", "[".repeat(4 * MIB), "]".repeat(4 * MIB)));
    let rows = [members(16_384), members(16_385), members(3 * MIB), deep].concat();
    sparse(&site, "rows", (&rows, HUGE, &format!("\n{}", row(""))));
    let ran = capped(&site, SIGN);
    let error = |line: &str| line.split_once(r#""error":"#).map(|(_, why)| why.to_owned());
    let errors = Vec::from_iter(ran.out.lines().map(error).map(Option::unwrap_or_default));
    let due = [
        "",
        r#""line 2: more than 16384 members"}"#,
        r#""line 3: more than 16384 members"}"#,
        "",
        r#""line 5: longer than 16 MiB"}"#,
        "",
    ];
    assert!(ran.code == 1 && errors == due, "{errors:?} {}", ran.err);
}

#[test]
fn rows_of_csv() {
    let site = with_key();
    let sign = |text: String| {
        site.write("rows", text);
        capped(&site, SIGN)
    };
    let table = |columns: usize| format!("text{0}\na{0}\n", ",c".repeat(columns - 1));
    sign(table(16_384)).ok();
    sign(table(16_385)).refused("more than 16384 columns");
    for first in ["a", "\"a\""] {
        let ran = sign(format!("text,id\n{first}{}\nb,2\n", ",".repeat(15 * MIB)));
        assert!(ran.err.contains("more than 16384 cells") && ran.err.contains("1 done, 1 failed"));
    }
    // Short rows are filled up to the header's width.
    site.write("rows", table(16_384) + &"a\n".repeat(10_000));
    capped(&site, &format!("{SIGN} -o /dev/null")).ok();
    sign(format!("{}\ntext\na\n", "A title\n".repeat(100))).ok();
    sign(format!("{}\ntext\na\n", "A title\n".repeat(101))).refused("no header");
    for (start, cause) in [("text\n", "longer than 16 MiB"), ("text\n\"", "within 16 MiB")] {
        sparse(&site, "rows", (start, HUGE, "\n"));
        capped(&site, SIGN).refused(cause);
    }

    site.run("keygen sm2 -o sm2").ok();
    site.write("rows", format!("plaintext\n{}\n", "00".repeat(4 * MIB + 1)));
    let ran = capped(&site, "batch encrypt --scheme sm2 --key sm2 --backend cpu rows");
    assert!(ran.code == 1 && ran.err.contains("longer than 4 MiB"), "{ran:?}");
}

#[test]
fn files_of_the_other_commands() {
    let site = with_key().initialised("");
    sparse(&site, "huge", ("", 16 << 30, "\n"));
    site.write("deep", format!("{{\"kty\":\"EC\",{}", "\"keys\":[{".repeat(100_000)));
    site.write("set", "a\n");
    for (command, cause) in [
        ("pubkey /dev/zero", "larger than 1 MiB"),
        ("pubkey deep", "malformed"),
        ("verify --key key --signature /dev/zero set", "larger than 1 MiB"),
        ("serve --config /dev/zero", "larger than 1 MiB"),
        ("sign --key key huge -o out", "up to 1 GiB"),
        ("restore huge --data data", "over 64 MiB"),
        ("psi request huge --secret secret -o out", "larger than 16 GiB"),
        ("psi request /dev/zero --secret secret -o out", "is not text"),
        ("psi respond set --request /dev/zero -o out", "not made by warpseal psi"),
        ("psi finish --secret huge --response set -o out", "larger than 16 GiB"),
    ] {
        capped(&site, command).refused(cause);
    }
    // What is within a limit, but beyond the memory, is an error too.
    sparse(&site, "large", ("warpseal psi\0", HUGE, "\n"));
    capped(&site, "sign --key key large -o out").refused("out of memory");
    capped(&site, "psi respond set --request large -o out").refused("memory");
}
