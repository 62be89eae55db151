//! What takes minutes: 100 million rows through `batch`. Each test prints its figures.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

const ROWS: usize = 100_000_000;

/// The first row of each block is valid. The others have a signature of zeros, which the engine
/// refuses without arithmetic, or a CPU would need hours.
const BLOCK: usize = 10_000;

/// RFC 6979, A.2.5.
const DIGEST: &str = "af2bdbe1aa9b6ec1e2ade1d694f41fc71a831d0268e9891562113d8a62add1bf";
const PUBLIC_KEY: &str = "3059301306072a8648ce3d020106082a8648ce3d03010703420004\
                          60fed4ba255a9d31c961eb74c6356d68c049b8923b61fa6ce669622e60f29fb6\
                          7903fe1008b8bc99a41ae9e95628bc64f2f1b20c2d7e9f5177a3c294d4462299";
const SIGNATURE: &str = "efd48b2aacb6a8fd1140dd9cd45e81d69d2c877b56aaf991c34d0ea84eaf3716\
                         f7cb1c942d657c41d436c7a1b6e29f65f3e900dbb9aff4064dc4ab2f843acda8";

/// `row` gives a line of the input from an id and a signature, and `answer` that of the output.
fn soak(header: &str, row: fn(usize, &str) -> String, answer: fn(&str, bool) -> String) {
    let mut key = tempfile::NamedTempFile::new().unwrap();
    key.write_all(&hex::decode(PUBLIC_KEY).unwrap()).unwrap();
    let zeros = "0".repeat(SIGNATURE.len());
    let rows: Vec<_> =
        (0..BLOCK).map(|id| row(id, if id == 0 { SIGNATURE } else { &zeros })).collect();
    let answers: Vec<_> = rows.iter().enumerate().map(|(id, row)| answer(row, id == 0)).collect();

    let mut command = Command::new(env!("CARGO_BIN_EXE_warpseal"));
    command.args(["batch", "verify", "--scheme", "ecdsa-p256", "--key"]).arg(key.path());
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (start, block, input) =
        (Instant::now(), rows.join("\n") + "\n", child.stdin.take().unwrap());
    let output = child.stdout.take().unwrap();
    // The input stays open, so that the process is still there to be measured.
    let status = std::thread::scope(|scope| {
        scope.spawn(|| {
            (&input).write_all(header.as_bytes()).unwrap();
            (0..ROWS / BLOCK).for_each(|_| (&input).write_all(block.as_bytes()).unwrap());
        });
        let lines = BufReader::with_capacity(1 << 16, output).lines().skip(header.lines().count());
        let due = answers.iter().cycle().take(ROWS);
        assert_eq!(due.zip(lines).map(|(due, line)| assert_eq!(&line.unwrap(), due)).count(), ROWS);
        std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap()
    });
    drop(input);
    assert_eq!(child.wait().unwrap().code(), Some(1));

    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let peak = kib.trim_end_matches("kB").trim().parse::<u64>().unwrap() >> 10;
    println!("{ROWS} rows in {:.0?} and {peak} MiB", start.elapsed());
    assert!(peak < 1024);
}

#[test]
fn csv_streams_in_under_a_gibibyte() {
    soak(
        "id,digest,signature\n",
        |id, signature| format!("\"row, {id}\",{DIGEST},{signature}"),
        |row, valid| format!("{row},{valid},"),
    );
}

#[test]
fn json_lines_stream_in_under_a_gibibyte() {
    soak(
        "",
        |id, signature| format!(r#"{{"id":{id},"digest":"{DIGEST}","signature":"{signature}"}}"#),
        |row, valid| format!(r#"{},"valid":{valid}}}"#, row.trim_end_matches('}')),
    );
}
