//! Small batches that one thread submits before it next waits.

use std::time::Duration;

use futures_util::future::join_all;
use warpseal::Tier;
use warpseal_client::{
    Batch, Code, Column, Hash, Inputs, Keys, Refusal, Scheme, SignatureFormat, Status,
};
use warpseal_gpu::testing::Fault;
use warpseal_server::{Accepted, Caller, Credentials, Reply, Server, Submitted};

use crate::{
    OTHER_TOKEN, SCHEME, TOKEN, connect, digests, key, settings, sign, start, start_gated,
    wait_until,
};

fn on_one_thread<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

/// With its keys loaded, so that no batch waits for the store.
async fn caller(server: &Server, token: &str) -> Caller {
    let credentials =
        Credentials { token: token.as_bytes(), certificate: None, origin: None.into() };
    let caller = server.service().authenticate(credentials).await.unwrap();
    for name in ["one", "two", "public", "sm2"] {
        server.service().key(&caller, &name.into()).await.unwrap();
    }
    caller
}

fn submit<'a>(server: &'a Server, caller: &'a Caller, batch: Batch) -> Accepted<'a> {
    match server.service().submit(caller, batch, false) {
        Ok(Submitted::Accepted(accepted)) => accepted,
        _ => panic!("it does not wait for the engine"),
    }
}

/// How many batches a tier has taken from its queue.
pub fn taken(server: &Server, tier: Tier) -> u64 {
    let counts = &server.service().engine().queue_waits(tier).counts;
    counts.iter().map(|count| count.load(std::sync::atomic::Ordering::Relaxed)).sum()
}

/// A batch of any of the forms that may or may not be merged, whole or damaged. Its results do not
/// depend on chance.
fn any_batch(random: &mut fastrand::Rng, signatures: &[Column; 2]) -> Batch {
    let (items, form) = (random.usize(1..=3), random.usize(..2));
    let mut damaged = |column: Column| -> Column {
        let mut items: Vec<_> = column.iter().map(<[u8]>::to_vec).collect();
        let item = &mut items[random.usize(..column.len())];
        match random.usize(..8) {
            0 => item.truncate(random.usize(..item.len())),
            1 => item.push(0),
            2 => item[9] ^= 1,
            _ => {}
        }
        items.into_iter().collect()
    };
    let inputs = damaged(digests(items).column().clone());
    let own_keys = damaged(vec![key(1).public_key().as_bytes(); items].into_iter().collect());
    let signatures = damaged(signatures[form].slice(0..items));
    let inputs = match random.usize(..8) {
        0 => Inputs::messages(Hash::Sha256, inputs),
        1 => Inputs::digests(Hash::None, inputs),
        _ => Inputs::digests(Hash::Sha256, inputs),
    };
    let batch = match random.usize(..9) {
        0..=1 => Batch::sign(SCHEME, Keys::one("one"), inputs).deterministic(true),
        2 => Batch::sign(SCHEME, Keys::one("two"), inputs).deterministic(true),
        3 => Batch::sign(SCHEME, Keys::one("two"), inputs).deterministic(true).low_s(true),
        // That key is of another curve.
        4 => Batch::sign(SCHEME, Keys::one("sm2"), inputs).deterministic(true),
        5 => Batch::verify(SCHEME, Keys::one("public"), inputs, signatures),
        6 => Batch::verify(SCHEME, Keys::one("two"), inputs, signatures),
        7 => Batch::verify(SCHEME, Keys::per_item(own_keys), inputs, signatures),
        _ => Batch::verify(Scheme::Sm2, Keys::per_item(own_keys), inputs, signatures),
    };
    batch.signature_format([SignatureFormat::Fixed, SignatureFormat::Der][form])
}

#[test]
fn each_batch_gets_what_it_would_get_alone() {
    let (gpu, cpu) = (start_gated(Default::default(), settings()).0, start(settings()));
    let signatures = [SignatureFormat::Fixed, SignatureFormat::Der].map(|format| {
        connect(&cpu).run(&sign(3).signature_format(format)).unwrap().results.values().clone()
    });
    let random = &mut fastrand::Rng::with_seed(10);
    let batches: Vec<_> = (0..600).map(|_| any_batch(random, &signatures)).collect();
    let run_all = |server: &Server, at_once: usize| -> Vec<_> {
        let plain = |Reply { results, key_versions, .. }| {
            let values: Vec<_> = results.values().iter().map(<[u8]>::to_vec).collect();
            (results.statuses().collect::<Vec<_>>(), values, key_versions)
        };
        let caller = &on_one_thread(caller(server, TOKEN));
        let replies = batches.chunks(at_once).flat_map(|turn| {
            let runs = turn.iter().map(|batch| server.service().run(caller, batch.clone()));
            on_one_thread(join_all(runs))
        });
        replies.map(|reply| reply.map(plain)).collect()
    };
    let due = run_all(&cpu, 1);
    for server in [&gpu, &cpu] {
        // Up to 30, `join_all` starts them all before it waits.
        for ((found, due), batch) in run_all(server, 30).iter().zip(&due).zip(&batches) {
            assert_eq!(found, due, "{batch:?}");
        }
    }

    let (accepted, launched) = (due.iter().flatten().count() as u64, taken(&gpu, Tier::Gpu));
    assert!(accepted < 550 && launched < 3 * accepted / 4, "{launched}");
    let statuses: Vec<_> = due.iter().flatten().flat_map(|(statuses, ..)| statuses).collect();
    use Status::*;
    for status in [Ok, InvalidSignature, MalformedSignature, InvalidPublicKey, InvalidDigest] {
        assert!(statuses.contains(&&status), "{status:?}");
    }
}

/// Items that fail are not timed, so the engine keeps its first guess, by which a slice holds two.
fn untimed(items: usize) -> Batch {
    let signatures: Column = vec![[0; 64]; items].into_iter().collect();
    let inputs = Inputs::digests(Hash::Sm3, digests(items).column().clone());
    Batch::verify(Scheme::Sm2, Keys::one("sm2"), inputs, signatures)
}

/// How many batches the CPU's workers take after one turn. It has a batch that is answered at once,
/// and then these, as their items and whether each is its client's only one.
fn queued_on_cpu(batches: &[(usize, bool)]) -> u64 {
    let server = start(settings());
    let before = taken(&server, Tier::Cpu);
    let turn = async || {
        let caller = &caller(&server, TOKEN).await;
        let submit = |items, alone| server.service().submit(caller, untimed(items), alone).unwrap();
        assert!(matches!(submit(1, true), Submitted::Done(_)));
        let all: Vec<_> = batches.iter().map(|&(items, alone)| submit(items, alone)).collect();
        for (submitted, (items, _)) in all.into_iter().zip(batches) {
            let reply = match submitted {
                Submitted::Accepted(accepted) => accepted.await.unwrap(),
                Submitted::Done(reply) => reply,
                Submitted::Cold(_) => panic!("its key is loaded"),
            };
            assert_eq!(reply.results.len(), *items);
        }
    };
    // A thread remembers its last turn, so this one is new.
    std::thread::scope(|scope| drop(scope.spawn(|| on_one_thread(turn()))));
    taken(&server, Tier::Cpu) - before
}

#[test]
fn the_cpu_merges_up_to_a_slice_and_up_to_sixteen_groups_a_turn() {
    assert_eq!(queued_on_cpu(&[(1, false); 32]), 16);
    assert_eq!(queued_on_cpu(&[(1, false); 40]), 16 + 8);
    assert_eq!(queued_on_cpu(&[(1, false), (2, false)]), 2);
}

#[test]
fn a_network_thread_computes_a_group_only_if_no_work_is_behind_it() {
    assert_eq!(queued_on_cpu(&[(1, true), (1, true)]), 0);
    assert_eq!(queued_on_cpu(&[(1, true), (1, false)]), 1);
    // The last group is queued too, unless the workers are done with the others already.
    assert!(queued_on_cpu(&[(1, true); 8]) >= 3);
}

#[test]
fn merging_on_the_cpu_ends_one_turn_after_a_burst() {
    let server = start(settings());
    on_one_thread(async {
        let caller = &caller(&server, TOKEN).await;
        join_all((0..9).map(|_| server.service().run(caller, untimed(1)))).await;
        for is_merged in [true, false, false] {
            tokio::time::sleep(Duration::from_millis(5)).await;
            let submitted = server.service().submit(caller, untimed(1), true).unwrap();
            assert_eq!(matches!(submitted, Submitted::Accepted(_)), is_merged);
        }
    });
}

#[test]
fn tenants_are_never_merged_and_a_full_group_is_followed_by_another() {
    let (server, _) = start_gated(Default::default(), settings());
    on_one_thread(async {
        let callers = [caller(&server, TOKEN).await, caller(&server, OTHER_TOKEN).await];
        let both = (0..10).map(|index| submit(&server, &callers[index % 2], sign(1)));
        assert!(join_all(both).await.iter().all(Result::is_ok));
        assert_eq!(taken(&server, Tier::Gpu), 2);
        let many = (0..17).map(|_| submit(&server, &callers[0], sign(64)));
        assert!(join_all(many).await.iter().all(|it| it.as_ref().unwrap().results.len() == 64));
        assert_eq!(taken(&server, Tier::Gpu), 4);
    });
}

#[test]
#[expect(clippy::await_holding_lock, reason = "the gate stalls the device, and no task takes it")]
fn a_group_is_computed_while_any_member_waits_and_not_otherwise() {
    let (server, emulation) = start_gated(Default::default(), settings());
    on_one_thread(async {
        let caller = &caller(&server, TOKEN).await;
        let turn = || tokio::time::sleep(Duration::from_millis(1));
        let gate = emulation.gate.write();
        let first = submit(&server, caller, sign(1));
        turn().await;
        wait_until(|| emulation.is_held());

        let abandoned = [submit(&server, caller, sign(30)), submit(&server, caller, sign(30))];
        turn().await;
        let [leaves, stays] = [2, 4].map(|items| submit(&server, caller, sign(items)));
        turn().await;
        drop((abandoned, leaves));
        turn().await;
        drop(gate);
        assert!(first.await.is_ok() && stays.await.unwrap().results.all_ok());
    });
    assert_eq!(server.service().engine().devices()[0].items, 1 + 2 + 4);
}

#[test]
#[expect(clippy::await_holding_lock, reason = "the gate stalls the device, and no task takes it")]
fn a_full_queue_refuses_the_next_turn_at_once() {
    let engine = warpseal::Config::default().queue_time(Duration::from_nanos(1));
    let (server, emulation) = start_gated(engine, settings());
    on_one_thread(async {
        let (caller, mut accepted) = (&caller(&server, TOKEN).await, Vec::new());
        let gate = emulation.gate.write();
        // One for the lane, and one for the queue.
        for _ in 0..2 {
            accepted.push(submit(&server, caller, sign(1)));
            tokio::time::sleep(Duration::from_millis(1)).await;
            wait_until(|| emulation.is_held());
        }
        let refused = server.service().submit(caller, sign(1), false).map(drop);
        assert_eq!(refused.unwrap_err().code, Code::Busy);
        drop(gate);
        assert!(join_all(accepted).await.iter().all(Result::is_ok));
    });
}

#[test]
fn every_member_hears_of_a_failure() {
    let (server, emulation) = start_gated(Default::default(), settings());
    *emulation.fault.lock() = Some(Fault::LaunchError);
    on_one_thread(async {
        let caller = &caller(&server, TOKEN).await;
        for reply in join_all([1, 2, 3].map(|items| submit(&server, caller, sign(items)))).await {
            assert!(matches!(reply, Err(Refusal { code: Code::Unavailable, .. })));
        }
    });
}
