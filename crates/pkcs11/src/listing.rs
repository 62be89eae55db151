//! What a search gives when it names no label and no id.
//!
//! Some programs read every key of a slot, and fail altogether on one of a type that they do not know.
//! Their searches look like those of programs that want every key, so they are recognised by the
//! names of their files. A search by label or id finds any key in any program.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_void};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use cryptoki_sys::*;
use warpseal_client::KeyType;

use crate::mechanism::family;
use crate::object::{Object, Part, Template};

/// Whether the program has taken the interface of version 3.2, which brought the lattice keys.
pub static KNOWS_LATTICES: AtomicBool = AtomicBool::new(false);

/// The clients in this process that need a shorter list, or a longer one.
#[derive(Default)]
pub struct Listing {
    /// ssh-agent 9.2 dies of an EC key on a curve that SSH has no name for.
    is_openssh: bool,
    /// libp11 0.4.12, which OpenSSL's engine is built on, crashes on any key but RSA and EC. It never
    /// searches by label, so it can reach a pinned version only through the list.
    has_libp11: bool,
    /// pkcs11-provider 1.0 and 1.1 give up at an X25519 or ML-KEM key.
    has_provider: bool,
    names_key_type: bool,
}

impl Listing {
    /// Nothing if the search names its object.
    pub fn of(template: &Template<'_>) -> Option<Self> {
        if [CKA_LABEL, CKA_ID, CKA_UNIQUE_ID].iter().any(|kind| template.get(*kind).is_some()) {
            return None;
        }
        let program = std::env::args_os().next().unwrap_or_default();
        let program = Path::new(&program).file_name().and_then(|name| name.to_str());
        let mut listing = Self {
            is_openssh: matches!(program, Some("ssh" | "ssh-keygen" | "ssh-pkcs11-helper")),
            names_key_type: template.get(CKA_KEY_TYPE).is_some(),
            ..Self::default()
        };
        // SAFETY: `visit` takes the pointer for what it is, and only during this call.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut listing).cast()) };
        Some(listing)
    }

    pub fn includes(&self, object: &Object) -> bool {
        let Object::Stored(part, key) = object else { return true };
        let key_type = key.public.key_type();
        let is_issuer = matches!(part, Part::Certificate(1..));
        if key.is_pinned && (is_issuer || !self.has_libp11) {
            // A program that takes any key with a certificate must not get an earlier version.
            return false;
        }
        if self.is_openssh {
            // It takes the key of every certificate for one of its own.
            return !is_issuer && has_ssh_name(key_type);
        }
        match family(key_type) {
            _ if self.names_key_type || matches!(part, Part::Certificate(_)) => true,
            Some(CKK_RSA | CKK_EC) => true,
            _ if self.has_libp11 => false,
            Some(CKK_EC_MONTGOMERY | CKK_ML_KEM) if self.has_provider => false,
            Some(CKK_ML_DSA | CKK_ML_KEM) => KNOWS_LATTICES.load(Ordering::Relaxed),
            _ => true,
        }
    }

    fn note_library(&mut self, path: &str) {
        let (folder, file) = path.rsplit_once('/').unwrap_or(("", path));
        // The engine and the provider have the same name, in different folders.
        let is_plugin = matches!(file, "pkcs11.so" | "libpkcs11.so");
        let is_engine = is_plugin && folder.contains("/engines");
        self.has_libp11 |= is_engine || file.starts_with("libp11.so");
        self.has_provider |= is_plugin && !is_engine;
    }
}

fn has_ssh_name(key_type: KeyType) -> bool {
    matches!(key_type, KeyType::P256 | KeyType::P384 | KeyType::P521 | KeyType::Ed25519)
        || family(key_type) == Some(CKK_RSA)
}

unsafe extern "C" fn visit(
    library: *mut libc::dl_phdr_info,
    _: usize,
    listing: *mut c_void,
) -> c_int {
    // SAFETY: the loader describes one library, and `listing` comes from `Listing::of`.
    unsafe {
        let path = (*library).dlpi_name;
        if !path.is_null() {
            (*listing.cast::<Listing>()).note_library(&CStr::from_ptr(path).to_string_lossy());
        }
    }
    0
}
