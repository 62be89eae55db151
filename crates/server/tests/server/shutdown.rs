use std::time::{Duration, Instant};

use warpseal_client::{Client, Code};
use warpseal_wire::FrameType;

use crate::{Raw, config, connect, frame, refusal, settings, sign, start, start_gated, wait_until};

#[test]
fn stopping_finishes_what_was_accepted() {
    let (server, emulation) = start_gated(warpseal::Config::default(), settings());
    let (config, mut busy, mut idle) = (config(&server), connect(&server), Raw::greeted(&server));
    let gate = emulation.gate.write();
    for _ in 0..20 {
        busy.send(&sign(50)).unwrap();
    }
    // Frames are read in order, so this answer shows that all before it were accepted.
    busy.key("one").unwrap();

    let stopping = std::thread::spawn(|| drop(server));
    assert_eq!(idle.refusal(), (0, Code::Unavailable));
    wait_until(|| Client::connect(&config).is_err());
    assert!(!stopping.is_finished());
    drop(gate);
    stopping.join().unwrap();

    for _ in 0..20 {
        assert!(busy.receive().unwrap().1.unwrap().results.all_ok());
    }
    assert_eq!(refusal(busy.run(&sign(1))).code, Code::Unavailable);
}

#[test]
fn a_late_request_does_not_destroy_an_unread_reply() {
    let server = start(settings());
    let mut raw = Raw::greeted(&server);
    raw.send(&frame(2, &sign(12_000).deadline(Instant::now())));
    raw.0.peek(&mut [0]).unwrap();
    let stopping = std::thread::spawn(|| drop(server));
    std::thread::sleep(Duration::from_millis(1500));
    assert_eq!(raw.send(&frame(3, &sign(1))).frame().0.frame_type, FrameType::RESULTS);
    drop(raw);
    stopping.join().unwrap();
}
