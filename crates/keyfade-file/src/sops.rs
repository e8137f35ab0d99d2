//! The age files in a sops file. Each holds the file's data key, for one recipient.
//!
//! YAML, JSON, dotenv and INI write them alike but for quoting, so none of those is parsed.

const BEGIN: &str = "-----BEGIN AGE ENCRYPTED FILE-----";
const END: &str = "-----END AGE ENCRYPTED FILE-----";
/// How the metadata starts in each format.
const SECTIONS: [&str; 4] = ["\nsops:", "\"sops\":", "\n[sops]", "\nsops_"];

pub(crate) struct Metadata {
    /// In armor.
    pub(crate) age_files: Vec<String>,
    /// Whether OpenPGP or a cloud's key service has the data key too.
    pub(crate) has_other_keys: bool,
}

/// `None` unless `file` is a sops file with an age recipient. An archive or a mail that has one inside is
/// not, since forgetting that part would pass for forgetting the whole.
pub(crate) fn metadata(file: &[u8]) -> Option<Metadata> {
    let text = str::from_utf8(file).ok().filter(|text| !text.contains('\0'))?;
    let text = format!("\n{}", text.trim_start_matches('\u{feff}'));
    let section = &text[SECTIONS.iter().filter_map(|start| text.find(start)).min()?..];
    let parts = Vec::from_iter(section.split(BEGIN));
    let is_data_key = |before: &str| {
        before
            .trim_end_matches(|c: char| c.is_whitespace() || "\"'`:=|-".contains(c))
            .ends_with("enc")
    };
    let armor = |pair: &[&str]| {
        let body = pair[1].split(END).next().unwrap_or_default().replace("\\n", "\n");
        let lines = [BEGIN].into_iter().chain(body.split_whitespace()).chain([END]);
        lines.flat_map(|line| [line, "\n"]).collect()
    };
    let age_files = Vec::from_iter(parts.windows(2).filter(|it| is_data_key(it[0])).map(armor));
    // Every kind of key but age has this field.
    let has_other_keys = section.contains("created_at");
    let is_whole = ["lastmodified", "mac", "version"].iter().all(|field| section.contains(field));
    let has_other_files = text.matches(BEGIN).count() > age_files.len();
    (!age_files.is_empty() && is_whole && !has_other_files)
        .then_some(Metadata { age_files, has_other_keys })
}
