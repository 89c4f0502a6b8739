//! TLS, client certificates, and the settings for both.

use std::io::{Read, Write};

use leveret_protocol::Method;
use rustls::version::{TLS12, TLS13};

use crate::authority::{Authority, start_with_tls, tls_config, tls_port, write};
use crate::link::{Link, dial, expect_method};
use crate::support::client::body;
use crate::support::{Finished, wait_until};
use crate::{add_user, start_with, unstarted};

const EXTERNAL: &str = "ssl_options.verify = verify_peer\nauth_mechanisms.2 = PLAIN\nauth_mechanisms.1 = EXTERNAL\n";

#[test]
fn messages_of_any_size_cross_either_version_and_the_close_is_clean() {
    let (node, authority) = start_with_tls("");
    // More than the sockets hold, so that the broker's writes have to wait for the reader.
    let sizes = [16, 16_384, 40_000, 9_000_000, 16, 131_064, 3_000_000, 16];
    for (version, queue) in [(&TLS12, "a"), (&TLS13, "b")] {
        let mut link = Link::guest(authority.secure_with(dial(tls_port(&node)), None, version));
        link.declare(queue);
        (0..).zip(sizes).for_each(|(number, size)| link.publish(queue, &body(number, size)));
        link.consume(queue);
        let mut plain = Link::guest(dial(node.amqp_port()));
        wait_until("deliveries to begin", || plain.declare(queue) < sizes.len() as u32);
        (0..).zip(sizes).for_each(|(number, size)| assert!(link.delivery() == body(number, size)));
        link.send_on(0, Method::ConnectionClose { reply_code: 200, reply_text: "", class_id: 0, method_id: 0 });
        expect_method!(link, Method::ConnectionCloseOk);
        assert_eq!(link.stream.read(&mut [0]).unwrap(), 0);
    }
}

#[test]
fn the_load_generator_speaks_tls_to_a_node_that_it_trusts() {
    let (node, _) = start_with_tls("");
    let uri = format!("amqps://127.0.0.1:{}", tls_port(&node));
    let run = ["perf", "large", "--count", "30", "--check-every-byte", "--uri", &uri];
    Finished::run(node.home.leveretctl().args(run)).fails_with("UnknownIssuer");
    Finished::run(node.home.leveretctl().args(run).arg("--cacert").arg(node.home.path().join("ca.pem"))).success();
}

#[test]
fn the_health_check_knows_when_the_certificate_ends() {
    let (node, _) = start_with_tls("");
    let check = |within| node.http("GET", &format!("/api/health/checks/certificate-expiration/{within}"), None);
    assert_eq!(["1/years", "1/eons", "-1/days"].map(|within| check(within).0), [200, 400, 400]);
    let (status, failure) = check("4000000000/years");
    assert_eq!((status, &failure["expired"][0]["port"]), (503, &tls_port(&node).into()));
}

#[test]
fn a_node_can_serve_tls_1_3_and_nothing_else() {
    let (node, authority) = start_with_tls("listeners.tcp = none\nssl_options.versions.1 = tlsv1.3");
    let port = tls_port(&node);
    assert!(!node.is_serving());
    assert!(Link::greet(dial(port)).is_err());
    assert!(Link::greet(authority.secure_with(dial(port), None, &TLS12)).is_err());
    node.ctl(&["stop_app"]).success();
    node.ctl(&["start_app"]).success();
    Link::guest(authority.secure(dial(port), None));
}

#[test]
fn a_damaged_record_ends_its_connection_and_returns_its_consumer() {
    let (node, authority) = start_with_tls("");
    let mut link = Link::guest(authority.secure(dial(tls_port(&node)), None));
    link.declare("q");
    link.consume("q");
    // A good record and a bad one in one read.
    link.stream.conn.writer().write_all(&leveret_protocol::frame::HEARTBEAT).unwrap();
    let mut bytes = Vec::new();
    link.stream.conn.write_tls(&mut bytes).unwrap();
    bytes.extend([&[23, 3, 3, 0, 32][..], &[0; 32]].concat());
    link.stream.sock.write_all(&bytes).unwrap();
    link.stream.sock.read_to_end(&mut Vec::new()).unwrap();
    wait_until("the consumer to go", || node.http("GET", "/api/queues/%2f/q", None).1["consumers"] == 0);
}

#[test]
fn a_required_certificate_must_come_from_the_authority() {
    let (node, authority) = start_with_tls("ssl_options.verify = verify_peer\nssl_options.fail_if_no_peer_cert = true");
    let greet = |identity| Link::greet(authority.secure(dial(tls_port(&node)), identity));
    let (ours, forged) = (authority.issue("ann", &[]), Authority::new("root", None).issue("ann", &[]));
    assert!(greet(None).is_err() && greet(Some(&forged)).is_err());
    node.wait_for_log("peer sent no certificates");
    add_user(&node, r"CN=ann,O=Hares\, Ltd");
    assert_eq!(greet(Some(&ours)).unwrap().log_in("EXTERNAL", "", "/").err(), Some(503), "it was not offered");
    greet(Some(&ours)).unwrap().plain("guest", "guest").unwrap();
}

#[test]
fn external_logs_in_the_user_that_the_certificate_names() {
    let alternative = "ssl_cert_login_from = subject_alternative_name";
    for (setting, user) in [
        (String::new(), r"CN=ann,O=Hares\, Ltd"),
        ("ssl_cert_login_from = common_name".into(), "ann"),
        (format!("{alternative}\nssl_cert_login_san_index = 1"), "b.test"),
        (format!("{alternative}\nssl_cert_login_san_type = ip"), "192.0.2.7"),
    ] {
        let (node, authority) = start_with_tls(&format!("{EXTERNAL}{setting}"));
        add_user(&node, user);
        let greet = |identity| Link::greet(authority.secure(dial(tls_port(&node)), identity)).unwrap();
        let (ann, bob) = (authority.issue("ann", &["a.test", "192.0.2.7", "b.test"]), authority.issue("bob", &[]));
        assert_eq!(greet(Some(&ann)).mechanisms, "EXTERNAL PLAIN");
        let _link = greet(Some(&ann)).log_in("EXTERNAL", "guest", "/").unwrap();
        let listed = &node.http("GET", "/api/connections", None).1[0];
        assert_eq!((&listed["user"], &listed["ssl"]), (&user.into(), &true.into()));
        assert_eq!(greet(Some(&bob)).log_in("EXTERNAL", user, "/").err(), Some(403));
        assert_eq!(greet(None).mechanisms, "PLAIN");
        assert_eq!(greet(None).log_in("EXTERNAL", user, "/").err(), Some(503));
    }
}

#[test]
fn depth_limits_the_intermediates_of_a_client() {
    let (node, root) = start_with_tls("ssl_options.verify = verify_peer\nssl_options.depth = 0");
    let greet = |issuer: &Authority| Link::greet(root.secure(dial(tls_port(&node)), Some(&issuer.issue("ann", &[]))));
    assert!(greet(&root).is_ok());
    assert!(greet(&Authority::new("intermediate", Some(&root))).is_err());
}

#[test]
fn an_intermediate_in_the_authorities_file_is_sent_to_clients() {
    let (node, root) = (unstarted(), Authority::new("root", None));
    Authority::new("intermediate", Some(&root)).equip(&node);
    let config = tls_config(&node, "");
    let node = start_with(node, &config);
    Link::guest(root.secure(dial(tls_port(&node)), None));
}

#[test]
fn new_files_are_taken_up_and_bad_ones_are_not() {
    let (node, old) = start_with_tls("ssl_options.verify = verify_peer");
    let (new, port) = (Authority::new("new", None), tls_port(&node));
    let mut from_before = Link::guest(old.secure(dial(port), None));

    write(&node, "cert.pem", &new.issue("server", &["127.0.0.1"]).certificate.pem());
    node.wait_for_log("key.pem: it is not the certificate's key");
    std::fs::remove_file(node.home.path().join("ca.pem")).unwrap();
    node.wait_for_log("ca.pem: No such file");
    Link::guest(old.secure(dial(port), None));

    new.equip(&node);
    node.wait_for_log("reloaded the TLS certificates");
    Link::guest(new.secure(dial(port), Some(&new.issue("ann", &[]))));
    assert!(Link::greet(new.secure(dial(port), Some(&old.issue("ann", &[])))).is_err());
    assert_eq!(from_before.declare("q"), 0);
}

#[test]
fn a_setting_that_cannot_be_honoured_stops_the_start_and_names_its_line() {
    let (node, authority) = (unstarted(), Authority::new("root", None));
    authority.equip(&node);
    write(&node, "other.pem", &authority.issue("other", &[]).key.serialize_pem());
    let with = |more| tls_config(&node, more);
    for (config, line, cause) in [
        (with("ssl_options.fail_if_no_peer_cert = true"), 5, "verify_peer"),
        (with("auth_mechanisms.1 = EXTERNAL"), 5, "verify_peer"),
        (with("ssl_options.crl_check = true"), 5, "cannot honour"),
        (with("ssl_cert_login_san_index = 1"), 5, "subject_alternative_name"),
        (with("ssl_options.verify = verify_peer").replace("ssl_options.cacertfile", "#"), 5, "cacertfile"),
        (with("").replace("listeners", "#"), 2, "listeners.ssl.default"),
        (with("").replace("ssl_options.keyfile", "#"), 1, "keyfile"),
        (with("").replace("cert.pem", "absent.pem"), 2, "No such file"),
        (with("").replace("cert.pem", "key.pem"), 2, "no certificate"),
        (with("").replace("key.pem", "cert.pem"), 3, "no private key"),
        (with("").replace("key.pem", "other.pem"), 3, "not the certificate's key"),
        (with("").replace("ca.pem", "key.pem"), 4, "no certificate"),
        (with("").replace(&tls_port(&node).to_string(), &node.http_port().to_string()), 1, "a port of its own"),
        ("listeners.tcp = none".into(), 1, "listeners.ssl.default"),
    ] {
        let finished = Finished::run(&mut node.command_with(&config));
        assert!(finished.stderr.contains(&format!("leveret.conf: line {line} (")), "{config}\n{finished:?}");
        finished.fails_with(cause);
    }
    Finished::run(node.command_with(&with("")).args(["--nodes", "3"])).fails_with("line 1 (listeners.ssl.default)");
    assert!(!node.data_dir().exists());
}
