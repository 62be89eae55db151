//! A node as Kubernetes and systemd start it.

use std::fs::File;
use std::os::unix::fs::MetadataExt;

use crate::support::services::Postgres;
use crate::support::{Ran, Site, program};

const SERVE: &str = "serve --listen 127.0.0.1:0 --backend cpu --stop-with-stdin";

#[test]
fn nodes_make_or_join_a_store_from_the_environment_alone() {
    let (mut site, database) = (Site::empty(), Postgres::new());
    site.environment.extend(
        [
            ("WARPSEAL_STORE_URL", &*(database.url() + "\n")),
            ("WARPSEAL_STORE_MASTER_KEY", "env:THE_KEY"),
            ("THE_KEY", &"5a".repeat(32)),
            // What a Service named warpseal-server brings.
            ("WARPSEAL_SERVER_SERVICE_HOST", "192.0.2.1"),
            ("WARPSEAL_SERVER_SERVICE_PORT", "7420"),
            ("WARPSEAL_SERVER_SERVICE_PORT_NATIVE", "7420"),
            ("WARPSEAL_SERVER_PORT", "tcp://192.0.2.1:7420"),
            ("WARPSEAL_SERVER_PORT_7420_TCP", "tcp://192.0.2.1:7420"),
            ("WARPSEAL_SERVER_PORT_7420_TCP_ADDR", "192.0.2.1"),
        ]
        .map(|(name, value)| (name, value.into())),
    );
    site.run(SERVE).refused("name the node's folder");
    site.environment.push(("WARPSEAL_AUDIT_DIR", site.path("audit").display().to_string()));
    site.run(SERVE).refused("there is no store");
    for folder in ["a", "a", "b"] {
        assert_eq!(site.run(&format!("init {folder} --if-absent --no-token")).ok(), "");
    }
    assert_eq!(site.run("token list --data b").ok(), "");
    site.run("init c").refused("holds a store already");
    site.run("token create --operator --allow all --data c").ok();
    for flags in ["", "--data b", "--data c"] {
        assert!(site.run(&format!("{SERVE} {flags}")).ok().ends_with("ready cpu\n"));
    }
    site.run(&format!("{SERVE} --key absent.pem")).refused("--token-file");

    site.environment.push(("THE_KEY", "6b".repeat(32)));
    for folder in ["a", "d"] {
        site.run(&format!("init {folder} --if-absent")).refused("wrong master key");
    }
    site.environment.push(("WARPSEAL_MONITOR_PORT", "7421".into()));
    site.run(SERVE).refused("unknown setting WARPSEAL_MONITOR_PORT");
}

#[test]
fn nodes_that_start_at_once_all_join_one_store_and_keep_its_key() {
    for _ in 0..5 {
        let site = Site::empty();
        let flags = format!(
            "--store sqlite:{} --master-key file:shared.key",
            site.path("store.db").display()
        );
        let init =
            |folder: &str| site.run(&format!("init {folder} --if-absent --no-token {flags}")).ok();
        std::thread::scope(|scope| {
            for folder in ["a", "b", "c"] {
                scope.spawn(move || init(folder));
            }
        });
        assert_eq!(init("a") + &init("d"), "");
        site.run("init a --if-absent --master-key file:other.key").refused("differs from");
    }
}

#[test]
fn runs_at_once_in_one_folder_make_one_usual_key() {
    for _ in 0..3 {
        let site = Site::empty();
        let init = || site.run("init data --if-absent --no-token").ok();
        std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(init))));
        let files = std::fs::read_dir(site.path("home/.config/warpseal")).unwrap().flatten();
        assert_eq!(files.filter(|it| it.path().extension() == Some("key".as_ref())).count(), 1);
    }
}

#[test]
fn a_command_whose_pipeline_has_failed_gives_no_key() {
    let site = Site::empty();
    let words = ["init", "a", "--master-key", "command:cat absent | sha256sum"];
    Ran::of(site.command(&program(), words)).refused("SHA-256 of nothing");
}

#[test]
fn init_prints_no_token_into_a_log() {
    let mut site = Site::empty();
    let log = File::create(site.path("log")).unwrap();
    let stream = format!("{}:{}", log.metadata().unwrap().dev(), log.metadata().unwrap().ino());
    let mut command = site.command(&program(), "init a --master-key file:a.key".split(' '));
    command.env("JOURNAL_STREAM", stream).stdout(log);
    let ran = Ran::of(command);
    assert!(ran.code == 0 && ran.err.contains("token create --operator"), "{ran:?}");
    assert_eq!(site.text("log") + &site.run("token list --data a").ok(), "");

    site.environment.push(("KUBERNETES_SERVICE_HOST", "192.0.2.1".into()));
    let in_pod = |script: &str| {
        let words = "--map-root-user --pid --fork --mount-proc sh -c".split(' ');
        Ran::of(site.command("unshare", words.chain([script, &program()])))
    };
    if in_pod("true").code != 0 {
        return eprintln!("SKIPPED: this machine allows no namespace of processes");
    }
    assert_eq!(in_pod("exec $0 init b --master-key file:b.key").ok(), "");
    assert!(in_pod("$0 init c --master-key file:c.key | cat").ok().starts_with("wst_"));
    assert!(in_pod("exec $0 init d --master-key file:d.key -o -").ok().starts_with("wst_"));
}
