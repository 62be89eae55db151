//! Text as editors save it: UTF-8 or UTF-16, told apart by a byte-order mark.

use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use zeroize::Zeroizing;

const LONGEST: u64 = 1 << 20;

/// Drops a byte-order mark, and converts UTF-16 that has one. Other bytes pass unchanged.
pub fn as_utf8<R: Read>(reader: R) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build_with_buffer(reader, Zeroizing::new(vec![0; 8 << 10]))
        .expect("the buffer holds a character")
}

/// All of a text of up to 1 MiB, which may be secret. `len` is its length in bytes, if that is known.
pub fn read_small(reader: impl Read, len: u64) -> io::Result<Zeroizing<String>> {
    // Allocated whole from the start, since growing would leave a copy behind.
    let mut text = Zeroizing::new(String::with_capacity(2 * len.clamp(4096, LONGEST) as usize));
    let mut limited = reader.take(LONGEST + 1);
    as_utf8(&mut limited).read_to_string(&mut text)?;
    match limited.limit() {
        0 => Err(io::Error::other("it is larger than 1 MiB")),
        _ => Ok(text),
    }
}
