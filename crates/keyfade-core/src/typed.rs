//! Files of keys and recipients, as people type and save them.

use zeroize::Zeroizing;

use crate::{DecodeError, text};

/// A file's lines, numbered from 1, without blank ones, `#` comments or surrounding space.
pub fn lines(file: &[u8]) -> Result<Vec<(usize, Zeroizing<String>)>, DecodeError> {
    if text::is_utf16(file) {
        return Err(DecodeError::Utf16);
    }
    let text = Zeroizing::new(String::from_utf8_lossy(file).into_owned());
    let numbered = (1..).zip(text::lines(&text));
    let content =
        numbered.map(|(number, line)| (number, line.split('#').next().unwrap_or_default().trim()));
    Ok(content
        .filter(|(_, line)| !line.is_empty())
        .map(|(number, line)| (number, line.to_owned().into()))
        .collect())
}

/// Splits a file into its text and its OpenPGP signatures. Blank lines take the signatures' place in
/// the text, so that line numbers stay right.
pub fn split_signatures(file: &[u8]) -> (Vec<u8>, Vec<u8>) {
    let (mut text, mut signatures, mut inside) = (Vec::new(), Vec::new(), false);
    for line in text::byte_lines(file) {
        inside |= line.trim_ascii() == b"-----BEGIN PGP SIGNATURE-----";
        if inside { &mut signatures } else { &mut text }.extend(line.iter().chain(b"\n"));
        text.extend(inside.then_some(b'\n'));
        inside &= line.trim_ascii() != b"-----END PGP SIGNATURE-----";
    }
    // A signature without an end might hide recipients, so the whole file then counts as text.
    if inside { (file.to_vec(), Vec::new()) } else { (text, signatures) }
}

/// What a file means as recipients, with their line numbers, and in lower case unless they are SSH keys.
/// A recipient may be wrapped over several lines, and the first line may be a title. Any other line is
/// returned too, to be refused.
pub fn recipients(file: &[u8]) -> Result<Vec<(usize, String)>, DecodeError> {
    let mut found: Vec<(usize, String)> = Vec::new();
    for (index, (number, line)) in lines(file)?.into_iter().enumerate() {
        if let Some(key) = ssh_key(&line) {
            found.push((number, key));
            continue;
        }
        let line = line.to_ascii_lowercase();
        let words: Vec<_> = line.split(|c: char| !c.is_ascii_alphanumeric()).collect();
        let recipients: Vec<_> = words.iter().filter(|word| word.starts_with("age1")).collect();
        match found.last_mut() {
            _ if !recipients.is_empty() => {
                found.extend(recipients.iter().map(|text| (number, text.to_string())))
            }
            // A wrong guess here fails the checksum.
            Some((_, wrapped)) if words.len() == 1 && ssh_key(wrapped).is_none() => {
                wrapped.push_str(&line)
            }
            None if index == 0
                && words.iter().all(|word| word.len() < 30)
                && !line.contains('@') => {}
            _ => found.push((number, line)),
        }
    }
    Ok(found)
}

/// The type and the base64 of the SSH public key in a line, without the name before it or its comment.
pub fn ssh_key(line: &str) -> Option<String> {
    let words = Vec::from_iter(line.split(|c: char| c.is_whitespace() || "\",;".contains(c)));
    let mut words = words.into_iter().filter(|word| !word.is_empty());
    let is_type = |word: &String| ["ssh-", "ecdsa-", "sk-"].iter().any(|it| word.starts_with(it));
    let kind = words.by_ref().map(str::to_ascii_lowercase).find(is_type)?;
    // Every key starts with the length of its type, which sets it apart from a title.
    let key = words.next().filter(|key| key.to_ascii_uppercase().starts_with("AAAA"))?;
    Some(format!("{kind} {key}"))
}
