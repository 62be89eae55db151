//! `batch` on CSV, as spreadsheets and people save it.

use crate::batch::{KEY, SAMPLE, SIGN, VERIFY, public_key};
use crate::{Folder, Ran};

/// With the key of [`SAMPLE`] in `key.der`.
fn folder() -> Folder {
    let folder = Folder::new();
    let der = format!("30310201010420{KEY}a00a06082a8648ce3d030107");
    folder.write("key.der", hex::decode(der).unwrap());
    folder
}

fn sign(flags: &str, input: impl AsRef<[u8]>) -> Ran {
    folder().piped(&format!("{SIGN} --deterministic {flags}"), input)
}

/// What JSON Lines gives for this text.
fn signature_of(text: &str) -> String {
    let row = serde_json::json!({"text": text, "private_key": KEY});
    sign("", row.to_string()).rows(0)[0]["signature"].as_str().unwrap().into()
}

#[test]
fn a_file_gives_the_same_rows_however_it_was_saved() {
    let clean = format!("id,text,private_key,note\n1,sample,{KEY},é\n2,sample,{KEY},\n");
    let due = format!("id,text,note,signature,error\n1,sample,é,{SAMPLE},\n2,sample,,{SAMPLE},\n");
    let (header, rows) = clean.split_at(clean.find('1').unwrap());
    for same in [
        clean.clone(),
        clean.trim_end().into(),
        clean.replace(",\n", "\n"),
        clean.replace('\n', "\n\n,,,\n \n"),
        clean.replace(KEY, &format!("\" 0x{} \"", KEY.to_uppercase())),
        clean.replace("private_key", " Private Key "),
        format!("Signing list,,,\n\"Exported: 1 May, 2026\"\n\n{clean}"),
        format!("\"A title with one quote\n{clean}"),
        format!("sep=,\n{clean}"),
        format!("{header}{}", rows.replacen('\n', &format!("\n\u{feff}{header}"), 1)),
    ] {
        assert_eq!(sign("", &same).ok(), due, "{same}");
    }
    for (from, to) in [(",", ";"), (",", "\t"), (",", "|"), ("\n", "\r\n"), ("text", " TEXT ")] {
        assert_eq!(sign("", clean.replace(from, to)).ok(), due.replace(from, to));
    }
    assert_eq!(sign("", clean.replace('\n', "\r")).ok(), due.replace('\n', "\r\n"));

    let marked = format!("\u{feff}{clean}");
    let utf16 = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect();
    for input in [marked.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        assert_eq!(sign("", input).ok(), format!("\u{feff}{due}"));
    }
    assert_eq!(sign("", header).ok(), "id,text,note,signature,error\n");
}

#[test]
fn cells_pass_through_byte_for_byte_but_secrets_and_old_results_do_not() {
    let folder = folder();
    let header = "n,Valid,n,plaintext,text,ERROR,signature,privateKey";
    let cells: [&[u8]; 2] = [b"\"a \"\"b\"\",\r\nc\"", b" 5\" caf\xe9 "];
    let row = [cells[0], b"true", cells[1], b"00,\"sample\",old,00", KEY.as_bytes()].join(&b',');
    folder.write("in", [header.as_bytes(), &row].join(&b'\n'));
    folder.warpseal(&format!("{SIGN} --deterministic --key key.der in -o out")).ok();
    let end = format!(",\"sample\",{SAMPLE},\n");
    let due = [b"n,n,text,signature,error\n", cells[0], b",", cells[1], end.as_bytes()].concat();
    assert_eq!(folder.read("out"), due);
}

#[test]
fn many_rows_with_line_breaks_keep_their_order_and_their_line_numbers() {
    let (folder, mut random) = (folder(), fastrand::Rng::with_seed(7));
    let (mut input, mut due) = (String::from("id,text,hash\n"), Vec::new());
    let mut line = 2;
    for id in 0..12_000 {
        let parts = ["\n", "\r\n", "\"\"", ",", "é", &"x".repeat(300)];
        let text: String = (0..random.usize(..8)).map(|_| parts[random.usize(..6)]).collect();
        let hash = if id % 1000 == 999 { "md5" } else { "" };
        let row = format!("{id},\"{text}\",{hash}");
        input += &format!("{row}\n");
        due.push((row, (hash == "md5").then_some(line)));
        line += 1 + text.matches('\n').count();
    }
    folder.write("in", input);
    assert_eq!(folder.warpseal(&format!("{SIGN} --key key.der in -o signed")).code, 1);
    let ran = folder.piped(&format!("{VERIFY} --key key.der"), folder.read("signed"));
    assert!(ran.err.contains("11988 valid, 0 invalid, 12 failed"), "{}", ran.err);

    let mut rest = ran.out.strip_prefix("id,text,hash,signature,valid,error\n").unwrap();
    for (row, failed_line) in due {
        let added;
        (added, rest) = rest.strip_prefix(&row).unwrap().split_once('\n').unwrap();
        match failed_line {
            Some(line) => assert!(added.starts_with(&format!(",,false,\"line {line}: unknown"))),
            None => assert_eq!(&added[129..], ",true,"),
        }
    }
    assert_eq!(rest, "");
}

#[test]
fn a_bad_row_names_its_line_and_cause_and_spares_the_others() {
    let folder = folder();
    let point = public_key(&folder);
    let good = format!("sample;{SAMPLE};{}", point.as_str().unwrap());
    let with = |from: &str, to: &str| good.replace(from, to).into_bytes();
    let bad = [
        ([b"caf\xe9", &good.as_bytes()[6..]].concat(), "text is not UTF-8"),
        (with(SAMPLE, "1.2E+63"), "signature is a number that a spreadsheet has rounded"),
        (with(SAMPLE, "1,23457E+127"), "signature is a number that a spreadsheet has rounded"),
        (with(SAMPLE, ""), "there is no signature"),
        (with("sample", "\"sam\"ple"), "cell 1 goes on after its closing quote"),
        (with("sample", "sam;ple"), "has 4 cells and the header 3"),
        (format!("{good};").into(), "has 4 cells and the header 3"),
        (format!("sample;{SAMPLE}").into(), "there is no public_key"),
    ];
    let mut input = b"Title\r\ntext;signature;public_key\r\n".to_vec();
    for (row, _) in &bad {
        input.extend([row, &b"\r\n"[..], good.as_bytes(), b"\r\n"].concat());
    }
    let ran = folder.piped(VERIFY, input);
    assert!(ran.code == 1 && ran.err.contains("failed is on line 3: text is not"), "{ran:?}");
    assert!(ran.err.contains("the header is line 2"), "{ran:?}");
    let rows: Vec<_> = ran.out.lines().skip(1).collect();
    assert_eq!(rows.len(), 2 * bad.len());
    for (index, ((_, cause), pair)) in bad.iter().zip(rows.chunks(2)).enumerate() {
        let cells: Vec<_> = pair[0].splitn(5, ';').collect();
        assert!(cells[3] == "false" && cells[4].contains(cause), "{cells:?}");
        assert!(cells[4].contains(&format!("line {}: ", 2 * index + 3)), "{cells:?}");
        assert_eq!(pair[1], format!("{good};true;"));
    }
}

#[test]
fn a_secret_in_a_ragged_row_does_not_come_out() {
    let ran = sign("", format!("id,private_key,text\n{KEY},sample\n1,2,{KEY},sample\n3,00,kept\n"));
    let rows: Vec<_> = ran.out.lines().collect();
    assert!(
        rows[1].starts_with(",,,\"line 2: ") && rows[2].starts_with(",,,\"line 3: "),
        "{ran:?}"
    );
    assert!(rows[3].starts_with("3,kept,,") && !format!("{ran:?}").contains(KEY), "{ran:?}");
}

#[test]
fn an_unclosed_quote_stops_the_run_and_swallows_no_row() {
    let folder = folder();
    let row = |text: &str| format!("{KEY},{text}\n");
    for after in [row("plain"), row("\"quoted\""), row("plain").repeat(250_000)] {
        let input = ["private_key,text\n", &row("\"a\nb\""), &row("\"open"), &after].concat();
        let ran = folder.piped(SIGN, &input);
        assert!(ran.code == 2 && ran.err.contains("line 4: a quote opens a cell"), "{}", ran.err);
        assert!(!ran.out.contains(KEY) && !ran.out.contains("open"));
        folder.piped(&format!("{SIGN} -o out"), input).refused("line 4");
        assert!(!folder.path("out").exists());
    }
}

#[test]
fn a_row_may_be_long_or_wide_but_not_endless() {
    let (text, commas) = ("a,\n".repeat(1 << 20), ",".repeat(5000));
    let ran = sign("--key key.der", format!("{commas}text\n{commas}\"{text}\"\n{commas}sample"));
    let added = [signature_of(&text), SAMPLE.into()];
    assert!(ran.ok().ends_with(&format!("\",{},\n{commas}sample,{},\n", added[0], added[1])));
    sign("--key key.der -o out", format!("text\na\n{}\n", "a".repeat(17 << 20)))
        .refused("line 3: the row is longer than 16 MiB");
}

#[test]
fn an_empty_text_counts_only_where_nothing_else_could_be_meant() {
    let last_row = |input: &str| {
        let ran = sign("--key key.der", input);
        ran.out.lines().last().unwrap_or_else(|| panic!("{ran:?}")).to_owned()
    };
    let (empty, digest) =
        (signature_of(""), "af2bdbe1aa9b6ec1e2ade1d694f41fc71a831d0268e9891562113d8a62add1bf");
    assert_eq!(last_row("id,text\n1,\n"), format!("1,,{empty},"));
    assert_eq!(last_row("text\n\"\"\n\n"), format!("\"\",{empty},"));
    assert_eq!(last_row("id,text\n1, \n"), format!("1, ,{},", signature_of(" ")));
    assert_eq!(last_row(&format!("text,digest\n,{digest}\n")), format!(",{digest},{SAMPLE},"));
    for absent in ["id,text\n1\n", "id,text,digest\n1,,\n"] {
        assert!(last_row(absent).contains("there is no message"));
    }
    assert!(last_row("id, text\n1, sample\n").contains("text begins with a space"));
    assert!(last_row("text\na, b\n").contains("needs quotes"));
    assert_eq!(last_row("sep=;\ntext\na, b\n"), format!("a, b;{};", signature_of("a, b")));
}

#[test]
fn columns_are_mapped_by_flag() {
    let flags = "--column text=message --column private_key=secret-scalar --column hash= \
                 --column signature=ours";
    let input = format!("Message,Secret Scalar,hash,signature\nsample,{KEY},abc,theirs\n");
    let due = format!("Message,hash,signature,ours,error\nsample,abc,theirs,{SAMPLE},\n");
    assert_eq!(sign(flags, input).ok(), due);
    assert!(sign("--key key.der", "message\nsample\n").out.contains("--column text=message"));
}

#[test]
fn a_header_in_doubt_is_refused_with_the_cause() {
    let utf16: String = "text\nsample\n".chars().flat_map(|it| [it, '\0']).collect();
    for (flags, input, cause) in [
        ("", format!("1,sample,{KEY}\n"), "line 1 has no column \"message\" or \"text\""),
        ("", "Title\nid;text\n1;sample\n".into(), "line 2 has no column \"private_key\""),
        ("--key key.der --column hash=alg", "text\nsample\n".into(), "no column \"alg\""),
        ("--key key.der", "text,id,Text\na,1,b\n".into(), "columns 1 and 3 are both text"),
        ("--key key.der", "kind,body\ntext,a\nimage,b\n".into(), "line 2 could be the header"),
        ("--key key.der", "Text,\nid,text\n1,a\n".into(), "or a title above it"),
        ("--key key.der", format!("Digest,SHA-256\ntext,private_key\na,{KEY}\n"), "or a title"),
        ("--key key.der", "\"text\nsample\n".into(), "no header"),
        ("", "PK\x03\x04\x14\0\x06\0".into(), "workbook"),
        ("", utf16, "UTF-16 without a byte-order mark"),
    ] {
        let ran = sign(flags, input);
        assert!(!ran.err.contains(KEY));
        ran.refused(cause);
    }
}

#[test]
fn nothing_that_is_added_is_a_formula() {
    let (folder, flags) = (folder(), "--key key.der --encoding base64");
    let input: String = (0..500).map(|number| format!("{number},\n")).collect();
    let signed = sign(flags, format!("text,hash\n{input}")).ok();
    assert!(signed.contains(",'+") && !signed.contains(",+"));
    let verified = folder.piped(&format!("{VERIFY} {flags}"), signed).ok();
    assert_eq!(verified.matches(",true,\n").count(), 500);

    let ran = sign("--key key.der --column signature==x", "text,hash\na,\"=1;=2, @3\"\n");
    let start = "text,hash,'=x,error\na,\"=1;=2, @3\",,\"line 2: unknown hash \"\"=1;'=2, '@3\"\"";
    assert!(ran.out.starts_with(start), "{ran:?}");
}

#[test]
fn cells_that_pass_are_escaped_only_on_request() {
    let (input, signature) = ("@a,b,c,d,text\n\"+1,2\",-3, =4,5=5,=6\n", signature_of("=6"));
    assert_eq!(
        sign("--key key.der", input).ok(),
        format!("@a,b,c,d,text,signature,error\n\"+1,2\",-3, =4,5=5,=6,{signature},\n")
    );
    assert_eq!(
        sign("--key key.der --escape-formulas", input).ok(),
        format!("'@a,b,c,d,text,signature,error\n\"'+1,2\",'-3,' =4,5=5,'=6,{signature},\n")
    );
}

#[test]
fn the_output_of_one_operation_is_the_input_of_the_next() {
    let folder = Folder::new();
    let batch =
        |arguments: &str, input: &str| folder.piped(&format!("batch {arguments}"), input).ok();
    let one = format!("{:064x}", 1);
    let signed = batch("sign --scheme ecdsa-secp256k1", &format!("text,private_key\na,{one}\n"));
    let recovered = batch("recover --scheme ecdsa-secp256k1 --hash sha256", &signed);
    assert!(recovered.starts_with("text,signature,recovery_id,public_key,address,error\n"));
    assert!(recovered.ends_with(",0x7E5F4552091A69125d5DfCb7b8C2659029395Bdf,\n"), "{recovered}");
    assert!(batch("verify --scheme ecdsa-secp256k1", &recovered).ends_with(",true,\n"));

    folder.warpseal("keygen sm2 -o key").ok();
    let sealed = batch("encrypt --scheme sm2 --key key", "id,plaintext\n1,00ff\n");
    assert!(sealed.starts_with("id,ciphertext,error\n1,04"), "{sealed}");
    assert!(batch("decrypt --scheme sm2 --key key", &sealed).ends_with(",00ff,\n"));
}
