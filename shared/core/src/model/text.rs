//! Files as people save them.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

#[derive(Debug, thiserror::Error)]
pub enum TextError {
    #[error("it is larger than the limit of {} KiB", .0 / 1024)]
    TooLarge(usize),
    #[error("line {line} is not valid {encoding}: save the file as UTF-8")]
    Encoding { encoding: &'static str, line: usize },
}

/// Reads UTF-8 or UTF-16, with or without a byte-order mark.
pub fn decode(bytes: &[u8], limit: usize) -> Result<String, TextError> {
    if bytes.len() > limit {
        return Err(TextError::TooLarge(limit));
    }
    // Settings and events begin with an ASCII character, so a zero byte in it gives UTF-16 away.
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or(match bytes {
        [1..=0x7f, 0, ..] => (UTF_16LE, 0),
        [0, 1..=0x7f, ..] => (UTF_16BE, 0),
        _ => (UTF_8, 0),
    });
    let (text, malformed) = encoding.decode_without_bom_handling(bytes.get(mark..).unwrap_or_default());
    if malformed {
        let line = text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() + 1;
        return Err(TextError::Encoding { encoding: encoding.name(), line });
    }
    Ok(text.into_owned())
}

/// Empties the comment lines that people add to JSON. No JSON string spans lines, so none is touched.
pub fn without_comments(json: &str) -> String {
    let is_comment = |line: &str| line.trim_start().starts_with("//") || line.trim_start().starts_with('#');
    json.split_inclusive('\n').map(|line| if is_comment(line) { "\n" } else { line }).collect()
}

/// Names, tags and servers' messages are others' to choose. They must not pass for a line of ours, or steer a terminal.
pub fn one_line(text: &str) -> String {
    let separates_or_reorders = |c| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(|c: char| c.is_control() || separates_or_reorders(c), " ")
}

/// The first few items, and how many more there are.
pub fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    const SHOWN: usize = 5;
    let mut items = items.into_iter();
    let shown = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
