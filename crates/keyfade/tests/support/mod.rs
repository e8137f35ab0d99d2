//! Runs the real `keyfade` command in scratch directories, on loopback.

mod fleet;
mod traffic;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

pub(crate) use fleet::*;
use rustix::process::{Pid, Signal, kill_process};
pub(crate) use traffic::*;

/// Only ever reached by a test that has failed.
pub(crate) const DEADLINE: Duration = Duration::from_secs(60);

pub(crate) struct Scratch(tempfile::TempDir);

/// A finished command.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
}

/// A command that listens, and is killed on drop.
pub(crate) struct Listening {
    pub(crate) child: Child,
    pub(crate) address: String,
    log: Receiver<String>,
}

impl Scratch {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `line` is a program and its arguments, separated by spaces.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let program = words.next().unwrap();
        // Our programs come first, and nothing of the user's own is read or written.
        let ours = Path::new(env!("CARGO_BIN_EXE_keyfade")).parent().unwrap().display();
        let path =
            format!("{}:{ours}:{}", self.path("bin").display(), std::env::var("PATH").unwrap());
        let mut command = Command::new(program);
        command
            .args(words)
            .current_dir(&self.0)
            .env("PATH", path)
            .env("SSL_CERT_FILE", self.path("trusted.pem"))
            .env("XDG_CACHE_HOME", self.path("cache"));
        command.env("GNUPGHOME", self.path("gnupg")).env_remove("KEYFADE_PASSPHRASE_FILE");
        // Some tests read a server's memory or trace its calls.
        command.env("KEYFADE_ALLOW_DEBUGGER", "1");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// The input is a file, so all of it is waiting when the command starts.
    pub(crate) fn run(&self, line: &str, input: &[u8]) -> Ran {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(input).unwrap();
        let output = self.command(line).stdin(file.reopen().unwrap()).output();
        let output = output.unwrap_or_else(|error| panic!("cannot run `{line}`: {error}"));
        let stderr = String::from_utf8_lossy(&output.stderr).into();
        Ran { code: output.status.code().unwrap(), stdout: output.stdout, stderr }
    }

    /// Runs `keyfade` with no input.
    pub(crate) fn keyfade(&self, arguments: &str) -> Ran {
        self.run(&format!("keyfade {arguments}"), b"")
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    /// The names in a directory, in order.
    pub(crate) fn names_in(&self, directory: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.path(directory)).into_iter().flatten();
        let mut names =
            Vec::from_iter(entries.map(|it| it.unwrap().file_name().into_string().unwrap()));
        names.sort();
        names
    }

    /// Makes a file key in the directory `name`, and returns its recipient.
    pub(crate) fn keygen(&self, name: &str, options: &str) -> String {
        self.run(&format!("keyfade keygen -o {name} {options}"), b"")
            .ends(0, "")
            .text()
            .trim()
            .into()
    }

    /// A small server with its state in `state`.
    pub(crate) fn serve(&self, upstream: &str, options: &str) -> Listening {
        self.listen(&format!("keyfade serve --to {upstream} --state state --rate 2 {options}"))
    }

    pub(crate) fn listen(&self, line: &str) -> Listening {
        self.listen_at(line, "127.0.0.1:0")
    }

    pub(crate) fn listen_at(&self, line: &str, address: &str) -> Listening {
        let mut listening = self.spawn(&format!("{line} --listen {address}"));
        let announced = listening.logs("listening on");
        listening.address =
            announced.rsplit(' ').next().unwrap().trim_end_matches(['"', '}']).into();
        listening
    }

    pub(crate) fn spawn(&self, line: &str) -> Listening {
        let mut child = self.command(&format!("{line} -v")).spawn().unwrap();
        let log = lines(child.stderr.take().unwrap());
        Listening { child, address: String::new(), log }
    }
}

impl Ran {
    #[track_caller]
    pub(crate) fn ends(self, code: i32, message: &str) -> Self {
        assert!(
            self.code == code && self.stderr.contains(message),
            "exit {}: {}",
            self.code,
            self.stderr
        );
        self
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into()
    }
}

impl Listening {
    /// For a command whose log goes elsewhere.
    #[allow(dead_code, reason = "not every test program needs it")]
    pub(crate) fn unlogged(child: Child) -> Self {
        Self { child, address: String::new(), log: mpsc::channel().1 }
    }

    /// Waits for the next log line that contains `text`.
    #[track_caller]
    pub(crate) fn logs(&self, text: &str) -> String {
        let (mut seen, start) = (Vec::new(), std::time::Instant::now());
        let time_left = || DEADLINE.checked_sub(start.elapsed());
        while let Some(Ok(line)) = time_left().map(|left| self.log.recv_timeout(left)) {
            if line.contains(text) {
                return line;
            }
            seen.push(line);
        }
        panic!("no {text:?} in {seen:#?}");
    }

    #[allow(dead_code, reason = "not every test program signals")]
    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// The command that connects to this server with its public key.
    pub(crate) fn connect(&self) -> String {
        format!("keyfade connect {} --server-key state/server.pub", self.address)
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A TCP service that gives each connection to `handle`, on a thread of its own.
pub(crate) fn upstream(handle: impl Fn(TcpStream) + Clone + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            socket.set_read_timeout(Some(DEADLINE)).unwrap();
            let handle = handle.clone();
            std::thread::spawn(move || handle(socket));
        }
    });
    address
}

pub(crate) fn echo() -> String {
    upstream(|socket| drop(std::io::copy(&mut &socket, &mut &socket)))
}

pub(crate) fn lines(input: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        BufReader::new(input).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
    });
    receiver
}

/// Copies both ways until both have closed.
pub(crate) fn splice(client: &TcpStream, server: &TcpStream) {
    std::thread::scope(|threads| {
        for (mut from, mut to) in [(client, server), (server, client)] {
            threads.spawn(move || {
                let _ = std::io::copy(&mut from, &mut to);
                to.shutdown(std::net::Shutdown::Write)
            });
        }
    });
}
