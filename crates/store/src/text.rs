//! Small text files, which may hold a secret.

use std::fs::File;
use std::io;
use std::path::Path;

use zeroize::Zeroizing;

pub(crate) fn read(path: &Path) -> io::Result<Zeroizing<String>> {
    let file = File::open(path)?;
    warpseal_core::text::read_small(&file, file.metadata()?.len())
}
