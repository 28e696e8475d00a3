//! The text of a file, however an editor or a spreadsheet saved it.

/// Text from UTF-8 or UTF-16 with or without a byte order mark, or else from Latin-1.
pub fn decode_text(bytes: &[u8]) -> String {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let text = match bytes {
        [0xff, 0xfe, ..] | [_, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, _, ..] => utf16(bytes, u16::from_be_bytes),
        _ => String::from_utf8(bytes.to_vec())
            .unwrap_or_else(|_| bytes.iter().copied().map(char::from).collect()),
    };
    text.trim_start_matches('\u{feff}').trim_end_matches('\x1a').replace("\r\n", "\n").replace('\r', "\n")
}
