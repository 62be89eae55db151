//! Verifies the messages that reach a vehicle or a roadside unit, and measures how long each takes.
//!
//! ```sh
//! cargo run --release --example vehicles > vehicles.jsonl
//! python3 examples/plot_vehicles.py vehicles.jsonl vehicles.svg
//! ```
//!
//! Each sender has a key of its own, and sends ten signed messages a second, whether or not the
//! receiver keeps up. A verdict is of use for 100 ms from the time when its message arrived.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;
use serde_json::json;
use warpseal::{
    Backend, Batch, Column, Config, Engine, Error, Inputs, Keys, Pending, Results, Scheme, Status,
};

const PERIOD: Duration = Duration::from_millis(100);
const DEADLINE: Duration = Duration::from_millis(100);
const MESSAGE_LEN: usize = 100;

/// One sender in this many has signed something else.
const FORGERS: usize = 8;

/// The receiver hands over what has arrived at most this often.
const TICK: Duration = Duration::from_micros(100);

/// Messages that arrive before this has passed are verified, and not counted.
const WARM_UP: Duration = Duration::from_millis(100);

#[derive(Parser)]
struct Arguments {
    /// The numbers of senders to try
    #[arg(long, value_delimiter = ',', default_value = "10,100,1000,3000,10000,30000,100000")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    senders: Vec<u32>,
    /// The milliseconds for which each load is held
    #[arg(long, default_value = "1000", value_parser = clap::value_parser!(u64).range(100..=60_000))]
    milliseconds: u64,
}

/// A message of each sender.
struct Traffic {
    scheme: Scheme,
    keys: Column,
    messages: Column,
    signatures: Column,
}

/// Consecutive messages on their way through the engine.
struct Handed {
    first: u32,
    verdicts: Pending,
}

fn main() -> Result<()> {
    let Arguments { senders, milliseconds } = Arguments::parse();
    let both = Engine::new(Config::default())?;
    let engines = match both.why_no_gpu() {
        Some(why) => {
            eprintln!("SKIPPED the GPU alone and both tiers: {why}");
            vec![("cpu", both)]
        }
        None => {
            let alone = |backend| Engine::new(Config::default().backend(backend));
            vec![("cpu", alone(Backend::Cpu)?), ("gpu", alone(Backend::Gpu)?), ("both", both)]
        }
    };
    for scheme in [Scheme::EcdsaP224, Scheme::EcdsaP256] {
        engines.iter().try_for_each(|(_, engine)| engine.prepare(scheme))?;
        for &senders in &senders {
            let traffic = Traffic::new(&engines[engines.len() - 1].1, scheme, senders as usize)?;
            for (tiers, engine) in &engines {
                let times = traffic.receive(engine, Duration::from_millis(milliseconds))?;
                let ms =
                    |percent: usize| times[(times.len() - 1) * percent / 100].as_secs_f64() * 1e3;
                let row = json!({
                    "scheme": scheme.name(),
                    "tiers": tiers,
                    "senders": senders,
                    "messages": times.len(),
                    "missed": times.iter().filter(|time| **time >= DEADLINE).count(),
                    "p50_ms": ms(50),
                    "p99_ms": ms(99),
                });
                println!("{row}");
            }
        }
    }
    Ok(())
}

impl Traffic {
    fn new(engine: &Engine, scheme: Scheme, senders: usize) -> Result<Self> {
        let random = |width| {
            let byte = |at| if at % width == 0 { fastrand::u8(1..128) } else { fastrand::u8(..) };
            Column::fixed(width, (0..senders * width).map(byte).collect::<Vec<_>>())
        };
        let hash = scheme.default_hash();
        let (secrets, signed) = (random(hash.digest_len().unwrap_or(32))?, random(MESSAGE_LEN)?);
        let keys = engine.run(Batch::public_keys(scheme, secrets.clone()))?.values().clone();
        let signing =
            Batch::sign(scheme, Keys::per_item(secrets), Inputs::messages(hash, signed.clone()));
        let signatures = engine.run(signing)?.values().clone();

        let mut messages = signed.as_bytes().to_vec();
        messages.iter_mut().step_by(FORGERS * MESSAGE_LEN).for_each(|byte| *byte ^= 1);
        Ok(Self { scheme, keys, messages: Column::fixed(MESSAGE_LEN, messages)?, signatures })
    }

    /// The time from each message's arrival to its verdict, in rising order. One that was too late
    /// counts as the deadline.
    fn receive(&self, engine: &Engine, duration: Duration) -> Result<Vec<Duration>> {
        let senders = self.keys.len() as u32;
        let count = |time: Duration| (time.div_duration_f64(PERIOD) * f64::from(senders)) as u32;
        let (total, start) = (count(WARM_UP + duration), Instant::now());
        let arrival = |message: u32| start + PERIOD * (message + 1) / senders;
        let (mut next, mut last_tick) = (0, start);
        let (mut handed, mut times) = (VecDeque::<Handed>::new(), vec![DEADLINE; total as usize]);

        // It spins, since a sleep would add more time than a lone verification takes.
        while next < total || !handed.is_empty() {
            let now = Instant::now();
            let round_end = (next / senders + 1) * senders;
            let arrived = count(now - start).min(total).min(round_end);
            if arrived > next && now >= last_tick + TICK {
                let batch = self.batch(next % senders, arrived - next);
                match engine.submit_eagerly(batch.deadline(arrival(next) + DEADLINE)) {
                    Err(Error::Busy) => {}
                    verdicts => handed.push_back(Handed { first: next, verdicts: verdicts? }),
                }
                (next, last_tick) = (arrived, now);
            }
            // A later batch may overtake an earlier one, on the other tier.
            for _ in 0..handed.len() {
                let Some(mut batch) = handed.pop_front() else { break };
                let Some(verdicts) = poll(&mut batch.verdicts)? else {
                    handed.push_back(batch);
                    continue;
                };
                let now = Instant::now();
                for (message, status) in (batch.first..).zip(verdicts.statuses()) {
                    let is_forged = ((message % senders) as usize).is_multiple_of(FORGERS);
                    let due = if is_forged { Status::InvalidSignature } else { Status::Ok };
                    if status != Status::Expired {
                        ensure!(status == due, "message {message} got the wrong verdict: {status}");
                        times[message as usize] = (now - arrival(message)).min(DEADLINE);
                    }
                }
            }
            let pause = Instant::now() + TICK / 20;
            while Instant::now() < pause {}
        }
        let mut times = times.split_off(count(WARM_UP) as usize);
        times.sort_unstable();
        Ok(times)
    }

    fn batch(&self, first: u32, count: u32) -> Batch {
        let part = |column: &Column| column.slice(first as usize..(first + count) as usize);
        let messages = Inputs::messages(self.scheme.default_hash(), part(&self.messages));
        Batch::verify(
            self.scheme,
            Keys::per_item(part(&self.keys)),
            messages,
            part(&self.signatures),
        )
    }
}

fn poll(pending: &mut Pending) -> Result<Option<Results>, Error> {
    use std::task::{Context, Poll, Waker};
    match std::pin::Pin::new(pending).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(results) => results.map(Some),
        Poll::Pending => Ok(None),
    }
}
