//! Signatures for reasoning. Ours can be told from a real provider's, which we never question.

/// With 16 hex digits after it, this is base64 that survives being decoded and encoded again.
const MARK: &str = "harness0";

pub(super) fn sign(text: &str) -> String {
    let fnv = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    format!("{MARK}{:016x}", text.bytes().fold(0xcbf2_9ce4_8422_2325, fnv))
}

/// Whether it is one of ours, but not the one for `text`.
pub(super) fn is_broken(signature: &str, text: &str) -> bool {
    signature.starts_with(MARK) && signature != sign(text)
}
