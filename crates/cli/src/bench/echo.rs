//! A bare TCP echo over loopback, which computes nothing. Its rate is what the host's network stack
//! allows a row of small requests.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::Args;
use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, EventData, EventFlags};
use warpseal::Operation;
use warpseal_wire::HEADER_LEN;

use super::parallel;
use crate::load::Shape;
use crate::{Outcome, say};

/// The far side, in a process of its own as the server is. It ends with its standard input.
#[derive(Args)]
pub struct Echo {
    connections: usize,
    threads: usize,
    request_len: usize,
    reply_len: usize,
}

impl Echo {
    pub fn run(self) -> Result<Outcome> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        // Past the default backlog of 128, a connection waits a second for its next try.
        rustix::net::listen(&listener, i32::MAX)?;
        say!("{}", listener.local_addr()?)?;
        std::thread::spawn(|| {
            let _ = std::io::stdin().read(&mut [0]);
            std::process::exit(0);
        });
        let streams = listener.incoming().take(self.connections).collect::<Result<Vec<_>, _>>()?;
        let lengths = (self.request_len, self.reply_len);
        parallel::map(0..self.threads, |thread| {
            answer(&share(&streams, thread, self.threads), lengths, || true)
        })?;
        Ok(Outcome::of(true))
    }
}

/// The items a second that this shape's requests would carry, on P-256, if answering took no time.
pub fn measure(shape: &Shape, server_threads: usize) -> Result<f64> {
    let (sent, received) =
        if shape.operation == Operation::Sign { (32, 65) } else { (32 + 64 + 65, 1) };
    let [request_len, reply_len] = [sent, received].map(|each| HEADER_LEN + shape.items * each);
    let numbers = [shape.connections, server_threads, request_len, reply_len];
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("bench-echo").args(numbers.map(|number| number.to_string()));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let said = child.stdout.take().and_then(|output| BufReader::new(output).lines().next());
    let address = said.context("the echo did not start")??;

    let streams = (0..shape.connections).map(|_| TcpStream::connect(&address));
    let (streams, threads) = (streams.collect::<Result<Vec<_>, _>>()?, shape.threads.unwrap_or(1));
    let began = OnceLock::new();
    let counts = parallel::map(0..threads, |thread| {
        let (own, request) = (share(&streams, thread, threads), vec![0; request_len]);
        own.iter().copied().try_for_each(|mut stream| stream.write_all(&request))?;
        let (start, mut count) = (*began.get_or_init(Instant::now) + shape.warm_up, 0);
        answer(&own, (reply_len, request_len), || {
            let now = Instant::now();
            count += usize::from(now >= start);
            now < start + shape.duration
        })?;
        Ok(count)
    });
    child.wait()?;
    Ok((counts?.iter().sum::<usize>() * shape.items) as f64 / shape.duration.as_secs_f64())
}

fn share(streams: &[TcpStream], thread: usize, threads: usize) -> Vec<&TcpStream> {
    streams.iter().skip(thread).step_by(threads).collect()
}

/// Answers each message of `received` bytes with one of `sent` bytes, while `goes_on`.
fn answer(
    streams: &[&TcpStream],
    (received, sent): (usize, usize),
    mut goes_on: impl FnMut() -> bool,
) -> Result<()> {
    let poller = epoll::create(epoll::CreateFlags::CLOEXEC)?;
    for (stream, index) in streams.iter().zip(0..) {
        stream.set_nodelay(true)?;
        epoll::add(&poller, stream, EventData::new_u64(index), EventFlags::IN)?;
    }
    let (mut events, mut bytes) = (Vec::with_capacity(256), vec![0; received.max(sent)]);
    while !streams.is_empty() {
        events.clear();
        rustix::io::retry_on_intr(|| epoll::wait(&poller, spare_capacity(&mut events), None))?;
        for event in &events {
            let mut stream = streams[event.data.u64() as usize];
            stream.read_exact(&mut bytes[..received])?;
            if !goes_on() {
                return Ok(());
            }
            stream.write_all(&bytes[..sent])?;
        }
    }
    Ok(())
}
