//! Real Redis processes on loopback, and keyfade clusters on them.

use std::process::{Child, Stdio};

use super::*;

/// As the operations guide gives it.
const FORGETFUL: [&str; 6] =
    ["--save", "", "--appendonly", "no", "--maxmemory-policy", "noeviction"];

pub(crate) struct Node {
    command: std::process::Command,
    child: Child,
    pub(crate) port: u16,
}

impl Node {
    pub(crate) fn start(scratch: &Scratch, options: &str) -> Self {
        Self::run(scratch, "redis-server", fixed_port(), options)
    }

    pub(crate) fn run(scratch: &Scratch, program: &str, port: u16, options: &str) -> Self {
        let files = format!("--dbfilename {port}.rdb --cluster-config-file {port}.conf");
        let mut command =
            scratch.command(&format!("{program} --bind 127.0.0.1 --port {port} {files}"));
        command.args(FORGETFUL).args(options.split_whitespace()).stdout(Stdio::null());
        let node = Self { child: command.spawn().expect(program), command, port };
        node.await_port();
        node
    }

    /// Three masters that share the hash slots.
    pub(crate) fn cluster(scratch: &Scratch) -> [Self; 3] {
        let options = "--cluster-enabled yes --cluster-require-full-coverage no --cluster-port";
        let nodes = [(); 3].map(|()| Self::start(scratch, &format!("{options} {}", fixed_port())));
        let places = nodes.each_ref().map(|node| format!("127.0.0.1:{}", node.port)).join(" ");
        scratch.run(&format!("redis-cli --cluster create {places} --cluster-yes"), b"").ends(0, "");
        eventually("a cluster", || {
            nodes.iter().all(|node| node.ask(scratch, "cluster info").contains("cluster_state:ok"))
        });
        nodes
    }

    pub(crate) fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub(crate) fn ask(&self, scratch: &Scratch, command: &str) -> String {
        scratch.run(&format!("redis-cli -p {} {command}", self.port), b"").ends(0, "").text()
    }

    pub(crate) fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal)
            .unwrap();
    }

    pub(crate) fn kill(&mut self) {
        if !matches!(self.child.try_wait(), Ok(None)) {
            return;
        }
        let _ = self.child.kill();
        // A killed libfaketime leaves these behind, and `faketime` fails if it later gets the same id.
        for name in ["faketime_shm", "sem.faketime_sem"] {
            let _ = fs::remove_file(format!("/dev/shm/{name}_{}", self.child.id()));
        }
        let _ = self.child.wait();
    }

    pub(crate) fn restart(&mut self) {
        self.kill();
        self.child = self.command.spawn().unwrap();
        self.await_port();
    }

    fn await_port(&self) {
        eventually("Redis", || std::net::TcpStream::connect(("127.0.0.1", self.port)).is_ok());
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A server of a cluster, which can be started again at the same address.
pub(crate) struct Member {
    line: String,
    pub(crate) state: String,
    pub(crate) address: String,
    pub(crate) metrics: String,
    pub(crate) process: Option<Listening>,
}

impl Scratch {
    pub(crate) fn keeper(&self, store: &str, options: &str) -> Listening {
        let keeper =
            self.spawn(&format!("keyfade keeper --state keeper --store {store} {options}"));
        keeper.logs("keeping the cluster");
        keeper
    }

    pub(crate) fn member(&self, store: &str, traffic: &Traffic) -> Member {
        let (address, metrics) = (fixed_address(), fixed_address());
        let (state, to) = (format!("server-{address}"), &traffic.upstream);
        self.run(&format!("keyfade keeper --state keeper --add-server {state}"), b"").ends(0, "");
        let line =
            format!("keyfade serve --to {to} --state {state} --metrics {metrics} --store {store}");
        let mut member = Member { line, state, address, metrics, process: None };
        member.restart(self);
        member
    }
}

impl Member {
    pub(crate) fn restart(&mut self, scratch: &Scratch) {
        self.process = None;
        self.process = Some(scratch.listen_at(&self.line, &self.address));
    }

    /// Returns the process that now drains.
    pub(crate) fn take_over(&mut self, scratch: &Scratch) -> Option<Listening> {
        self.process
            .replace(scratch.listen_at(&format!("{} --take-over", self.line), &self.address))
    }

    pub(crate) fn client(&self, scratch: &Scratch) -> keyfade_net::Client {
        self.client_through(scratch, &self.address)
    }

    pub(crate) fn client_through(&self, scratch: &Scratch, address: &str) -> keyfade_net::Client {
        scratch.client(address, &self.state)
    }

    /// Waits until the server has this complaint, or says "ok\n".
    #[track_caller]
    pub(crate) fn reports(&self, text: &str) {
        eventually(text, || get(&self.metrics, "/health/early-data").1.contains(text));
    }
}
