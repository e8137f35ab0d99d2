//! A pirate decoder as a program: a file on its standard input, and the plaintext on its output.

use std::ffi::OsString;
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use keyfade_broadcast::SharedSecret;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Signal, kill_process_group};

use super::contents::Contents;
use super::stream;
use crate::error::Error;

/// Once the decoder has answered, it gets this many times its slowest answer, and at least `LEAST_WAIT`.
const PATIENCE: u32 = 10;
const LEAST_WAIT: Duration = Duration::from_millis(500);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
/// Runs the command beside a watchdog, which kills them both if this process dies: the watchdog reads
/// from standard error, a pipe that we hold open.
const WATCHED: &str = r#"{ read _ <&2; kill -9 0; } >/dev/null & exec sh -c "$0" 2>/dev/null"#;

/// Puts a [`Tracer`](keyfade_broadcast::Tracer)'s queries to a shell command.
///
/// The command runs with this process's rights, so it must confine the pirate's program itself.
#[derive(Debug)]
pub struct Decoder {
    command: OsString,
    timeout: Option<Duration>,
    contents: Contents,
    slowest_success: Option<Duration>,
}

impl Decoder {
    /// `command` is given to `sh -c`. By default the files hold random text or data, of random lengths.
    pub fn new(command: impl Into<OsString>) -> Self {
        Self {
            command: command.into(),
            timeout: None,
            contents: Contents::random(),
            slowest_success: None,
        }
    }

    /// The wait for each answer. By default it is 5 seconds, and less once answers have come faster.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Makes each file in `directory`, of up to 64 MiB, the exact plaintext of at most one query. Files
    /// that are very short, or nearly the same as another, are passed over. Once all are used, the trace
    /// ends with [`Outcome::OutOfContent`](keyfade_broadcast::Outcome::OutOfContent).
    pub fn samples(self, directory: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Self { contents: Contents::samples(directory.as_ref())?, ..self })
    }

    /// Runs `command` with `sh -c` for each query, and takes its output, of up to 64 MiB, as the exact
    /// plaintext. Output that is very short, or nearly the same each time, is an error.
    pub fn generator(self, command: impl Into<OsString>) -> Self {
        Self { contents: Contents::generator(command.into()), ..self }
    }

    /// Whether the command returns the content of a fresh file under this header, in time, and nothing
    /// else. It and its children are then killed.
    pub fn opens(&mut self, header: &[u8], secret: &SharedSecret) -> io::Result<bool> {
        let content = self.contents.draw()?;
        // A file, so that a decoder that never reads cannot block us.
        let mut file = tempfile::tempfile()?;
        stream::write(header, secret, content, &mut file).map_err(io::Error::other)?;
        file.rewind()?;

        let learnt = self
            .slowest_success
            .map(|slowest| (PATIENCE * slowest).clamp(LEAST_WAIT, DEFAULT_TIMEOUT));
        let wait = self.timeout.or(learnt).unwrap_or(DEFAULT_TIMEOUT);
        let (start, mut command, (watched, _alive)) =
            (Instant::now(), Command::new("sh"), io::pipe()?);
        command.args(["-c", WATCHED]).arg(&self.command).env_remove("KEYFADE_PASSPHRASE_FILE");
        let mut child =
            command.process_group(0).stdin(file).stdout(Stdio::piped()).stderr(watched).spawn()?;
        let answer = read_answer(&mut child, content.len(), start + wait);
        // Before the wait, while the group's number cannot have been reused.
        let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
        let _ = child.kill();
        child.wait()?;
        let succeeded = answer?.as_deref() == Some(content);
        if succeeded {
            self.slowest_success = self.slowest_success.max(Some(start.elapsed()));
        }
        Ok(succeeded)
    }
}

/// All of the output, unless it is late or longer than `limit`.
fn read_answer(child: &mut Child, limit: usize, deadline: Instant) -> io::Result<Option<Vec<u8>>> {
    let mut output = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let (mut answer, mut buffer) = (Vec::new(), [0; 8192]);
    while answer.len() <= limit {
        let left = deadline
            .saturating_duration_since(Instant::now())
            .try_into()
            .map_err(io::Error::other)?;
        if rustix::io::retry_on_intr(|| {
            poll(&mut [PollFd::new(&output, PollFlags::IN)], Some(&left))
        })? == 0
        {
            break;
        }
        match output.read(&mut buffer)? {
            0 => return Ok(Some(answer)),
            len => answer.extend(&buffer[..len]),
        }
    }
    Ok(None)
}
