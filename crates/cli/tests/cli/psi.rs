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
    intersect_with(folder, "", flags)
}

fn intersect_with(folder: &Folder, request_flags: &str, respond_flags: &str) -> String {
    folder.warpseal(&format!("{REQUEST} {request_flags}")).ok();
    folder.warpseal(&format!("{RESPOND} {respond_flags}")).ok();
    folder.warpseal(FINISH).ok()
}

#[test]
fn three_steps_give_the_common_lines_or_only_their_number() {
    let folder = with_sets("oak\nash\nelm\noak\n", "yew\nelm\noak\nelm\nAsh\n");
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
    let folder = with_sets(b"a\r\ncaf\xe9\r\n", "");
    folder.warpseal(REQUEST).refused("line 2: it is not UTF-8");
    let exact = folder.warpseal(&format!("{REQUEST} --exact"));
    assert!(exact.code == 0 && exact.err.contains("is not UTF-8"), "{exact:?}");
}

#[test]
fn items_match_as_people_write_them_unless_the_request_is_exact() {
    let folder = with_sets(
        "A@Example.org\n\"Smith, Jo\"\nb@example.org \ncafe\u{301}\nOak\n  \nelm\na@example.org\n",
        "\"a@example.org\"\nSmith, Jo\nB@EXAMPLE.ORG\ncafé\noak\n  \nelm\n",
    );
    let due = "A@Example.org\n\"Smith, Jo\"\nb@example.org \ncafe\u{301}\nelm\n";
    assert_eq!(intersect(&folder, ""), due);
    assert_eq!(intersect(&folder, "--size-only"), "5\n");
    assert_eq!(intersect_with(&folder, "--exact", ""), "  \nelm\n");
}

#[test]
fn a_file_of_several_columns_is_refused_on_either_side() {
    for table in [
        "who,address\nAnn,a@example.org\n",
        "1;a@example.org\r\n2;b@example.org",
        "Members\n\n1\ta@example.org\n2\tb@example.org\n",
        "\"1\"|\"a@example.org\"\n",
        "a@example.org,\nb@example.org,\n",
        "Email,Note\na@example.org\nb@example.org\n",
        "\"a@example.org\n\"\n",
    ] {
        let folder = with_sets(table, table);
        folder.warpseal(REQUEST).refused("--column");
        assert!(!folder.path("secret").exists());
        folder.warpseal(&format!("{REQUEST} --lines")).ok();
        folder.warpseal(RESPOND).refused("--column");
    }
    let folder = with_sets("Smith, Jo\nDoe, Al\n", "Doe, Al\n");
    assert_eq!(intersect_with(&folder, "--lines", "--lines"), "Doe, Al\n");
    assert_eq!(intersect_with(&folder, "--exact", ""), "Doe, Al\n");

    folder.warpseal(&format!("{REQUEST} --exact")).ok();
    folder.write("theirs.txt", "id,email\n1,a@example.org\n");
    folder.warpseal(RESPOND).refused("--column");
    folder.write("theirs.csv", "1,a@example.org\n");
    folder.warpseal("psi respond theirs.csv --request request -o response").refused("--column");
}

#[test]
fn a_column_of_csv_is_a_set() {
    let ours = "id,E-Mail,note\n1,A@Example.org,\"two\nlines\"\n2,,\n3\n4,\"b, c\",\n5,\"d\n\",x\n";
    for theirs in [
        "mail\na@example.org\n\"b, c\"\nd\nE-Mail",
        "\u{feff}sep=;\r\nMail\r\n\r\nx;\"mail\"\r\n1;a@example.org\r\n;\r\n2;b, c\r\n3; d ;\r\n",
        "mail\tx\ra@example.org\tmail\rmail\tx\rb, c\t\rd\t\r",
    ] {
        let found = intersect_with(&with_sets(ours, theirs), "--column e-mail", "--column mail");
        assert_eq!(found, "A@Example.org\nb, c\n\"d\n\"\n", "{theirs:?}");
    }
    let folder = with_sets("a,b\n1,\"x\"\n2,y \n", "x\ny\n");
    assert_eq!(intersect_with(&folder, "--column b --exact", ""), "x\n");

    for (ours, cause) in [
        (&b"a,c\n1,2\n"[..], "no header has a column \"b\""),
        (b"", "no header"),
        (b"b,B\n1,2\n", "columns 1 and 2 are both"),
        (b"a,b\n1,2\nDoe, Al,b\n", "line 3: the row has more cells"),
        (b"a,b\n1,2\n\n\"3,4\n5,6\n", "line 4: a quote is not closed"),
        (b"a,b\n1,\"2\"3\n", "line 2: cell 2 goes on"),
        (b"a,b\n\xe9,1\n2,\xe9\n", "line 3: it is not UTF-8"),
    ] {
        with_sets(ours, "").warpseal(&format!("{REQUEST} --column b")).refused(cause);
    }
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
    let folder = with_sets("", "elm\nyew\n\"oak\"\noak \n");
    folder.write("secret", include_bytes!("first-psi/secret"));
    folder.write("response", include_bytes!("first-psi/response"));
    assert_eq!(folder.warpseal(FINISH).ok(), "oak\n");

    // Such a request is exact, so neither spelling of oak is found.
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
