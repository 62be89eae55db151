//! `audit verify` says "valid" only of what it has read.

use crate::support::Site;

/// The logs of the nodes `a` and `b`, each in a folder of that name. Both were killed at once.
fn with_two_logs() -> Site {
    let mut site = Site::empty();
    let become_node = |site: &mut Site, name: &str| {
        site.environment.push(("WARPSEAL_SERVER_NODE", name.into()));
        site.environment.push(("WARPSEAL_AUDIT_DIR", format!("../{name}")));
    };
    become_node(&mut site, "a");
    let mut site = site.initialised("");
    for name in ["b", "a"] {
        become_node(&mut site, name);
        site.serve().kill();
    }
    site
}

#[track_caller]
fn check_fault(site: &Site, arguments: &str, fault: &str) {
    let ran = site.run(&format!("audit verify {arguments}"));
    assert!(ran.code == 1 && ran.out.contains(fault) && ran.out.ends_with("invalid\n"), "{ran:?}");
}

#[test]
fn an_absent_log_is_a_fault_unless_the_caller_names_the_nodes_or_a_part() {
    let site = with_two_logs();
    let only_file = "a/a.00000000000000000001.jsonl";
    for paths in ["", "a", only_file, "--node b", "--node a --node b"] {
        check_fault(&site, &format!("--data data {paths}"), "the whole log of b is missing");
    }
    for arguments in ["a b", "--node a", "--partial", "b --node b", "a b --node b"] {
        site.run(&format!("audit verify --data data {arguments}")).ok();
    }
    check_fault(&site, "--data data --node c --partial", "no record of the node \"c\"");
    check_fault(&site, &format!("--data data --node a {only_file}"), "log of a-local is missing");

    std::fs::remove_dir_all(site.path("a")).unwrap();
    check_fault(&site, "--data data", "the whole log of a is missing");
    check_fault(&site, "--data data --partial", "there is no record");
}

#[test]
fn nothing_that_was_given_is_passed_over_in_silence() {
    let site = with_two_logs();
    site.write("audit.key", site.run("audit key --data data").ok());
    std::fs::create_dir(site.path("folder")).unwrap();
    site.write("file", "");
    for empty in ["folder", "file"] {
        let fault = format!("there is no record in {empty}");
        check_fault(&site, &format!("--key-file audit.key --partial b {empty}"), &fault);
    }
    site.run("audit verify --key-file file b").refused("holds no audit key");

    let name = "b/b.00000000000000000001.jsonl";
    let log = site.text(name);
    site.write(&format!("{name}.gz"), "");
    site.write(name, format!("{log}{{\"v\":1,\"no"));
    let ran = site.run("audit verify --data data a b");
    assert!(ran.err.contains(".gz was not read") && ran.err.contains("unfinished"), "{ran:?}");
    ran.ok();
    for same in [log.trim_end(), &log.replace('\n', "\r\n")] {
        site.write(name, same);
        site.run("audit verify --data data a b").ok();
    }
    site.write(name, format!("{log}{}", log.trim_end().replace("node.start", "node.stop")));
    check_fault(&site, "--data data a b", ".jsonl:2: the record was altered");
}
