//! Master keys in the custody of something else: a PKCS#11 token, a Transit server or a command.

mod child;
mod command;
mod memory;
mod pkcs11;
mod transit;
mod uri;
mod wrapped;
mod wrapper;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use warpseal_store::MasterSource;

use self::command::KeyCommand;
pub use self::pkcs11::Pkcs11Call;
use self::uri::Uri;
use self::wrapped::WrappedFile;
use self::wrapper::Wrapper;

/// How long one call to a custodian may take, unless `store.master_key_time` says otherwise.
pub const USUAL_TIME: Duration = Duration::from_secs(30);

/// Any source of a master key. Its relative paths start at `folder`. No error quotes the text.
pub fn source(text: &str, folder: &Path, time: Duration) -> Result<MasterSource> {
    if let Some(line) = text.strip_prefix("command:").filter(|line| !line.trim().is_empty()) {
        return Ok(MasterSource::Custodian(Arc::new(KeyCommand::new(line, folder, time))));
    }
    let Some(mut uri) = Uri::parse(text)? else {
        return Ok(text.parse::<MasterSource>()?.within(folder));
    };
    uri.move_paths(|path| folder.join(path));
    let wrapper: Arc<dyn Wrapper> = match uri.scheme {
        "pkcs11" => Arc::new(pkcs11::TokenKey::new(&uri, time)?),
        _ => Arc::new(transit::TransitKey::new(&uri, time)?),
    };
    Ok(MasterSource::Custodian(Arc::new(WrappedFile::new(uri.path("wrapped-key")?, wrapper))))
}

/// A source that was typed in `here`, as the configuration in `folder` must name it. A file in
/// that folder moves with it.
pub fn setting(text: &str, here: &Path, folder: &Path) -> Result<String> {
    let folder = here.join(folder);
    let moved = |path: &Path| {
        let path = here.join(path);
        path.strip_prefix(&folder).map_or(path.clone(), Path::to_path_buf)
    };
    let source = source(text, here, USUAL_TIME)?;
    Ok(match (Uri::parse(text)?, source.path()) {
        (Some(mut uri), _) => {
            uri.move_paths(moved);
            uri.text()
        }
        (None, Some(path)) => source.at(moved(path)).to_string(),
        (None, None) => text.into(),
    })
}
