//! Connections that take turns with one thread's buffers.

use std::collections::HashMap;

use warpseal_client::{Batch, Keys, Reply};
use warpseal_server::Settings;

use crate::{OTHER_TOKEN, Raw, SCHEME, TOKEN, connect, digests, frame, settings, sign, start};

#[test]
fn frames_that_arrive_in_interleaved_pieces_get_their_own_replies() {
    let server = start(Settings { threads: 1, ..settings() });
    let (client, random) = (&mut connect(&server), &mut fastrand::Rng::with_seed(17));
    let mut peers = [(TOKEN, "one"), (OTHER_TOKEN, "two")].map(|(token, key)| {
        let (mut unsent, mut due) = (Vec::new(), HashMap::new());
        for (id, items) in (2..).zip([1, 3, 120, 2, 300, 1, 1, 40]) {
            let batch = Batch::sign(SCHEME, Keys::one(key), digests(items)).deterministic(true);
            unsent.extend(frame(id, &batch));
            due.insert(id, client.run(&batch).unwrap().results.values().clone());
        }
        let raw = Raw::greeted_as(&server, token);
        raw.0.set_nodelay(true).unwrap();
        (raw, unsent, due)
    });

    while peers.iter().any(|(_, unsent, _)| !unsent.is_empty()) {
        for (raw, unsent, _) in &mut peers {
            let len = random.usize(1..400).min(unsent.len());
            raw.send(unsent.drain(..len).as_slice());
            // By its reply, the thread has read that piece.
            assert!(client.run(&sign(1)).unwrap().results.all_ok());
        }
    }
    for (raw, _, due) in &mut peers {
        while !due.is_empty() {
            let (header, body) = raw.frame();
            let found = Reply::decode(body.into()).unwrap().results;
            assert!(found.values().iter().eq(due.remove(&header.id).unwrap().iter()));
        }
    }
}
