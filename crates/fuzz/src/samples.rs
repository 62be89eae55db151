//! Keys and texts that the targets share.

use std::sync::LazyLock;

use warpseal::{Backend, Config, Engine, KeyType, PrivateKey, Scheme};

/// A key of each curve and lattice, the same in every process, and a new one of RSA.
pub static KEYS: LazyLock<Vec<PrivateKey>> = LazyLock::new(|| {
    let curves = KeyType::ALL.iter().filter_map(|it| Some((*it, it.curve()?.width)));
    let seeds =
        Scheme::ALL.iter().filter_map(|it| Some((it.key_type(), it.parameter_set()?.seed_len)));
    let fixed = curves.chain(seeds).map(|(it, width)| {
        PrivateKey::from_bytes(it, &vec![if width > 64 { 1 } else { 7 }; width])
    });
    fixed.chain([PrivateKey::generate(KeyType::Rsa2048)]).map(Result::unwrap).collect()
});

pub fn key(key_type: KeyType) -> &'static PrivateKey {
    let fits = |own: KeyType| own.row().any_size == key_type.row().any_size;
    KEYS.iter().find(|key| fits(key.key_type())).unwrap()
}

pub fn engine() -> Engine {
    Engine::new(Config::default().backend(Backend::Cpu).cpu_threads(1)).unwrap()
}

/// With a byte-order mark.
pub fn utf16(text: &str) -> Vec<u8> {
    [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}
