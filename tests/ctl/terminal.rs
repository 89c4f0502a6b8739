//! What a person at a terminal sees.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;
use std::sync::{Arc, Mutex};
use std::thread;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, tcgetattr};
use serde_json::json;

use crate::support::{PATIENCE, wait_for};
use crate::*;

/// `leveretctl` on a pseudo-terminal.
struct Session {
    process: Child,
    keyboard: File,
    device: File,
    shown: Arc<Mutex<Vec<u8>>>,
}

impl Session {
    fn start(node: &Node, arguments: &[&str]) -> Self {
        let keyboard = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
        grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let device = File::from(rustix::fs::open(ptsname(&keyboard, []).unwrap(), flags, Mode::empty()).unwrap());
        let stream = || device.try_clone().unwrap();
        let mut command = node.home.leveretctl();
        let command = command.args(arguments).env("NO_COLOR", "1").stdin(stream()).stdout(stream()).stderr(stream());

        let (shown, mut screen) = (Arc::new(Mutex::new(Vec::new())), keyboard.try_clone().unwrap());
        let collected = Arc::clone(&shown);
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(len @ 1..) = screen.read(&mut buffer) {
                collected.lock().unwrap().extend_from_slice(&buffer[..len]);
            }
        });
        Self { process: command.spawn().unwrap(), keyboard, device, shown }
    }

    /// Returns all that has been shown since the last call.
    #[track_caller]
    fn wait_for_text(&self, text: &str) -> String {
        let since = std::time::Instant::now();
        wait_for(text, || {
            let mut shown = self.shown.lock().unwrap();
            let all = String::from_utf8_lossy(&shown).into_owned();
            assert!(since.elapsed() < PATIENCE / 2, "no {text:?} in {all:?}");
            all.contains(text).then(|| shown.clear()).map(|()| all)
        })
    }

    fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Also checks that the terminal is left as a shell needs it.
    fn exit_code(&mut self) -> Option<i32> {
        let status = wait_for("the exit", || self.process.try_wait().unwrap());
        let usual = LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG;
        assert!(tcgetattr(&self.device).unwrap().local_modes.contains(usual));
        status.code()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

#[test]
fn a_table_is_aligned_unless_tabs_are_asked_for() {
    let node = Node::start();
    put(&node, "queues/%2f/orders.new", json!({ "durable": true }));
    Session::start(&node, &["list_queues"]).wait_for_text("name        messages\r\norders.new         0\r\n");
    Session::start(&node, &["list_queues", "--formatter", "table"]).wait_for_text("orders.new\t0\r\n");
}

#[test]
fn a_typed_password_is_not_shown_and_ctrl_c_adds_nobody() {
    let node = Node::start();
    for (keys, ending, code) in [("unseen\u{3}", "not provided", 65), ("unseen\r", "Done.", 0)] {
        let mut session = Session::start(&node, &["add_user", "app"]);
        session.wait_for_text("Password: ");
        session.press(keys);
        assert!(!session.wait_for_text(ending).contains("unseen"));
        assert_eq!(session.exit_code(), Some(code));
    }
    ctl(&node, "authenticate_user app unseen").success();
}

#[tokio::test(flavor = "multi_thread")]
async fn top_follows_the_queues_outlasts_a_stop_and_gives_the_terminal_back() {
    let node = Node::start();
    let client = node.client().await;
    client.declare("a-idle").await;
    client.declare("busy\u{1b}]0;x").await;
    let mut top = Session::start(&node, &["top"]);
    top.wait_for_text("2 queues, 1 connections");
    client.publish("busy\u{1b}]0;x", 0..1200, 16).await;
    top.wait_for_text("1,200 ready");
    let frame = ctl(&node, "top").success();
    assert!(frame.find(r"busy\u{1b}]0;x").unwrap() < frame.find("a-idle").unwrap(), "{frame}");
    top.press("<");
    assert!(!top.wait_for_text("queue▲").contains("\u{1b}]"));
    top.press("\t");
    top.wait_for_text("127.0.0.1:");

    ctl(&node, "stop_app").success();
    top.wait_for_text("Trying again");
    ctl(&node, "start_app").success();
    top.wait_for_text("No connections");
    top.press("q");
    assert_eq!(top.exit_code(), Some(0));
}
