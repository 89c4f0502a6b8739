//! One `leveret` process, and the ways to control it.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::{PATIENCE, Ports, wait_for, wait_until};

const GUEST: &str = "Basic Z3Vlc3Q6Z3Vlc3Q=";
/// `mark:mark`, who is no user.
const MARK: &str = "Basic bWFyazptYXJr";

/// A `LEVERET_HOME` that is removed with its last user.
#[derive(Clone)]
pub struct Home(Arc<TempDir>);

/// What a command left behind.
#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Home {
    pub fn new() -> Self {
        Self(Arc::new(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn leveret(&self) -> Command {
        self.command(env!("CARGO_BIN_EXE_leveret"))
    }

    pub fn leveretctl(&self) -> Command {
        self.command(env!("CARGO_BIN_EXE_leveretctl"))
    }

    /// `LEVERET_BINARIES` names a folder with other builds of the programs.
    fn command(&self, built: &str) -> Command {
        let other = |folder| Path::new(&folder).join(Path::new(built).file_name().unwrap());
        let mut command = Command::new(std::env::var_os("LEVERET_BINARIES").map_or(built.into(), other));
        let is_setting = |name: &str| name.starts_with("LEVERET_") || name.starts_with("RABBITMQ_");
        for (name, _) in std::env::vars_os().filter(|(name, _)| is_setting(&name.to_string_lossy())) {
            command.env_remove(name);
        }
        command.env("LEVERET_HOME", self.path()).stdin(Stdio::null());
        command
    }
}

impl Finished {
    pub fn run(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// The output of a command that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{self:?}");
        self.stdout
    }

    /// The one line of a node that could not start. Before it there may only be the one that names the node.
    #[track_caller]
    pub fn only_error(self) -> String {
        let lines = Vec::from_iter(self.stderr.lines().filter(|line| !line.contains(" INFO Leveret ")));
        assert!(self.code == Some(1) && self.stdout.is_empty() && lines.len() == 1, "{self:?}");
        lines[0].strip_prefix("Error: ").unwrap().to_owned()
    }

    /// Checks that the command failed, and said `reason`.
    #[track_caller]
    pub fn fails_with(self, reason: &str) {
        assert!(self.code.is_some_and(|code| code != 0) && self.stderr.contains(reason), "no {reason:?} in {self:?}");
    }
}

/// Killed when dropped. If the test is failing, its log is printed.
pub struct Node {
    pub name: String,
    pub home: Home,
    pub ports: Ports,
    process: Option<Child>,
}

impl Node {
    /// A serving node in a home of its own.
    pub fn start() -> Self {
        Self::start_in(&Home::new(), "leveret")
    }

    pub fn start_in(home: &Home, name: &str) -> Self {
        let mut node = Self::new(home, name);
        node.up();
        node
    }

    /// A node that does not run yet.
    pub fn new(home: &Home, name: &str) -> Self {
        Self { name: name.to_owned(), home: home.clone(), ports: Ports::reserve(), process: None }
    }

    /// The same in a home of its own, as on another host. All such nodes have the same cookie.
    pub fn apart(name: &str) -> Self {
        let home = Home::new();
        fs::write(home.path().join("cookie"), "the cookie of all the hosts").unwrap();
        Self::new(&home, name)
    }

    /// The command that runs this node.
    pub fn command(&self) -> Command {
        let mut command = self.home.leveret();
        command.args(["--node", &self.name, "--port", &self.amqp_port().to_string()]);
        command
    }

    /// Writes `NAME.conf` into the home.
    pub fn write_config(&self, config: &str) -> PathBuf {
        let file = self.home.path().join(format!("{}.conf", self.name));
        fs::write(&file, config).unwrap();
        file
    }

    pub fn command_with(&self, config: &str) -> Command {
        let mut command = self.command();
        command.arg("--config").arg(self.write_config(config));
        command
    }

    /// Starts the process without waiting for it.
    pub fn spawn(&mut self, command: &mut Command) {
        assert!(self.process.is_none(), "{} runs already", self.name);
        let log = File::options().create(true).append(true).open(self.log_path()).unwrap();
        self.process = Some(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
    }

    /// Starts the process and waits until it serves.
    pub fn up(&mut self) {
        self.spawn(&mut self.command());
        self.wait_until_serving();
    }

    pub fn up_with(&mut self, config: &str) {
        self.spawn(&mut self.command_with(config));
        self.wait_until_serving();
    }

    pub fn wait_until_serving(&mut self) {
        wait_until("the AMQP port", || {
            self.assert_running();
            self.is_serving()
        });
    }

    pub fn assert_running(&mut self) {
        assert_eq!(self.process.as_mut().unwrap().try_wait().unwrap(), None, "{} ended", self.name);
    }

    pub fn is_serving(&self) -> bool {
        TcpStream::connect(self.amqp_address()).is_ok()
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.end_with(Signal::KILL);
    }

    /// Sends SIGTERM, and expects a clean exit.
    pub fn terminate(&mut self) {
        assert!(self.end_with(Signal::TERM).success(), "{} did not stop cleanly", self.name);
    }

    pub fn end_with(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        let status = wait_for("the process to end", || self.process.as_mut().unwrap().try_wait().unwrap());
        self.process = None;
        status
    }

    pub fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.process.as_ref().unwrap()), signal).unwrap();
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().unwrap().id()
    }

    pub fn amqp_port(&self) -> u16 {
        self.ports.first
    }

    pub fn http_port(&self) -> u16 {
        self.ports.first + 10_000
    }

    pub fn cluster_port(&self) -> u16 {
        self.ports.first + 20_000
    }

    pub fn amqp_address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.amqp_port()).into()
    }

    pub fn uri(&self) -> String {
        format!("amqp://guest:guest@{}/%2f", self.amqp_address())
    }

    pub fn data_dir(&self) -> PathBuf {
        self.home.path().join("nodes").join(&self.name)
    }

    /// What the node has printed so far, over all its runs. A thread of its own writes the log, so a line may come
    /// after the answer that it explains: wait for it, or take [`Self::settled_log`].
    pub fn log(&self) -> String {
        fs::read_to_string(self.log_path()).unwrap_or_default()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("{text:?} in the log of {}", self.name), || self.log().contains(text));
    }

    /// The log with every line up to now, to count lines or to show that one is absent. Lines keep their order, so
    /// this causes one and waits for it.
    #[track_caller]
    pub fn settled_log(&self) -> String {
        let marks = || self.log().matches("user 'mark' - invalid credentials").count();
        let before = marks();
        assert_eq!(self.http_with(MARK, "GET", "/api/whoami", None).0, 401);
        wait_until("the log to settle", || marks() > before);
        self.log()
    }

    fn log_path(&self) -> PathBuf {
        self.home.path().join(format!("{}.log", self.name))
    }

    /// Runs `leveretctl -n NAME ARGUMENTS`.
    pub fn ctl(&self, arguments: &[&str]) -> Finished {
        Finished::run(self.home.leveretctl().args(["-n", &self.name]).args(arguments))
    }

    /// The three commands that make this node a member of the cluster of `seed`.
    pub fn join(&self, seed: &Node) {
        self.join_at(&seed.name);
    }

    pub fn join_at(&self, seed: &str) {
        self.ctl(&["stop_app"]).success();
        self.ctl(&["join_cluster", seed]).success();
        self.ctl(&["start_app"]).success();
    }

    /// Waits until this node's cluster has `count` members, all of them running.
    pub fn wait_for_cluster(&self, count: usize) {
        wait_until("the cluster's members", || {
            let (_, status) = self.http("GET", "/api/cluster-status?brief=true", None);
            ["disk_nodes", "running_nodes"].iter().all(|list| status[list].as_array().map(Vec::len) == Some(count))
        });
    }

    /// Mirrors the queues whose names start with `ha.` on all nodes.
    pub fn set_ha_policy(&self) {
        self.ctl(&["set_policy", "ha-all", r"^ha\.", r#"{"ha-mode":"all"}"#]).success();
    }

    /// Waits until this node's API shows a leader and `count` members for the queue, and returns the leader's index.
    pub fn wait_for_members(&self, queue: &str, count: usize) -> usize {
        wait_for("the queue's members", || {
            let (_, queue) = self.http("GET", &format!("/api/queues/%2f/{queue}"), None);
            let leader = queue["node"].as_str()?.strip_prefix("node")?.split_once('@')?.0.parse::<usize>().ok()?;
            (queue["members"].as_array()?.len() == count).then_some(leader - 1)
        })
    }

    /// A request as guest: the status, and the body as JSON (`Null` if there is none).
    pub fn http(&self, method: &str, path: &str, body: Option<&Value>) -> (u16, Value) {
        self.http_with(GUEST, method, path, body)
    }

    pub fn http_with(&self, login: &str, method: &str, path: &str, body: Option<&Value>) -> (u16, Value) {
        self.request(login, method, path, &body.map(Value::to_string).unwrap_or_default())
    }

    /// A POST as guest, whose body need not be JSON.
    pub fn post_text(&self, path: &str, body: &str) -> (u16, Value) {
        self.request(GUEST, "POST", path, body)
    }

    fn request(&self, login: &str, method: &str, path: &str, body: &str) -> (u16, Value) {
        let head =
            format!("Authorization: {login}\r\nContent-Type: application/json\r\nContent-Length: {}", body.len());
        let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, self.http_port())).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let request = format!("{method} {path} HTTP/1.0\r\nHost: localhost\r\n{head}\r\n\r\n{body}");
        socket.write_all(request.as_bytes()).unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        let status = head.split(' ').nth(1).unwrap().parse().unwrap();
        (status, if body.is_empty() { Value::Null } else { serde_json::from_str(body).unwrap() })
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().ok();
            process.wait().ok();
        }
        let log = self.log();
        if std::thread::panicking() {
            eprintln!("---- the log of {} ----\n{log}", self.name);
        } else {
            assert!(!log.contains("panicked"), "{} panicked:\n{log}", self.name);
        }
    }
}

/// `node1` to `nodeN` in one home, joined and serving.
pub fn cluster<const N: usize>() -> [Node; N] {
    let home = Home::new();
    let mut nodes: [Node; N] = std::array::from_fn(|index| Node::new(&home, &format!("node{}", index + 1)));
    nodes.iter_mut().for_each(|node| node.spawn(&mut node.command()));
    nodes.iter_mut().for_each(Node::wait_until_serving);
    nodes[1..].iter().for_each(|node| node.join(&nodes[0]));
    nodes
}
