//! A hash that is the same in every process and release, for values that are stored or compared between passes.

use std::hash::Hasher;

pub fn of(parts: &[&str]) -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    for part in parts {
        hasher.write(part.as_bytes());
        hasher.write_u8(0);
    }
    // FNV ranks inputs that differ only near the end almost alike. A second round spreads the difference.
    let first = hasher.finish();
    hasher.write(&first.to_be_bytes());
    hasher.finish()
}

/// Gives 48 bits as text. Among 3,000 target groups, an account's default limit, two collide once in 60 million.
pub fn short(parts: &[&str]) -> String {
    format!("{:012x}", of(parts) >> 16)
}
