mod connections;
#[cfg(feature = "files")]
mod evidence;
#[cfg(feature = "files")]
mod files;
#[cfg(feature = "files")]
mod groups;
#[cfg(feature = "files")]
mod journal;
#[cfg(feature = "files")]
mod kinds;
#[cfg(feature = "files")]
mod names;

use std::path::{Path, PathBuf};

use serde_json::json;

use super::read_server_key;
use crate::failure::Failure;
use crate::report::{Report, printable};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Age or sops files, signatures, journals, or any key, public key or directory that keyfade made
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// For encrypted files, or folders of them: also try this key on each
    #[cfg(feature = "files")]
    #[arg(short, long, value_name = "KEY")]
    identity: Option<PathBuf>,
    /// Fail unless the key can open none of the files
    #[cfg(feature = "files")]
    #[arg(long, requires = "identity")]
    none_opens: bool,
    /// For a journal: show only the entries for this tag
    #[cfg(feature = "files")]
    #[arg(long, value_name = "TEXT", conflicts_with = "none_opens")]
    tag: Option<String>,
    /// Print one JSON object for each file
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(arguments: Arguments) -> Result<(), Failure> {
    let Arguments { paths, json, .. } = &arguments;
    #[cfg(feature = "files")]
    if let Some(key) = &arguments.identity {
        let is_folder = |path: &PathBuf| path.is_dir() && !path.join("key").is_file();
        let is_many = paths.len() > 1 || paths.iter().any(is_folder);
        if arguments.none_opens || (is_many && key.is_dir()) {
            return evidence::run(paths, key, arguments.none_opens, *json);
        }
    }
    for path in paths {
        let mut report = Report::default();
        if paths.len() > 1 {
            report.add("file", printable(path), json!({"file": path.to_string_lossy()}));
        }
        arguments.describe(&mut report, path)?;
        report.print(*json)?;
    }
    Ok(())
}

impl Arguments {
    fn describe(&self, report: &mut Report, path: &Path) -> Result<(), Failure> {
        #[cfg(feature = "files")]
        if let Some(tag) = &self.tag {
            return journal::describe(report, path, self.identity.as_deref(), Some(tag));
        }
        if path.join("catalog").exists() {
            return connections::describe_cluster_server(report, path);
        }
        if path.join("server.lock").exists() || path.join("server.pub").exists() {
            return connections::describe_state(report, path);
        }
        #[cfg(feature = "files")]
        if kinds::describe(report, path, self.identity.as_deref())? {
            return Ok(());
        }
        let key = read_server_key(path).map_err(|failure| match cfg!(feature = "files") {
            true => failure,
            false => failure.and("to inspect other things, keyfade needs the feature `files`"),
        })?;
        connections::describe_server_key(report, &key);
        Ok(())
    }
}
