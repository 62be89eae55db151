//! `bench`, on whatever this machine has.

use serde_json::json;

use crate::{Folder, lines};

#[test]
fn bench_prints_checked_rows() {
    let folder = Folder::new();
    let rows = folder
        .warpseal(
            "bench --json --duration 0.3 ecdsa-p256/verify server/sign-lone server/transit-single \
             server/kms-single",
        )
        .rows(0);
    let names: Vec<_> = rows.iter().map(|row| row["name"].as_str().unwrap()).collect();
    assert_eq!(
        names,
        [
            "ecdsa-p256/verify",
            "ecdsa-p256/verify-known-key",
            "ecdsa-p256/verify-1024",
            "server/sign-lone",
            "server/transit-single",
            "server/kms-single"
        ]
    );
    for row in &rows {
        assert!(
            ["batch", "ops_per_s", "checked"]
                .iter()
                .all(|field| row[field].as_f64().unwrap() > 0.0),
            "{row}"
        );
        assert!(row["backend"].is_string() && row["device"].is_string());
    }
    assert!(rows[3]["p50_us"].as_f64().unwrap() <= rows[3]["p99_us"].as_f64().unwrap());
    folder.warpseal("bench nothing").refused("ecdsa-p256/sign");
}

#[test]
fn sizes_are_timed_one_batch_at_a_time_and_smallest_first() {
    let folder = Folder::new();
    let bench = "bench --json --duration 0.01 --verify-signatures --batch 33,1,33";
    let rows = folder.warpseal(&format!("{bench} ecdsa-p256/sign$ sm2/add")).rows(0);
    let shapes =
        rows.iter().map(|it| format!("{} {} {}", it["name"], it["batch"], it["in_flight"]));
    let due = ["ecdsa-p256/sign", "sm2/add"].map(|it| [1, 33].map(|n| format!("{it:?} {n} 1")));
    assert_eq!(shapes.collect::<Vec<_>>(), due.concat());
    assert!(rows.iter().all(|row| row["p99_us"].is_f64() && row["checked"] != 0), "{rows:?}");

    folder.warpseal("bench --batch 1 psi").refused("with these flags");
    folder.warpseal("bench --rate 1 ecdsa").refused("server/sign-at-rate");
    folder.warpseal("bench --batch 0").refused("--batch");
}

#[test]
fn a_run_is_compared_with_a_file_however_it_was_saved() {
    let folder = Folder::new();
    let bench = |flags: &str| {
        folder.warpseal(&format!("bench ecdsa-p256/sign$ --duration 0.01 --batch 2 {flags}"))
    };
    let mut row = bench("--json").rows(0).remove(0);
    (row["ops_per_s"], row["device"]) = (json!(1e15), json!("an older card"));
    let mut other = row.clone();
    (other["batch"], other["ops_per_s"]) = (json!(3), json!(7));
    let plain = lines(&[row.clone(), other.clone()]);

    let utf16 = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [
        plain.clone().into_bytes(),
        utf16,
        format!("\u{feff}SKIPPED a note\r\n\r\n  {row}\r\n{other}").into(),
        format!("{row:#}\n{other:#}").into(),
        format!("{:#}", json!([row, other])).into(),
    ] {
        folder.write("saved", saved);
        assert_eq!(bench("--json --compare saved").rows(0)[0]["saved_ops_per_s"], 1e15);
    }
    let table = bench("--compare saved").ok();
    assert!(table.contains("saved on an older card") && table.contains("-100.0%"), "{table}");

    folder.write("saved", lines(&[other]));
    let unmatched = bench("--json --compare saved");
    assert!(unmatched.err.contains("no saved row") && !unmatched.ok().contains("saved_"));

    for (saved, cause) in [
        (&*table, "saved is not the output of `warpseal bench --json`: it has no rows"),
        ("", "no rows"),
        (&plain[..plain.len() - 9], "line 2: EOF"),
        (r#"{"requests": 1, "ops_per_s": 2}"#, "line 1: missing field `name`"),
        (&plain.replace("/sign", "/verify"), "none of the rows"),
    ] {
        folder.write("saved", saved);
        bench("--compare saved").refused(cause);
    }
    bench("--compare missing").refused("cannot read missing");
}

#[test]
fn the_cpu_tier_is_set_beside_its_libraries() {
    let names = "cpu/ecdsa-p256/sign$ cpu-portable/ed25519/sign";
    let rows = Folder::new().warpseal(&format!("bench --json --duration 0.01 {names}")).rows(0);
    assert_eq!(rows.len(), 2);
    for row in rows {
        assert!(row["backend"] == "cpu" && row["batch"] == 4096, "{row}");
        assert!(row["of_library"].as_f64().unwrap() > 0.0 && row["checked"].as_u64().unwrap() > 0);
    }
}
