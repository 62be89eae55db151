//! Recovery ids, as nodes, wallets and tables write them.

/// The recovery id in a v as Ethereum's nodes give it: 0 or 1, 27 or 28, or by EIP-155 35 or 36
/// more than twice a chain's id.
pub fn ethereum_recovery_id(v: u64) -> Option<u8> {
    match v {
        0 | 1 => Some(v as u8),
        27 | 28 | 35.. => Some(u8::from(v.is_multiple_of(2))),
        _ => None,
    }
}

/// 0 to 3, or 27 more.
pub fn plain_recovery_id(number: u64) -> Option<u8> {
    matches!(number, 0..=3 | 27..=30).then_some((number % 27) as u8)
}

/// A [plain](plain_recovery_id) one, or EIP-155's v.
pub fn any_recovery_id(number: u64) -> Option<u8> {
    plain_recovery_id(number).or_else(|| ethereum_recovery_id(number))
}

/// The id in a signature's last byte. Some wallets put EIP-155's v there. Verifying judges that
/// byte, so it stays strict.
pub fn attached_recovery_id(byte: u8, recovers: bool) -> Option<u8> {
    if recovers { any_recovery_id(byte.into()) } else { plain_recovery_id(byte.into()) }
}

/// Whether r then s could be EIP-2098's form with the id 1. Ethereum's signers make no such s.
pub fn could_be_compact(pair: &[u8]) -> bool {
    pair.get(pair.len() / 2).is_some_and(|byte| *byte >= 0x80)
}

/// In decimal, or in hex after `0x`. A table with gaps writes 1 as `1.0`.
pub fn whole_number(text: &str) -> Option<u64> {
    let text = text.trim();
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.strip_suffix(".0").unwrap_or(text).parse().ok(),
    }
}
