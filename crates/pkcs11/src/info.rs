//! What the module says of itself, its slots and its sessions. None of it needs the server.

use cryptoki_sys::*;

use crate::failure::Result;
use crate::process::with;

const MAKER: &str = "Warpseal";
const LONGEST_PIN: CK_ULONG = 1024;

fn release() -> CK_VERSION {
    let number = |text: &str| text.parse().unwrap_or(u8::MAX);
    CK_VERSION {
        major: number(env!("CARGO_PKG_VERSION_MAJOR")),
        minor: number(env!("CARGO_PKG_VERSION_MINOR")),
    }
}

fn padded<const N: usize>(text: &str) -> [u8; N] {
    std::array::from_fn(|index| text.as_bytes().get(index).copied().unwrap_or(b' '))
}

/// `interface` is the version of the function list that was called.
pub fn module(interface: CK_VERSION) -> Result<CK_INFO> {
    with(|_| {
        Ok(CK_INFO {
            cryptokiVersion: interface,
            manufacturerID: padded(MAKER),
            flags: 0,
            libraryDescription: padded("Warpseal signing server"),
            libraryVersion: release(),
        })
    })
}

pub fn slot(id: CK_SLOT_ID) -> Result<CK_SLOT_INFO> {
    with(|state| {
        Ok(CK_SLOT_INFO {
            slotDescription: padded(&state.slot(id)?.config.label),
            manufacturerID: padded(MAKER),
            flags: CKF_TOKEN_PRESENT | CKF_HW_SLOT,
            hardwareVersion: release(),
            firmwareVersion: release(),
        })
    })
}

pub fn token(id: CK_SLOT_ID) -> Result<CK_TOKEN_INFO> {
    const UNKNOWN: CK_ULONG = CK_UNAVAILABLE_INFORMATION;
    with(|state| {
        Ok(CK_TOKEN_INFO {
            label: padded(&state.slot(id)?.config.label),
            manufacturerID: padded(MAKER),
            model: padded("server"),
            serialNumber: padded(&id.to_string()),
            flags: CKF_LOGIN_REQUIRED | CKF_USER_PIN_INITIALIZED | CKF_TOKEN_INITIALIZED,
            ulMaxSessionCount: CK_EFFECTIVELY_INFINITE,
            ulSessionCount: UNKNOWN,
            ulMaxRwSessionCount: CK_EFFECTIVELY_INFINITE,
            ulRwSessionCount: UNKNOWN,
            ulMaxPinLen: LONGEST_PIN,
            ulMinPinLen: 1,
            ulTotalPublicMemory: UNKNOWN,
            ulFreePublicMemory: UNKNOWN,
            ulTotalPrivateMemory: UNKNOWN,
            ulFreePrivateMemory: UNKNOWN,
            hardwareVersion: release(),
            firmwareVersion: release(),
            utcTime: padded(""),
        })
    })
}

pub fn session(handle: CK_SESSION_HANDLE) -> Result<CK_SESSION_INFO> {
    with(|all| {
        let is_logged_in = all.slot_of(handle)?.login.is_some();
        let session = all.session(handle)?;
        let state = match (is_logged_in, session.flags & CKF_RW_SESSION != 0) {
            (false, false) => CKS_RO_PUBLIC_SESSION,
            (false, true) => CKS_RW_PUBLIC_SESSION,
            (true, false) => CKS_RO_USER_FUNCTIONS,
            (true, true) => CKS_RW_USER_FUNCTIONS,
        };
        Ok(CK_SESSION_INFO { slotID: session.slot, state, flags: session.flags, ulDeviceError: 0 })
    })
}
