//! Hashes that stand for the content of a file.

/// The SHA-256 of `bytes`, in hex.
pub fn sha256(bytes: &[u8]) -> String {
    hex(&hmac_sha256::Hash::hash(bytes))
}

/// What stands for a file that is no text.
pub(crate) fn digest(size: usize, hash: &[u8; 32]) -> String {
    format!("[{size} bytes, sha256 {}]", hex(&hash[..8]))
}

pub(crate) fn is_digest(text: &str) -> bool {
    let size = text.strip_prefix('[').and_then(|text| text.split_once(" bytes, sha256 "));
    size.is_some_and(|(size, _)| size.parse::<usize>().is_ok())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
