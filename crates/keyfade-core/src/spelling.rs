//! One spelling for texts that people would call the same, such as identities and tags.

use std::sync::LazyLock;

use caseless::Caseless;
use regex_syntax::hir::{Class, ClassUnicode, HirKind};
use unicode_normalization::UnicodeNormalization;

static ASSIGNED: LazyLock<ClassUnicode> =
    LazyLock::new(|| class(r"[\p{Age=16.0}--\p{Cn}--\p{Co}--\p{Cc}--\u{fffd}]"));
static INVISIBLE: LazyLock<ClassUnicode> =
    LazyLock::new(|| class(r"\p{Default_Ignorable_Code_Point}"));

/// Drops invisible characters, folds letter case, applies NFKC, trims white space and turns each
/// inner run of it into one space. Stored keys and files depend on this rule, so it never changes.
pub fn fold(typed: &str) -> String {
    // Lists of millions are mostly plain addresses, on which the steps below only lower the case.
    if typed.bytes().all(|byte| byte.is_ascii_graphic()) {
        return typed.to_ascii_lowercase();
    }
    let is_visible = |&c: &char| match c.is_control() {
        true => c.is_whitespace(),
        false => c.is_ascii() || !has(&INVISIBLE, c),
    };
    let visible = typed.chars().filter(is_visible);
    // The compatibility caseless match of the Unicode Standard, section 3.13, recomposed.
    let folded: String =
        visible.nfd().default_case_fold().nfkd().default_case_fold().nfkc().collect();
    folded.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Whether `c` is white space, or an ordinary character that Unicode 16.0 assigns.
///
/// Unicode promises never to change how an assigned character folds or normalises, so [`fold`]
/// gives the same result for these whichever tables are linked.
pub fn is_stable(c: char) -> bool {
    c.is_ascii_graphic() || c.is_whitespace() || has(&ASSIGNED, c)
}

fn class(pattern: &str) -> ClassUnicode {
    match regex_syntax::parse(pattern).map(|parsed| parsed.into_kind()) {
        Ok(HirKind::Class(Class::Unicode(class))) => class,
        _ => unreachable!("both patterns are classes"),
    }
}

fn has(class: &ClassUnicode, c: char) -> bool {
    let ranges = class.ranges();
    ranges.get(ranges.partition_point(|range| range.end() < c)).is_some_and(|r| r.start() <= c)
}
