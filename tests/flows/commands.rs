//! `exec`.

use std::fs;
use std::path::Path;

use rustix::process::{Pid, test_kill_process};

use crate::around::between;
use crate::flows::{Flow, header, text, with_headers};
use crate::support::{Home, Node, start_with, unstarted, wait_for, wait_until};

fn node_with_shell(folder: &Path) -> Node {
    let commands = "flow.allow.commands.1 = /bin/sh\nflow.allow.commands.4 = /no/such/program";
    start_with(unstarted(), &format!("{commands}\nflow.allow.directories.1 = {}", folder.display()))
}

/// The script's `$1` is the header `x`.
fn filter(name: &str, script: &str, more: &str) -> String {
    between(
        name,
        true,
        &format!("type = 'exec'\ncommand = '/bin/sh'\narguments = ['-c', '''{script}''', 'sh', '${{x}}']\n{more}"),
    )
}

fn source(name: &str, script: &str, more: &str) -> String {
    between(name, false, &format!("type = 'exec'\ncommand = '/bin/sh'\narguments = ['-c', '''{script}''']\n{more}"))
}

/// Of the process whose id a script has written down. In a container nobody may reap an orphan.
fn wait_for_the_end(pid_file: &Path) {
    let pid = wait_for("the id", || fs::read_to_string(pid_file).ok()?.trim().parse().ok());
    let is_zombie = || fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z "));
    wait_until("the process to end", || test_kill_process(Pid::from_raw(pid).unwrap()).is_err() || is_zombie());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_filter_gets_the_body_its_arguments_and_nothing_of_the_nodes() {
    let folder = Home::new();
    let node = node_with_shell(folder.path());
    let client = node.client().await;
    let settings = format!(
        "environment.FLOW_PLAIN = '${{x}}'\nsecret_environment = {{ FLOW_A = 'hunt', FLOW_KEY = 'hunter2' }}\ndirectory = '{}'",
        folder.path().display()
    );
    let script = r#"tr a-z A-Z; echo "|$#|$1|$FLOW_PLAIN|$FLOW_KEY|$LEVERET_HOME|$(pwd -P)"; echo "key $FLOW_KEY" >&2; test "$1" != bad || exit 3"#;
    let flow = Flow::run(&node, &filter("up", script, &settings));
    assert!(!flow.get("").to_string().contains("hunter2"));
    // More than a pipe holds, so that it has to be read while it is written.
    let large = "a".repeat(1 << 20);
    for (body, x) in [("first", "bad"), ("second", "-n"), (&large, "two words; $(id) *")] {
        client.put("up.in", body, with_headers(&[("x", x)])).await;
    }
    let done = client.take("up.out", 1).await.remove(0);
    let place = folder.path().canonicalize().unwrap();
    let expected = format!("|1|two words; $(id) *|two words; $(id) *|hunter2||{}\n", place.display());
    assert_eq!(text(&done).strip_prefix(&large.to_uppercase()), Some(&*expected));
    assert_eq!(["exec_status", "exec_stderr"].map(|name| header(&done, name).unwrap()), ["0", "key ********"]);
    let failed = client.take("up.failed", 2).await;
    assert_eq!((text(&failed[0]), header(&failed[0], "exec_status").unwrap().as_str()), ("first", "3"));
    assert!(header(&failed[1], "failure_reason").unwrap().contains("argument 4 begins with `-`"));

    Flow::run(
        &node,
        &filter("lines", r#"sleep 600 & sleep "$1"; printf '%s\r\n\nend' "$1""#, "output = 'lines'\nconcurrency = 4"),
    );
    for x in ["0", "0.2", "0.1", "0.0"] {
        client.put("lines.in", &large, with_headers(&[("x", x)])).await;
    }
    let lines = client.take("lines.out", 12).await;
    assert_eq!(Vec::from_iter(lines.iter().map(text)).join(","), "0,,end,0.2,,end,0.1,,end,0.0,,end");
    assert_eq!(header(&lines[5], "split_index").unwrap(), "2");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_limit_or_a_stop_kills_the_whole_process_group() {
    let folder = Home::new();
    let mut node = node_with_shell(folder.path());
    let client = node.client().await;
    let inside = format!("directory = '{}'", folder.path().display());
    for (name, script, limit, reason) in
        [("slow", "wait", "timeout = '1s'", "longer than 1s"), ("loud", "yes", "max_output = '1kB'", "more than 1kB")]
    {
        Flow::run(
            &node,
            &filter(name, &format!("sleep 600 & echo $! > {name}; {script}"), &format!("{inside}\n{limit}")),
        );
        client.put(&format!("{name}.in"), "kept", with_headers(&[("x", "")])).await;
        let failed = client.take(&format!("{name}.failed"), 1).await.remove(0);
        assert_eq!((text(&failed), header(&failed, "exec_signal").unwrap().as_str()), ("kept", "9"));
        assert!(header(&failed, "failure_reason").unwrap().contains(reason));
        wait_for_the_end(&folder.path().join(name));
    }

    let script = "sleep 600 & echo $! > long; echo 12345; echo 123456789012345678; echo last; wait";
    let flow = Flow::run(&node, &source("long", script, &format!("{inside}\noutput = 'lines'\nmax_output = 5")));
    assert_eq!(Vec::from_iter(client.take("long.out", 2).await.iter().map(text)), ["12345", "last"]);
    assert_eq!(text(&client.take("long.failed", 1).await[0]), "12345");
    flow.stop(&["it"]);
    wait_for_the_end(&folder.path().join("long"));
    flow.start(&[]);
    client.take("long.out", 2).await;
    node.terminate();
    wait_for_the_end(&folder.path().join("long"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_source_runs_on_its_schedule_and_only_what_is_allowed() {
    let folder = Home::new();
    let node = node_with_shell(folder.path());
    let client = node.client().await;
    let script = "echo >> runs; case $(($(wc -l < runs))) in 1) echo one;; 2) echo half; exit 1;; 4) echo four;; esac";
    let valid = source("tick", script, &format!("every = '20ms'\ndirectory = '{}'", folder.path().display()));
    let flow = Flow::run(&node, &valid);
    assert_eq!(Vec::from_iter(client.take("tick.out", 2).await.iter().map(text)), ["one\n", "four\n"]);
    let failed = client.take("tick.failed", 1).await.remove(0);
    assert_eq!((text(&failed), header(&failed, "exec_status").unwrap().as_str()), ("half\n", "1"));
    assert_eq!(flow.component("it")["is_pinned"], true);
    flow.stop(&[]);

    // It is over its time while its lines wait, and they are not lost.
    let settings = format!("output = 'lines'\ntimeout = '500ms'\ndirectory = '{}'", folder.path().display());
    let held = source("held", "seq 3; printf half; echo $$ > held; sleep 600", &settings);
    let flow = Flow::apply(&node, &held.replace("from = 'it',", "from = 'it', max_messages = 1,"));
    flow.start(&["it"]);
    wait_for_the_end(&folder.path().join("held"));
    flow.start(&[]);
    assert_eq!(Vec::from_iter(client.take("held.out", 3).await.iter().map(text)), ["1", "2", "3"]);
    assert_eq!(text(&client.take("held.failed", 1).await[0]), "half");

    let (folder, home) = (folder.path().to_str().unwrap(), node.home.path().to_str().unwrap());
    for (from, to, cause) in [
        ("/bin/sh", "/bin/cat", "`flow.allow.commands.5 = /bin/cat`"),
        ("/bin/sh", "sh", "such as /bin/sh"),
        ("/bin/sh", "/bin/${x}", "cannot choose the program"),
        ("'-c'", "'${x}'", "a source has no message"),
        ("every", "environment.LD_PRELOAD = 'a'\nevery", "LD_PRELOAD could make"),
        (folder, "/no/such/folder", "`flow.allow.directories.2 = /no/such/folder`"),
        (folder, home, "the broker's own"),
    ] {
        let reason = Flow::refusal(&node, &valid.replace(from, to));
        assert!(reason.contains(cause), "{reason}");
    }
    Flow::run(&node, &valid.replace("/bin/sh", "/no/such/program"))
        .wait_for_bulletin("it", "cannot run /no/such/program");
}
