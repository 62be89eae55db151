//! Small text files, which may hold a secret.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use zeroize::Zeroizing;

const LONGEST: u64 = 1 << 20;

/// All of a file, without a byte-order mark, from UTF-8 or UTF-16.
pub(crate) fn read(path: &Path) -> io::Result<Zeroizing<String>> {
    let file = File::open(path)?;
    // Room from the start, since growing would leave a copy behind. A pipe has no length.
    let room = 2 * file.metadata()?.len().clamp(4096, LONGEST) as usize;
    let (mut text, mut buffer) =
        (Zeroizing::new(String::with_capacity(room)), Zeroizing::new([0; 1024]));
    let mut limited = file.take(LONGEST + 1);
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build_with_buffer(&mut limited, &mut buffer[..])?
        .read_to_string(&mut text)?;
    match limited.limit() {
        0 => Err(io::Error::other("it is larger than 1 MiB")),
        _ => Ok(text),
    }
}
