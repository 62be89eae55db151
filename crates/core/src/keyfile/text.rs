//! Finds the PEM block of a key in text, as editors, shells and pastes leave it.

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};
use zeroize::Zeroizing;

use super::refusals::invalid;
use crate::Error;

/// UTF-8 or UTF-16. Without a byte-order mark, the zero bytes of ASCII give UTF-16 away.
pub(super) fn decode(file: &[u8]) -> Zeroizing<String> {
    let encoding = match file {
        [0, 1..=127, ..] => UTF_16BE,
        [1..=127, 0, ..] => UTF_16LE,
        _ => UTF_8,
    };
    Zeroizing::new(encoding.decode(file).0.into_owned())
}

/// The DER of the first private key, or else of the first public key or certificate.
///
/// This only chooses a block and takes the white space out of it. The PEM library wants one clean
/// block, and decodes it in constant time.
pub(super) fn key_block(text: &str) -> Result<Option<Zeroizing<Vec<u8>>>, Error> {
    let blocks =
        text.split("-----BEGIN ").skip(1).map(split_label).collect::<Result<Vec<_>, _>>()?;
    let find = |endings: &[&str]| {
        blocks.iter().find(|(label, _)| endings.iter().any(|ending| label.ends_with(ending)))
    };
    let Some((label, rest)) = find(&["PRIVATE KEY"]).or(find(&["PUBLIC KEY", "CERTIFICATE"]))
    else {
        return match blocks.first() {
            Some((label, _)) => Err(invalid(format!("the file holds {label:.40}, but no key"))),
            None => Ok(None),
        };
    };
    let Some((body, _)) = rest.split_once("-----END ") else {
        return Err(invalid(format!(
            "the {label:.40} block has no END line: the file is cut short"
        )));
    };
    if label.starts_with("OPENSSH") {
        return Err(invalid("OpenSSH keys are not read; convert with `ssh-keygen -p -m pkcs8`"));
    }
    if body.contains("DEK-Info") {
        return Err(invalid(
            "the key has OpenSSL's old PEM encryption; convert it with `openssl pkcs8 -topk8`",
        ));
    }

    // A key pasted from JSON or a variable has its line ends written out as \n.
    let lines = body.split("\\n").flat_map(|line| line.trim_end_matches("\\r").split_whitespace());
    let mut clean = Zeroizing::new(Vec::with_capacity(2 * body.len() + 64));
    clean.extend(b"-----BEGIN KEY-----");
    for (column, letter) in lines.flat_map(str::bytes).enumerate() {
        clean.extend((column % der::pem::BASE64_WRAP_WIDTH == 0).then_some(b'\n'));
        clean.push(letter);
    }
    clean.extend(b"\n-----END KEY-----\n");
    let (_, der) = der::pem::decode_vec(&clean)
        .map_err(|_| invalid(format!("the {label:.40} block is not valid Base64")))?;
    Ok(Some(Zeroizing::new(der)))
}

/// Messages quote the label, so a broken BEGIN line must not let it run on into the key.
fn split_label(block: &str) -> Result<(&str, &str), Error> {
    let is_label =
        |text: &str| text.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b' '));
    let split = block.split_once("-----").filter(|(label, _)| is_label(label));
    split.ok_or_else(|| invalid("a PEM block's BEGIN line is damaged"))
}

pub(super) fn write_pem(label: &str, der: &[u8]) -> String {
    der::pem::encode_string(label, der::pem::LineEnding::LF, der).expect("the label is valid")
}
