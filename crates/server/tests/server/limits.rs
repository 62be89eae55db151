use std::io::Write;
use std::time::{Duration, Instant};

use warpseal_client::{Client, Code};
use warpseal_server::Settings;
use warpseal_wire::FrameType;

use crate::{
    OTHER_TOKEN, Raw, TOKEN, config, connect, frame, refusal, settings, sign, start, start_gated,
    wait_until,
};

#[test]
fn overload_is_told_busy_and_every_request_is_answered() {
    let engine = warpseal::Config::default().queue_time(Duration::from_micros(100));
    let (server, emulation) = start_gated(engine, settings());
    let (client, gate) = (&mut connect(&server), emulation.gate.write());
    for _ in 0..200 {
        client.send(&sign(100)).unwrap();
    }
    // The device is held, so only refusals can come.
    for _ in 0..150 {
        assert!(client.receive().unwrap().1.unwrap_err().is_busy());
    }
    drop(gate);
    let rest: Vec<_> = (0..50).map(|_| client.receive().unwrap().1).collect();
    assert!(rest.iter().all(|reply| {
        reply.as_ref().map_or_else(|error| error.is_busy(), |reply| reply.results.all_ok())
    }));
    assert!(rest.iter().any(Result::is_ok) && client.run(&sign(100)).is_ok());
}

#[test]
fn a_tenant_that_holds_its_memory_is_busy_and_another_is_not() {
    let server = start(Settings { memory: 4 << 20, ..settings() });
    let client = &mut connect(&server);
    let hoarder = Raw::hoarding(&server, TOKEN, client);
    // A large frame is passed over, and the next is found.
    assert_eq!(refusal(client.run(&sign(5000))).code, Code::Busy);
    assert_eq!(refusal(client.key("one")).code, Code::Busy);
    assert!(Client::connect(&config(&server).token(OTHER_TOKEN)).unwrap().run(&sign(4000)).is_ok());

    drop(hoarder);
    wait_until(|| client.run(&sign(5000)).is_ok());
}

#[test]
fn connections_beyond_the_limit_are_told_busy() {
    let server = start(Settings { connections: 2, ..settings() });
    let held = [connect(&server), connect(&server)];
    assert_eq!(refusal(Client::connect(&config(&server)).map(drop)).code, Code::Busy);
    // Another tenant has fewer, and gets one of them.
    Client::connect(&config(&server).token(OTHER_TOKEN)).unwrap().run(&sign(1)).unwrap();
    drop(held);
    wait_until(|| Client::connect(&config(&server)).is_ok());
}

#[test]
fn a_silent_or_slow_client_is_cut_off() {
    let short = Duration::from_millis(200);
    let silent = start(Settings { greeting_time: short, ..settings() });
    assert_eq!(Raw::open(&silent).refusal(), (0, Code::TimedOut));
    let slow = start(Settings { frame_time: short, ..settings() });
    assert_eq!(Raw::greeted(&slow).send(&frame(2, &sign(1))[..30]).refusal(), (0, Code::TimedOut));
    let idle = start(Settings { idle_time: short, ..settings() });
    assert_eq!(Raw::greeted(&idle).refusal(), (0, Code::TimedOut));
}

#[test]
fn a_client_that_waits_for_the_server_is_not_idle() {
    let short = Duration::from_millis(300);
    let (server, emulation) =
        start_gated(warpseal::Config::default(), Settings { idle_time: short, ..settings() });
    let gate = emulation.gate.write();
    let raw = &mut Raw::greeted(&server);
    raw.send(&frame(2, &sign(1)));
    std::thread::sleep(3 * short);
    drop(gate);
    assert_eq!(raw.frame().0.frame_type, FrameType::RESULTS);
}

#[test]
fn a_client_that_reads_nothing_is_not_read_from_and_then_dropped() {
    let server = start(Settings { frame_time: Duration::from_millis(500), ..settings() });
    let (mut raw, request) =
        (Raw::greeted(&server), frame(2, &sign(4000).deadline(Instant::now())));
    raw.0.set_write_timeout(Some(Duration::from_secs(60))).unwrap();
    let failure = (0..2000)
        .find_map(|_| raw.0.write_all(&request).err())
        .expect("it took 256 MB of requests");
    assert_ne!(failure.kind(), std::io::ErrorKind::WouldBlock);
}

#[test]
fn a_device_that_fails_shows_in_the_metrics() {
    let (server, emulation) = start_gated(warpseal::Config::default(), settings());
    let (client, has) =
        (&mut connect(&server), |line: &str| server.service().metrics().contains(line));
    client.run(&sign(7)).unwrap();
    assert!(has("device_up{device=\"0\"} 1\n") && has("device_items_total{device=\"0\"} 7\n"));
    *emulation.fault.lock() = Some(warpseal_gpu::testing::Fault::LaunchError);
    assert_eq!(refusal(client.run(&sign(7))).code, Code::Unavailable);
    assert!(has("device_up{device=\"0\"} 0\n") && has("refusals_total{code=\"unavailable\"} 1\n"));
}
