//! Rules for the source tree that keep it readable.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

type Module = Vec<String>;
type Imports = BTreeMap<Module, BTreeSet<Module>>;

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn rust_files(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let files = |path: PathBuf| match path.is_dir() && !path.ends_with("target") {
        true => rust_files(&path),
        false => Vec::from_iter(path.extension().is_some_and(|it| it == "rs").then_some(path)),
    };
    entries.flat_map(files).collect()
}

/// Every path in a file's code, with `a::{b, c}` spelt out. Comments and unit tests are left out.
fn paths(source: &str) -> Vec<Module> {
    let code = source.split("\n#[cfg(test)]\n").next().unwrap().lines();
    let code: Vec<_> = code.map(|line| line.split("//").next().unwrap()).collect();
    let mut spaced =
        code.join(" ").replace("::{", " ::{ ").replace("::", " :: ").replace(":: {", "::{");
    for mark in ["}", ",", ";", "(", ")", "<", ">", "&", "[", "]", "."] {
        spaced = spaced.replace(mark, &format!(" {mark} "));
    }
    let (mut found, mut groups, mut path, mut goes_on) = (vec![], vec![], Module::new(), false);
    for word in spaced.split_whitespace() {
        match word {
            "::" => {}
            "::{" => groups.push(path.clone()),
            "}" => drop(groups.pop()),
            _ if goes_on => path.push(word.into()),
            _ => path = [groups.last().cloned().unwrap_or_default(), vec![word.into()]].concat(),
        }
        goes_on = word == "::";
        if word.starts_with(char::is_alphabetic) && path.len() > 1 {
            found.push(path.clone());
        }
    }
    // Each path was also recorded at every step on its way.
    let is_whole = |at: usize| !found.get(at + 1).is_some_and(|next| next.starts_with(&found[at]));
    (0..found.len()).filter(|&at| is_whole(at)).map(|at| found[at].clone()).collect()
}

fn imports(sources: &BTreeMap<Module, String>) -> Imports {
    let resolve = |from: &Module, path: Module| {
        let mut at = from.clone();
        for (position, step) in path.into_iter().enumerate() {
            let child = [at.clone(), vec![step.clone()]].concat();
            match step.as_str() {
                "crate" => at.clear(),
                "super" => drop(at.pop()),
                "self" => {}
                _ if sources.contains_key(&child) => at = child,
                _ if position == 0 => return None,
                _ => break,
            }
        }
        Some(at).filter(|to| to != from)
    };
    let of = |from, source| paths(source).into_iter().filter_map(|it| resolve(from, it)).collect();
    sources.iter().map(|(from, source)| (from.clone(), of(from, source))).collect()
}

/// What is left once every module that lies on no circle has been taken away.
fn circles(mut imports: Imports) -> Imports {
    loop {
        let before = imports.clone();
        imports.values_mut().for_each(|to| to.retain(|module| before.contains_key(module)));
        imports.retain(|from, to| !to.is_empty() && before.values().any(|to| to.contains(from)));
        if imports == before {
            return imports;
        }
    }
}

#[test]
fn the_check_finds_a_circle() {
    let sources = |second: &str| {
        let files = [("a", "use crate::{b::{B, C}, c};"), ("b", second), ("c", "")];
        files.map(|(name, source)| (vec![name.into()], source.into())).into()
    };
    assert_eq!(circles(imports(&sources("fn f(_: &super::a::A) {}"))).len(), 2);
    assert!(circles(imports(&sources("use crate::c::C; // crate::a"))).is_empty());
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    for name in ["keyfade-file", "keyfade-stanza", "keyfade-net", "keyfade-server"] {
        let root = repository().join("crates").join(name).join("src");
        let read = |file: PathBuf| {
            let relative = file.strip_prefix(&root).unwrap().with_extension("");
            let steps = relative.iter().map(|step| step.to_str().unwrap().to_owned());
            (steps.filter(|step| step != "lib").collect(), fs::read_to_string(&file).unwrap())
        };
        let imports = imports(&rust_files(&root).into_iter().map(read).collect());
        assert!(imports.values().flatten().count() > imports.len(), "{name} was not understood");
        assert_eq!(circles(imports), Imports::new(), "{name}");
    }
}

#[test]
fn each_test_that_the_security_page_names_exists() {
    let page = fs::read_to_string(repository().join("docs/security.md")).unwrap();
    let files = rust_files(&repository().join("crates")).into_iter();
    let code: String = files.map(|file| fs::read_to_string(file).unwrap()).collect();
    let quoted = page.split('`').skip(1).step_by(2);
    let names = Vec::from_iter(quoted.filter(|text| text.matches('_').count() > 2));
    assert!(names.len() > 20, "{names:?}");
    for name in names {
        assert!(code.contains(&format!("fn {name}()")), "{name}");
    }
}
