use std::path::Path;

use leveret_broker::node::{Directory, Watermark};

use super::*;

fn read(text: &str, overrides: &[(&str, &str)]) -> anyhow::Result<Config> {
    let mut sheet = Sheet::default();
    files::write_onto(&mut sheet, Path::new("/etc/mq.conf"), text, &mut Vec::new())?;
    overrides.iter().try_for_each(|(key, value)| sheet.put(Entry::named("--flag".into(), key, value)))?;
    Config::from_sheet(sheet, Home::at("/home"), Mode::Foreground)
}

fn ports(text: &str, overrides: &[(&str, &str)]) -> Vec<String> {
    let settings = read(text, overrides).unwrap().settings;
    settings.ports.iter().map(|port| port.address).chain([settings.cluster_address]).map(|it| it.to_string()).collect()
}

#[test]
fn a_file_from_windows_with_comments_and_quotes_is_read() {
    let text = "\u{feff}# ours\r\n\r\nnode=mq1\r\n\tdisk_free_limit.absolute = 2GB # half\r\ndata_dir = 'a #1'\r\n";
    let settings = read(text, &[]).unwrap().settings;
    assert_eq!((settings.node.short(), &*settings.data_dir), ("mq1", Path::new("/etc/a #1")));
    assert_eq!(settings.disk_free_limit, Watermark::Absolute(2_000_000_000));
}

#[test]
fn the_rate_of_copying_is_a_size_or_unlimited() {
    let rate = |text: &str| read(&format!("mirroring_sync_max_throughput = {text}"), &[]).ok()?.settings.copy_rate;
    assert_eq!(["20MB", "0", "20"].map(rate), [Some(20_000_000), Some(u64::MAX), None]);
}

#[test]
fn ports_follow_the_first_listener_unless_they_have_addresses_of_their_own() {
    assert_eq!(ports("", &[]), ["127.0.0.1:5672", "127.0.0.1:15672", "127.0.0.1:15692", "127.0.0.1:25672"]);
    let text = "listeners.tcp.a = 0.0.0.0:7000\nlisteners.tcp.b = :::7000\nmanagement.tcp.ip = 10.0.0.1";
    assert_eq!(ports(text, &[]), ["0.0.0.0:7000", "[::]:7000", "10.0.0.1:17000", "0.0.0.0:27000"]);
    assert_eq!(ports(text, &[("bind", "::1")]), ["[::1]:7000", "10.0.0.1:17000", "[::1]:27000"]);
    assert_eq!(ports(text, &[("port", "1")]), ["0.0.0.0:1", "10.0.0.1:10001", "0.0.0.0:20001"]);
    let text = "management.tcp.port = 15692\ndistribution.listener.interface = 10.0.0.2";
    assert_eq!(ports(text, &[]), ["127.0.0.1:5672", "127.0.0.1:15692", "10.0.0.2:25672"]);
}

#[test]
fn what_has_no_effect_or_less_than_it_says_is_remarked_on_and_no_secret_is_shown() {
    let text = "heartbeat = 5\nheartbeat = 6\nmqtt.default_pass = hunter2\nmax_message_size = 536870912\n\
        default_pass = hunter2#3\nauth_mechanisms.1 = PLAIN\nauth_mechanisms.2 = ANONYMOUS\nauth_backends.1 = internal";
    let Config { settings, remarks, effective, .. } = read(text, &[]).unwrap();
    assert_eq!((settings.house_rules.heartbeat, settings.house_rules.max_message_size), (6, 128 << 20));
    let expected = [
        "line 1 (heartbeat) is overridden by /etc/mq.conf: line 2",
        "line 5 (default_pass): the value ends at the #",
        "line 4 (max_message_size) is taken as 134217728",
        "no effect here: mqtt.default_pass (line 3), auth_mechanisms.2 (line 7)",
    ];
    assert!(remarks.len() == 4 && remarks.iter().zip(expected).all(|(said, it)| said.contains(it)), "{remarks:?}");
    assert!(!format!("{remarks:?}{effective:?}").contains("hunter2"));
}

#[test]
fn guest_stays_on_loopback_until_it_is_let_out() {
    for (text, users) in [
        ("loopback_users.ann\\.lee = true", &["guest", "ann.lee"][..]),
        ("loopback_users.guest = false", &[]),
        ("loopback_users = none", &[]),
    ] {
        assert_eq!(read(text, &[]).unwrap().settings.house_rules.loopback_users, users);
    }
}

#[test]
fn only_a_user_who_is_kept_to_loopback_gets_the_password_that_all_know() {
    for (text, is_safe) in [
        ("default_user = guest", true),
        ("default_user = ops\nloopback_users.ops = true", true),
        ("default_user = ops\ndefault_pass = secret", true),
        ("default_user = ops", false),
        ("default_user = ops\ndefault_pass = ''", false),
        ("default_user = guest\nloopback_users = none", false),
    ] {
        assert_eq!(read(text, &[]).is_ok(), is_safe, "{text}");
    }
}

#[test]
fn dns_is_given_the_size_of_the_cluster() {
    let text = "cluster_formation.dns.hostname = mq.example\ncluster_formation.target_cluster_size_hint = 4";
    let peers = read(text, &[]).unwrap().settings.peers.unwrap();
    assert_eq!((peers.directory, peers.least), (Directory::Dns("mq.example".into()), 4));
}

#[test]
fn rabbitmqs_default_name_in_the_list_of_peers_stands_for_ours() {
    for (own, expected) in [("leveret", "leveret@mq2"), ("rabbit", "rabbit@mq2")] {
        let config = read("cluster_formation.classic_config.nodes.1 = rabbit@mq2", &[("node", own)]).unwrap();
        assert_eq!(config.settings.peers.unwrap().directory, Directory::Listed(vec![expected.parse().unwrap()]));
    }
}

#[test]
fn a_weekly_rotation_falls_on_its_day() {
    let log = read("log.dir = /logs\nlog.file.rotation.date = $W0D23", &[]).unwrap().log;
    let (path, rotation, _) = log.file.unwrap();
    // 4 January 1970 was a Sunday.
    assert_eq!((rotation.period.unwrap().offset, rotation.size), ((3 * 24 + 23) * 3600, None));
    assert_eq!(path, Path::new("/logs/leveret.log"));
}

#[test]
fn flows_reach_what_is_listed_but_never_the_nodes_own() {
    let text = "flow.allow.directories.1 = /\nflow.allow.commands.1 = /opt/run\nflow.allow.ports.1 = 8080\n\
        flow.allow.hosts.1 = localhost\nflow.allow.hosts.10 = *.example\nflow.allow.hosts.9 = 10.0.0.0/8:80\n\
        data_dir = /srv/data\nlog.dir = /srv/logs\npid_file = /srv/pid";
    let Config { allowed, remarks, .. } = read(text, &[]).unwrap();
    assert_eq!(remarks, [""; 0]);
    allowed.directories.check(Path::new("/srv/shop")).unwrap();
    allowed.commands.check(Path::new("/opt/run")).unwrap();
    allowed.ports.check(([127, 0, 0, 1], 8080).into()).unwrap();
    allowed.check_host("shop.example", 443).unwrap();
    for path in ["/home/cookie", "/srv/data/journal", "/srv/logs/leveret.log", "/srv/pid", "/opt/run"] {
        assert!(allowed.directories.check(Path::new(path)).is_err(), "{path}");
    }
    for port in [5672, 15_672, 15_692, 25_672] {
        let refusal = allowed.check_host("127.0.0.1", port).unwrap_err().to_string();
        assert!(refusal.contains(&format!("`flow.allow.hosts.11 = 127.0.0.1:{port}`")), "{refusal}");
    }
}

#[test]
fn a_mistake_names_its_line_and_its_cause() {
    for (line, cause) in [
        ("managment.tcp.port = 8080", "did you mean management.tcp.port?"),
        ("loopback_user.admin = true", "did you mean loopback_users.admin?"),
        ("Heartbeat = 5", "did you mean heartbeat?"),
        ("management.ssl.port = 15671", "management.ssl.certfile"),
        ("management.tcp.port = 0", "1 to 65535"),
        ("management.tcp.port = 5672", "a port of its own"),
        ("listeners.tcp = none", "other listeners.tcp keys"),
        ("bind 0.0.0.0", "key = value"),
        ("[{rabbit, [{default_pass, <<\"hunter2\">>}]}].", "Erlang"),
        ("# a comment\rnode = hidden", "bare CR"),
        ("advertise = mq1:25672", "without a port"),
        ("data_dir = # none", "missing"),
        ("data_dir = \"/srv", "not closed"),
        ("default_user = J\u{fffd}rg", "not UTF-8"),
        ("default_pass = $(LEVERET_TEST_UNSET)", "not set"),
        ("default_pass = encrypted:hunter2", "cannot decrypt"),
        ("default_permissions.read = (", "regular expression"),
        ("ssl_options.crl_check = true", "cannot honour"),
        ("ssl_options.password = hunter2", "without a password"),
        ("ssl_options.versions.1 = tlsv1.1", "tlsv1.3 or tlsv1.2"),
        ("ssl_options.ciphers.1 = DES-CBC3-SHA", "AES-GCM"),
        ("auth_mechanisms.1 = ANONYMOUS", "PLAIN or AMQPLAIN or EXTERNAL"),
        ("auth_backends.1.authn = ldap", "cannot honour"),
        ("credential_validator.min_length = 30", "cannot honour"),
        ("management.oauth_enabled = true", "cannot honour"),
        ("cluster_formation.peer_discovery_backend = k8s", "classic_config or dns"),
        ("cluster_formation.peer_discovery_backend = dns", "dns.hostname"),
        ("cluster_formation.dns.hostname = mq.example", "`cluster_formation.target_cluster_size_hint = N`"),
        ("default_user = ops", "needs a password"),
        ("cluster_formation.classic_config.nodes.1 = a@b@c", "not a node name"),
        ("load_definitions = absent.json", "No such file"),
        ("include absent.conf", "No such file"),
        ("proxy_protocol = yes", "true or false"),
        ("heartbeat = -1", "from 0 to 65535"),
        ("frame_max = 100", "4096 or more"),
        ("default_queue_type = lazy", "unsupported queue type"),
        ("log.file.level = loud", "debug, info"),
        ("log.file.rotation.date = $D24", "at midnight"),
        ("vm_memory_high_watermark.relative = 40", "from 0 to 1"),
        ("flow.allow.host.1 = a.example", "did you mean flow.allow.hosts.1?"),
        ("flow.allow.hosts = a.example", "as in flow.allow.hosts.1"),
        ("flow.allow.hosts.1 = https://ann:hunter2@a.example", "not a URL"),
        ("flow.allow.hosts.1 = 10.0.0.1/8", "10.0.0.0/8"),
        ("flow.allow.ports.1 = 8080-8090", "1 to 65535"),
        ("flow.allow.commands.1 = sort", "absolute path"),
        ("flow.allow.commands.1 = /usr/bin/sort -u", "without a pattern or arguments"),
        ("flow.allow.directories.1 = /var/log/*", "not a pattern"),
        ("flow.allow.directories.1 = /var/log, /srv", "one path"),
    ] {
        let error = format!("{:#}", read(&format!("listeners.tcp.default = 5672\n{line}"), &[]).err().expect(line));
        assert!(error.starts_with("/etc/mq.conf: line 2") && error.contains(cause), "{error}");
        assert!(!error.contains("hunter2"), "{error}");
    }
}
