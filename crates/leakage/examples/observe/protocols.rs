//! Set intersection and SM2's key exchange under memcheck, through an engine of each tier.

use std::sync::Arc;

use anyhow::{Result, ensure};
use warpseal::arithmetic::Group;
use warpseal::psi::{self, Reveal};
use warpseal::sm2_exchange::{Party, Peers};
use warpseal::{Backend, Column, Config, Engine, KeyType, PrivateKey};
use warpseal_core::secrecy::memcheck::{
    forget_secret, is_secret, mark_secret, with_secret_randomness,
};

type Protocol = fn() -> Result<()>;

pub const ALL: [(&str, Protocol); 3] = [
    ("keygen", generate_keys),
    ("psi", || engines(Group::P256)?.iter().try_for_each(intersect)),
    ("sm2-exchange", || engines(Group::Sm2)?.iter().try_for_each(exchange)),
];

/// The device has passed its self-test, whose keys are no secrets, before any is marked.
fn engines(group: Group) -> Result<[Engine; 2]> {
    let config = || Config::default().cpu_threads(1).lanes(1);
    let on_device = Engine::new(config().backend(Backend::Gpu).emulate(Arc::default()))?;
    on_device.prepare(group.scheme())?;
    Ok([Engine::new(config().backend(Backend::Cpu))?, on_device])
}

/// What is sent to the other side is public.
fn sent(column: &Column) -> Column {
    let copy: Column = column.iter().collect();
    forget_secret(copy.as_bytes());
    copy
}

fn generate_keys() -> Result<()> {
    for key_type in KeyType::ALL.iter().filter(|key_type| key_type.curve().is_some()) {
        let key = with_secret_randomness(|| PrivateKey::generate(*key_type))?;
        ensure!(is_secret(key.danger_secret_bytes()), "the key of {key_type} is not marked");
    }
    Ok(())
}

fn intersect(engine: &Engine) -> Result<()> {
    let party = psi::Party::new(engine)?;
    let [ours, theirs] = [["ash", "oak"], ["oak", "yew"]].map(Column::from_iter);
    [&ours, &theirs].iter().for_each(|set| mark_secret(set.as_bytes()));
    let common = with_secret_randomness(|| {
        let (request, mut secret) = party.request(&ours)?;
        let response = party.respond(&theirs, &request, Reveal::Items)?;
        party.finish(&mut secret, &response)
    })?;
    ensure!(common.items().is_some_and(|items| sent(items).as_bytes() == b"oak"), "a wrong result");
    Ok(())
}

fn exchange(engine: &Engine) -> Result<()> {
    let [a, b] = [PrivateKey::generate(KeyType::Sm2)?, PrivateKey::generate(KeyType::Sm2)?];
    [&a, &b].iter().for_each(|key| mark_secret(key.danger_secret_bytes()));
    let (alice, bob) = (Party::new(engine, &a, b"A")?, Party::new(engine, &b, b"B")?);
    let (of_a, of_b) = (Peers::one(b"A", a.public_key())?, Peers::one(b"B", b.public_key())?);
    let keys = with_secret_randomness(|| {
        let initiator = alice.initiate(1)?;
        let responder = bob.respond(&of_a, &sent(initiator.points()), 16)?;
        let (points, confirmations) = (responder.points(), responder.confirmations().values());
        let agreed = initiator.finish(&of_b, &sent(points), &sent(confirmations), 16)?;
        anyhow::Ok([
            responder.finish(&sent(agreed.confirmations().values()))?,
            agreed.keys().clone(),
        ])
    })?;
    ensure!(keys.iter().all(|it| it.all_ok() && is_secret(it.values().as_bytes())), "no keys");
    let [ours, theirs] = keys.map(|keys| sent(keys.values()));
    ensure!(ours.as_bytes() == theirs.as_bytes(), "the keys differ");
    Ok(())
}
