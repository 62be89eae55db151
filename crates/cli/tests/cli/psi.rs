//! Private set intersection, as two people run it.

use std::os::unix::fs::PermissionsExt;

use crate::Folder;

const REQUEST: &str = "psi request ours.txt --secret secret -o request";
const RESPOND: &str = "psi respond theirs.txt --request request -o response";
const FINISH: &str = "psi finish --secret secret --response response";

fn with_sets(ours: impl AsRef<[u8]>, theirs: impl AsRef<[u8]>) -> Folder {
    let folder = Folder::new();
    folder.write("ours.txt", ours);
    folder.write("theirs.txt", theirs);
    folder
}

fn intersect(folder: &Folder, flags: &str) -> String {
    folder.warpseal(REQUEST).ok();
    folder.warpseal(&format!("{RESPOND} {flags}")).ok();
    folder.warpseal(FINISH).ok()
}

#[test]
fn three_steps_give_the_common_lines_or_only_their_number() {
    let folder = with_sets("oak\nash\nelm\noak\n", "yew\nelm\noak\nelm\nAsh\nash \n");
    assert_eq!(intersect(&folder, ""), "oak\nelm\n");
    assert_eq!(intersect(&folder, "--size-only"), "2\n");
}

#[test]
fn line_ends_encodings_and_empty_sets_do_not_matter() {
    let utf16 = "\u{feff}café\r\n\r\nb\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    for ours in [utf16.collect(), Vec::from("\u{feff}café\n\nb"), "café\rb\r".into()] {
        assert_eq!(intersect(&with_sets(ours, "b\r\n\nc\ncafé"), ""), "café\nb\n");
    }
    for (ours, theirs) in [("", "a\n"), ("a\n", "\n"), ("", "")] {
        assert_eq!(intersect(&with_sets(ours, theirs), ""), "");
        assert_eq!(intersect(&with_sets(ours, theirs), "--size-only"), "0\n");
    }
    with_sets("a\0\n\0", "").warpseal(REQUEST).refused("UTF-16 without a byte-order mark");
    assert!(with_sets(b"caf\xe9\n", "").warpseal(REQUEST).err.contains("is not UTF-8"));
}

#[test]
fn the_secret_is_private_never_replaced_and_deleted_only_by_success() {
    let folder = with_sets("a\nb\n", "b\n");
    folder.warpseal("psi request ours.txt --secret secret -o secret").refused("would replace");
    folder.warpseal("psi request ours.txt --secret secret -o ours.txt").refused("would replace");
    folder.warpseal(REQUEST).ok();
    assert_eq!(folder.path("secret").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    folder.warpseal(REQUEST).refused("secret exists");

    folder.warpseal("psi request ours.txt --secret other -o secret").refused("which is a secret");
    folder.warpseal("psi request ours.txt --secret other -o request2").ok();
    folder.warpseal("psi respond theirs.txt --request request2 -o response").ok();
    folder.warpseal(FINISH).refused("answers another request");
    folder.warpseal("psi finish --secret secret --response request").refused("is a request");
    folder.warpseal("psi respond theirs.txt --request secret -o x").refused("is a secret");
    folder.warpseal("psi respond request --request theirs.txt -o x").refused("is not text");

    folder.warpseal(RESPOND).ok();
    let response = folder.read("response");
    folder.write("response", &response[..response.len() - 1]);
    folder.warpseal(FINISH).refused("cut short");
    folder.write("response", response);
    folder.warpseal(&format!("{FINISH} -o missing/common")).refused("cannot write");

    folder.warpseal(&format!("{FINISH} -o common")).ok();
    assert_eq!(folder.text("common"), "b\n");
    folder.warpseal(FINISH).refused("cannot read secret");
}

#[test]
fn files_of_the_first_format_still_open() {
    let folder = with_sets("", "elm\nyew\n");
    folder.write("secret", include_bytes!("first-psi/secret"));
    folder.write("response", include_bytes!("first-psi/response"));
    assert_eq!(folder.warpseal(FINISH).ok(), "oak\n");

    folder.write("secret", include_bytes!("first-psi/secret"));
    folder.write("request", include_bytes!("first-psi/request"));
    folder.warpseal(RESPOND).ok();
    assert_eq!(folder.warpseal(FINISH).ok(), "elm\n");
}

#[test]
fn the_benchmark_checks_its_intersection() {
    let rows = Folder::new().warpseal("bench psi --json --duration 0.01").rows(0);
    assert_eq!(rows[0]["checked"], 2 * rows[0]["batch"].as_u64().unwrap());
}
