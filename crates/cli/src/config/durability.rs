//! Whether a place for a master key lasts as long as the store does.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustix::fs::{AtFlags, CWD, StatxFlags, statfs, statx};
use warpseal_store::Location;

use super::Values;

/// `statfs`'s magic numbers of tmpfs and ramfs; and of overlayfs and aufs.
const IN_MEMORY: [u32; 2] = [0x0102_1994, 0x8584_58f6];
const LAYERED: [u32; 2] = [0x794c_7630, 0x6175_6673];

/// The mount that holds a path, or will once that is made.
struct Mount {
    /// The kernel's number for it, which is 0 before Linux 5.8, and its device.
    id: (u64, u32, u32),
    kind: u32,
}

impl Values {
    /// Fails if a restart or the end of a container would take `path` and leave the store.
    pub fn check_lasts(&self, path: &Path) -> Result<()> {
        // A database on this host may be in this container, and is taken to last as its node does.
        let store = match self.location()? {
            Location::Sqlite(file) => Mount::of(file.parent().unwrap_or(&file)),
            location if location.is_on_this_host() => Mount::of(&self.folder),
            _ => None,
        };
        let Some(mount_point) = Mount::of(path) else { return Ok(()) };
        let is_with_store = store.as_ref().is_some_and(|store| store.id == mount_point.id);
        let is_store_in_memory = store.is_some_and(|store| IN_MEMORY.contains(&store.kind));
        let fate = match mount_point {
            _ if is_with_store => return Ok(()),
            Mount { kind, .. } if IN_MEMORY.contains(&kind) => {
                "is in memory and would go with a restart"
            }
            Mount { kind, .. } if LAYERED.contains(&kind) => "would go with the container",
            _ if mount_point.is_root_of_container() && !is_store_in_memory => {
                "would go with the container"
            }
            _ => return Ok(()),
        };
        bail!("{} {fate}, and the store would not", path.display())
    }
}

impl Mount {
    fn of(path: &Path) -> Option<Self> {
        let (folder, _) = existing_part(path)?;
        let facts = statx(CWD, &folder, AtFlags::empty(), StatxFlags::MNT_ID).ok()?;
        let id = (facts.stx_mnt_id, facts.stx_dev_major, facts.stx_dev_minor);
        Some(Self { id, kind: statfs(&folder).ok()?.f_type as u32 })
    }

    /// Some runtimes give a container a root of an ordinary file system.
    fn is_root_of_container(&self) -> bool {
        let is_marked =
            ["/.dockerenv", "/run/.containerenv"].iter().any(|it| Path::new(it).exists())
                || ["KUBERNETES_SERVICE_HOST", "container"]
                    .iter()
                    .any(|it| std::env::var_os(it).is_some());
        is_marked && Self::of(Path::new("/")).is_some_and(|root| root.id == self.id)
    }
}

/// Makes a folder that only its owner can enter, and the missing ones above it, durably.
pub fn make_folder(folder: &Path) -> Result<()> {
    let make = || {
        let missing = existing_part(folder).map_or(0, |(_, rest)| rest.components().count());
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let folder = folder.canonicalize()?;
        folder.ancestors().skip(1).take(missing).try_for_each(|it| File::open(it)?.sync_all())
    };
    make().with_context(|| format!("cannot make {}", folder.display()))
}

/// Whether `path` is `outer` or below it. Neither need exist.
pub fn is_within(path: &Path, outer: &Path) -> bool {
    let whole = |path| existing_part(path).map(|(start, rest)| start.join(rest));
    whole(path).zip(whole(outer)).is_some_and(|(path, outer)| path.starts_with(outer))
}

/// The longest beginning of a path that exists, without symbolic links, and the rest.
fn existing_part(path: &Path) -> Option<(PathBuf, PathBuf)> {
    let path = std::path::absolute(Path::new(".").join(path)).ok()?;
    path.ancestors()
        .find_map(|start| Some((start.canonicalize().ok()?, path.strip_prefix(start).ok()?.into())))
}
