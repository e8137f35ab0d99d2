//! Text that people type or save: splitting it into lines, and public keys as one line each.
//!
//! A key's line is a label, then base32 of the key and a checksum.

use data_encoding::BASE32_DNSSEC;

use crate::{DecodeError, hash};

const CHECKSUM_LEN: usize = 5;
/// How many words that look like base32 may follow a key. Each costs one pass over the key.
const MAX_TRAILING_WORDS: usize = 32;

/// Writes `bytes` as a line, without its line end. `label` is lower case.
pub fn encode(label: &str, bytes: &[u8]) -> String {
    let checked = [bytes, &checksum(label, bytes)].concat();
    format!("{label}{}", BASE32_DNSSEC.encode(&checked))
}

/// Finds the one key with this label in a file that a person saved, pasted or quoted in a mail.
///
/// Letter case, line wrapping, `>` quoting, `#` comments and the text around the key are ignored.
/// The key may appear several times, but every copy must be intact: a damaged one could be a newer
/// key than the others.
pub fn decode(label: &str, file: &[u8]) -> Result<Vec<u8>, DecodeError> {
    if is_utf16(file) {
        return Err(DecodeError::Utf16);
    }
    let text = unquoted(&String::from_utf8_lossy(file));
    let mut keys = text.split(label).skip(1).map(|rest| key_at_start(label, rest));
    let key = keys.next().ok_or(DecodeError::WrongKind)??;
    for other in keys {
        if other? != key {
            return Err(DecodeError::SeveralKeys);
        }
    }
    Ok(key)
}

/// Whether `file` starts with a UTF-16 byte-order mark.
pub fn is_utf16(file: &[u8]) -> bool {
    file.starts_with(b"\xff\xfe") || file.starts_with(b"\xfe\xff")
}

/// The lines of a file, each with its line end: LF, CRLF or a lone CR. The last may have none.
pub fn lines_with_ends(mut file: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let len = match file.iter().position(is_line_end) {
            Some(end) if file[end..].starts_with(b"\r\n") => end + 2,
            Some(end) => end + 1,
            None => file.len(),
        };
        file.split_off(..len).filter(|line| !line.is_empty())
    })
}

/// Whether a line from [`lines_with_ends`] has its line end.
pub fn has_line_end(line: &[u8]) -> bool {
    line.last().is_some_and(is_line_end)
}

/// The lines of a file, without line ends or byte-order marks. Any line may start with a mark,
/// because people concatenate files.
pub fn byte_lines(file: &[u8]) -> impl Iterator<Item = &[u8]> {
    lines_with_ends(file).map(|line| {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        line.split(is_line_end).next().unwrap_or_default()
    })
}

/// Like [`byte_lines`], for UTF-8.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    // Only whole characters are cut off, so every line is valid UTF-8.
    byte_lines(text.as_bytes()).flat_map(str::from_utf8)
}

/// The first line of a file that holds a passphrase. A lone CR does not end it: existing keys may
/// have one in their passphrase.
pub fn passphrase_line(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').lines().next().unwrap_or_default()
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// The text in lower case, without quoting, comments and indentation.
fn unquoted(text: &str) -> String {
    let mut plain = String::with_capacity(text.len() + 1);
    for line in lines(text) {
        let line =
            line.trim_start_matches(|c: char| c.is_whitespace() || matches!(c, '>' | '\u{feff}'));
        if line.starts_with('#') {
            continue;
        }
        // A saved mail ends its wrapped lines with `=`, and some programs wrap a label at a hyphen.
        let line = line.trim_end().trim_end_matches('=');
        plain.push_str(line);
        if !line.ends_with('-') {
            plain.push('\n');
        }
    }
    plain.make_ascii_lowercase();
    plain
}

/// Decodes the key that follows a label. Words such as "regards" are valid base32 too, so only the
/// checksum can tell where a wrapped key ends.
fn key_at_start(label: &str, text: &str) -> Result<Vec<u8>, DecodeError> {
    let paragraph = text.split("\n\n").next().unwrap_or_default();
    let is_other = |c: char| !matches!(c, '0'..='9' | 'a'..='v') && !c.is_whitespace();
    let words = paragraph.split(is_other).next().unwrap_or_default().split_whitespace();
    let digits: String = words.clone().collect();
    let mut len = digits.len();
    for word in words.rev().take(MAX_TRAILING_WORDS + 1) {
        if let Ok(checked) = BASE32_DNSSEC.decode(&digits.as_bytes()[..len])
            && let Some((bytes, sum)) = checked.split_last_chunk()
            && *sum == checksum(label, bytes)
        {
            return Ok(bytes.to_vec());
        }
        len -= word.len();
    }
    Err(DecodeError::Checksum)
}

fn checksum(label: &str, bytes: &[u8]) -> [u8; CHECKSUM_LEN] {
    hash::short("text-checksum", &[label.as_bytes(), bytes])
}

#[cfg(test)]
mod tests {
    use super::*;

    const LABEL: &str = "keyfade-test-";
    const KEY: &[u8] = b"some bytes that stand for a key";

    #[test]
    fn every_line_end_splits_alike() {
        for end in ["\n", "\r\n", "\r"] {
            for last in ["", end] {
                let text = format!("\u{feff}\u{e9}{end}{end} b{end}\u{feff}c{last}");
                assert_eq!(Vec::from_iter(lines(&text)), ["\u{e9}", "", " b", "c"]);
                let whole = Vec::from_iter(lines_with_ends(text.as_bytes()));
                assert_eq!(whole.concat(), text.as_bytes());
                assert_eq!(has_line_end(whole[3]), !last.is_empty());
            }
        }
        assert_eq!(lines("").count(), 0);
        assert_eq!(passphrase_line("\u{feff}a\rb\r\nc"), "a\rb");
    }

    #[test]
    fn a_key_survives_the_ways_people_save_it() {
        let line = encode(LABEL, KEY);
        let (head, tail) = line.split_at(30);
        for file in [
            line.clone(),
            format!("\u{feff}{line}\r\n"),
            format!("\n\n  {line}\u{a0}\t\n\n"),
            format!("{line}\r"),
            format!("# Our key\r{line}\r\rSent from my phone\r"),
            line.to_uppercase(),
            format!("{head}\r\n  {tail}\r\n"),
            format!("Our key:\n\"{line}\"\n"),
            format!("{line}\n\nSent from my phone"),
            format!("\u{feff}# {}\n{line} # current\n", encode(LABEL, b"old")),
            format!("{line}\n{line}\n"),
        ] {
            assert_eq!(decode(LABEL, file.as_bytes()).as_deref(), Ok(KEY), "{file:?}");
        }
    }

    #[test]
    fn a_key_survives_being_quoted_in_a_mail() {
        let line = encode(LABEL, KEY);
        let wrapped = |start: &str, end: &str| -> String {
            let lines = line.as_bytes().chunks(24).map(String::from_utf8_lossy);
            lines.map(|part| format!("{start}{part}{end}")).collect()
        };
        for mail in [
            format!("On Monday, Ann wrote:\n> Here it is\n{}>\n> Ann\n", wrapped("> ", "\n")),
            wrapped(">> ", " \r\n"),
            wrapped(" > > ", "\n"),
            wrapped(">", "\n"),
            wrapped("", "=\r\n"),
            line.replacen('-', "-\n> ", 2),
            format!("{line}\nBest regards\nAnn Lee\nHead of IT\n0800 123 456\n"),
            format!("{line} is all that you need"),
            format!("{}> Viele Gr\u{fc}\u{df}e\n", wrapped("> ", "\n")),
            format!("{line}\n-- \nAnn\n"),
            format!("{line}\nCheers\n{}> Regards\n{}", wrapped("> ", "\n"), wrapped(">> ", "\n")),
        ] {
            assert_eq!(decode(LABEL, mail.as_bytes()).as_deref(), Ok(KEY), "{mail:?}");
        }
    }

    #[test]
    fn a_quoted_key_never_stands_in_for_another() {
        let (new, old) = (encode(LABEL, KEY), encode(LABEL, b"an older key"));
        let thread = |top: &str| decode(LABEL, format!("{top}\nRegards\n> {old}\n").as_bytes());
        assert_eq!(thread(&new), Err(DecodeError::SeveralKeys));
        assert_eq!(thread(&new[..40]), Err(DecodeError::Checksum));
    }

    #[test]
    fn each_fault_is_named() {
        let line = encode(LABEL, KEY);
        let utf16: Vec<u8> =
            format!("\u{feff}{line}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let two = format!("{line}\n{}", encode(LABEL, b"another"));
        assert_eq!(decode(LABEL, &utf16), Err(DecodeError::Utf16));
        assert_eq!(decode(LABEL, two.as_bytes()), Err(DecodeError::SeveralKeys));
        assert_eq!(decode(LABEL, b""), Err(DecodeError::WrongKind));
        for len in LABEL.len()..line.len() {
            assert_eq!(decode(LABEL, &line.as_bytes()[..len]), Err(DecodeError::Checksum));
        }
    }
}
