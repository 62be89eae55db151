//! `batch` while it runs: pipes, terminals and signals.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::batch::SIGN;
use crate::{Folder, run};

/// The sizes of the unfinished outputs.
fn hidden_files(folder: &Folder) -> Vec<u64> {
    let entries = std::fs::read_dir(folder.path("")).unwrap().map(Result::unwrap);
    let hidden = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with('.'));
    hidden.map(|entry| entry.metadata().unwrap().len()).collect()
}

/// Sends the signal once a row has been written.
fn interrupt(folder: &Folder, child: &mut Child, signal: Signal) {
    child.stdin.as_ref().unwrap().write_all(b"text\nsample\n").unwrap();
    while !hidden_files(folder).iter().any(|size| *size > 100) {
        assert_eq!(child.try_wait().unwrap(), None);
        std::thread::sleep(Duration::from_millis(5));
    }
    kill_process(Pid::from_child(child), signal).unwrap();
}

#[test]
fn an_interrupted_run_leaves_the_earlier_output() {
    let folder = Folder::with_key();
    folder.write("out", "earlier");
    for (signal, left) in [(Signal::TERM, 0), (Signal::KILL, 1)] {
        let mut command = folder.warpseal_command(&format!("{SIGN} --key key.pem -o out"));
        let mut child = command.spawn().unwrap();
        interrupt(&folder, &mut child, signal);
        // Waiting would close the input, and the run could end by itself first.
        let _input = child.stdin.take();
        assert_eq!(child.wait().unwrap().signal(), Some(signal.as_raw()));
        assert_eq!((folder.text("out").as_str(), hidden_files(&folder).len()), ("earlier", left));
    }
}

#[test]
fn a_run_under_nohup_outlives_a_hangup() {
    let folder = Folder::with_key();
    let arguments = format!("{} {SIGN} --key key.pem -o out", env!("CARGO_BIN_EXE_warpseal"));
    let mut child = folder.command("nohup", &arguments).spawn().unwrap();
    interrupt(&folder, &mut child, Signal::HUP);
    child.stdin.as_ref().unwrap().write_all(b"more\n").unwrap();
    assert!(child.wait().unwrap().success());
    assert_eq!(folder.text("out").lines().count(), 3);
}

#[test]
fn a_csv_row_is_answered_while_the_input_is_still_open() {
    let folder = Folder::with_key();
    let mut child = folder.warpseal_command(&format!("{SIGN} --key key.pem")).spawn().unwrap();
    let mut replies = BufReader::new(child.stdout.take().unwrap()).lines();
    for (sent, due) in
        [("id;text\r\n", "id;text;signature"), ("1;a\r\n2;\"b", "1;a;"), ("\"\r\n", "2;")]
    {
        child.stdin.as_ref().unwrap().write_all(sent.as_bytes()).unwrap();
        assert!(replies.next().unwrap().unwrap().starts_with(due));
    }
    assert!(child.wait().unwrap().success());
}

#[test]
fn only_a_terminal_gets_a_bar_and_all_get_a_summary() {
    let folder = Folder::with_key();
    folder.write("in", "text\na\nb\n");
    let arguments = format!("{SIGN} --key key.pem in -o out");
    let plain = folder.warpseal(&arguments).err;
    assert!(plain.starts_with("2 done, 0 failed in ") && plain.lines().count() == 1, "{plain}");

    let mut terminal = folder.command("script", "--quiet --return /dev/null --command");
    terminal.arg(format!("{} {arguments}", env!("CARGO_BIN_EXE_warpseal"))).env("TERM", "xterm");
    let shown = run(terminal, b"").ok();
    assert!(shown.contains("100%  2 rows") && shown.contains("2 done, 0 failed"), "{shown:?}");
}
