//! The configuration file. Each key is the flag of the same name, and is read by the same code.

use std::path::{Path, PathBuf};

use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, Parser};
use keyfade_core::hosts::unix_path;
use keyfade_net::internal::DEFAULT_ROUTE;
use keyfade_vault::files;
use toml::{Table, Value};

use super::options::{Listener, ListenerOptions, Plan, ProcessOptions, RouteOptions};
use crate::failure::Failure;

const MAX_LEN: usize = 1 << 20;

/// Where a plan came from.
pub(super) struct Origin {
    pub(super) path: PathBuf,
    /// The state directory, if a flag gave it.
    pub(super) state: Option<PathBuf>,
    /// All but the routes, which a running server cannot change.
    pub(super) fixed: Table,
}

#[derive(Parser)]
struct ProcessTable {
    #[command(flatten)]
    options: ProcessOptions,
}

#[derive(Parser)]
struct ListenerTable {
    #[arg(long)]
    routes: Vec<String>,
    #[command(flatten)]
    options: ListenerOptions,
}

#[derive(Parser)]
#[command(mut_arg("to", |to| to.required(true)))]
struct RouteTable {
    #[arg(long, default_value = DEFAULT_ROUTE)]
    name: String,
    #[command(flatten)]
    options: RouteOptions,
}

pub(super) fn read(path: &Path, state: Option<PathBuf>) -> Result<Plan, Failure> {
    let bytes = files::read(path, MAX_LEN)?;
    let text =
        str::from_utf8(&bytes).map_err(|_| Failure::usage("it is not UTF-8; save it as that"));
    text.and_then(|text| parse(text, path, state)).map_err(|failure| failure.in_file(path))
}

fn parse(text: &str, path: &Path, state: Option<PathBuf>) -> Result<Plan, Failure> {
    // The parser's own message quotes the line, which may have a password.
    let mut top = text.parse::<Table>().map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        Failure::usage(format_args!("line {}: {}", before.split('\n').count(), error.message()))
    })?;
    let (base, route_tables) = (files::parent(path), take_tables(&mut top, "route")?);
    let (fixed, listener_tables) = (top.clone(), take_tables(&mut top, "listener")?);

    let mut process = as_flags::<ProcessTable>(top, base).map_err(Failure::usage)?.options;
    if state.is_some() && process.state.is_some() {
        return Err(Failure::usage("it names a state directory, and so does --state; drop one"));
    }
    process.state = process.state.or(state.clone()).or(Some(base.join("keyfade-state")));
    let (mut listeners, mut routes) = (Vec::new(), Vec::new());
    for (number, table) in (1..).zip(listener_tables) {
        let in_place = |flaw| Failure::usage(format_args!("[[listener]] number {number}: {flaw}"));
        let ListenerTable { routes, options } = as_flags(table, base).map_err(in_place)?;
        listeners.push(Listener { options, routes });
    }
    for (number, table) in (1..).zip(route_tables) {
        let in_place = |flaw| Failure::usage(format_args!("[[route]] number {number}: {flaw}"));
        let RouteTable { name, options } = as_flags(table, base).map_err(in_place)?;
        routes.push(options.into_route(name).map_err(|flaw| in_place(flaw.to_string()))?);
    }
    Plan { process, listeners, routes, file: Some(Origin { path: path.into(), state, fixed }) }
        .checked()
}

/// `[[name]]` once or more, or `[name]` once.
fn take_tables(top: &mut Table, name: &str) -> Result<Vec<Table>, Failure> {
    let key = top.keys().find(|key| key.eq_ignore_ascii_case(name)).cloned();
    let tables = match key.and_then(|key| top.remove(&key)) {
        Some(Value::Array(values)) => {
            values.iter().map(|value| value.as_table().cloned()).collect()
        }
        value => value.and_then(|value| Some(vec![value.as_table()?.clone()])),
    };
    let missing = || Failure::usage(format_args!("it needs at least one [[{name}]] section"));
    tables.filter(|tables| !tables.is_empty()).ok_or_else(missing)
}

/// A relative path starts at `base`.
fn as_flags<T: Parser>(table: Table, base: &Path) -> Result<T, String> {
    let (command, mut flags) = (T::command(), vec![String::new()]);
    for (key, value) in table {
        let name = key.to_ascii_lowercase().replace('_', "-");
        let known = || command.get_arguments().filter_map(Arg::get_long);
        let argument =
            command.get_arguments().find(|it| it.get_long() == Some(&name)).ok_or_else(|| {
                format!(
                    "{key:?} is no setting here; these are: {}",
                    Vec::from_iter(known()).join(", ")
                )
            })?;
        let is_switch = !argument.get_action().takes_values() || argument.is_require_equals_set();
        let is_path =
            argument.get_value_names().is_some_and(|names| names[0] == "FILE" || names[0] == "DIR");
        let values = match value {
            // An empty list of allowed names could mean nobody as well as anybody.
            Value::Array(values) if values.is_empty() => {
                return Err(format!("{key} is an empty list; fill it or remove it"));
            }
            Value::Array(values) => values,
            value => vec![value],
        };
        for value in values {
            let text = match value {
                Value::Boolean(is_on) if is_switch => {
                    flags.extend(is_on.then(|| format!("--{name}")));
                    continue;
                }
                _ if !argument.get_action().takes_values() => {
                    return Err(format!("{key} must be true or false"));
                }
                Value::String(path) if is_path => base.join(path).display().to_string(),
                Value::String(text) => match unix_path(&text) {
                    Some(path) => format!("unix:{}", base.join(path).display()),
                    None => text,
                },
                Value::Integer(number) => number.to_string(),
                Value::Float(number) => number.to_string(),
                _ => return Err(format!("{key} must be text in quotes, or a number")),
            };
            flags.push(format!("--{name}={text}"));
        }
    }
    T::try_parse_from(flags).map_err(|error| describe(&error))
}

/// One line that names the key, where clap would name a flag and show its usage.
fn describe(error: &clap::Error) -> String {
    let flag = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    let key = flag.trim_start_matches('-').split([' ', '[', '=']).next().unwrap_or_default();
    let choices =
        error.get(ContextKind::ValidValue).map(ToString::to_string).filter(|it| !it.is_empty());
    match (error.kind(), std::error::Error::source(error), choices) {
        (ErrorKind::MissingRequiredArgument, ..) => format!("it needs {key}"),
        (ErrorKind::ArgumentConflict, ..) => format!("{key} takes only one value"),
        (_, Some(cause), _) => format!("{key}: {cause}"),
        (.., Some(choices)) => format!("{key} must be one of {choices}"),
        (kind, ..) => format!("{key}: {kind}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "rate = 5\n[[listener]]\nlisten = 'a:1'\nquic = true\n\
        [[route]]\nto = 'unix:web'\nclient-ca = 'ca.pem'\nallow = 'pump'\n";

    fn read(text: &str) -> Result<Plan, String> {
        parse(text, "/etc/kf/serve.toml".as_ref(), None).map_err(|failure| failure.to_string())
    }

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        let clean = read(CLEAN).unwrap();
        let route = &clean.routes[0];
        assert_eq!(
            (route.client_ca.as_deref(), route.quic),
            (Some("/etc/kf/ca.pem".as_ref()), true)
        );
        assert_eq!(clean.state(), Path::new("/etc/kf/keyfade-state"));
        for text in [
            format!("\u{feff}# Our server\n\n{CLEAN}").replace('\n', "\r\n"),
            CLEAN.replace("client-ca", "Client_CA").replace("[[route]]", "[Route]"),
            CLEAN.replace("'pump'", "['pump']\nproxy-protocol = false").replace("= 5", "= '5'"),
        ] {
            assert_eq!(read(&text).unwrap().routes, clean.routes, "{text}");
        }
    }

    #[test]
    fn each_mistake_is_named() {
        for (from, to, message) in [
            ("client-ca", "clientca", "[[route]] number 1: \"clientca\" is no setting here"),
            ("client-ca = 'ca.pem'", "", "it needs client-ca"),
            ("client-ca = 'ca.pem'", "client-ca = false", "client-ca must be text"),
            ("'pump'", "[]", "allow is an empty list"),
            ("to = 'unix:web'", "", "it needs to"),
            ("'unix:web'", "['a:1', 'b:1']", "to takes only one value"),
            ("'unix:web'", "'web'", "is not an address"),
            ("true", "'yes'", "quic must be true or false"),
            ("rate = 5", "epoch = 5", "epoch: write a length of time"),
            ("rate = 5", "\nstore = redis://:hunter2@a", "line 2: "),
            ("[[listener]]", "[[listeners]]", "at least one [[listener]]"),
            ("quic = true", "routes = ['web']", "names the route \"web\""),
            ("allow = 'pump'", "proxy-protocol = 'v3'", "proxy-protocol must be one of v1, v2"),
            ("allow = 'pump'", "[[route]]\nto = 'b:1'", "is there twice"),
            (
                "allow = 'pump'",
                "[[route]]\nto = 'b:1'\nname = 'b'",
                "takes the same clients as \"default\"",
            ),
        ] {
            let error = read(&CLEAN.replace(from, to)).err().expect(to);
            assert!(error.contains(message) && !error.contains("hunter2"), "{error}");
        }
    }
}
