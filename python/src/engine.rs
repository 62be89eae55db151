//! The engine in this process.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use pyo3::prelude::*;
use warpseal::{Batch, Config, Error, Results};
use warpseal_client::split::{self, Size};
use warpseal_core::KeySet;

use crate::arithmetic::Arithmetic;
use crate::call::Call;
use crate::column::Lent;
use crate::errors::{Failure, Result};
use crate::key::Key;
use crate::results::Pieces;
use crate::tokens::KeySet as TokenKeys;
use crate::waiting::{GLANCE, interruptibly};

/// These keep all lanes of a card busy, and their copies fit what the engine keeps for reuse.
const PIECE: Size = Size { items: 1 << 17, bytes: 24 << 20 };
const THREADS: usize = 8;

#[pyclass(frozen)]
pub struct Engine(Arc<warpseal::Engine>);

#[pymethods]
impl Engine {
    #[new]
    fn new(py: Python<'_>, backend: &str, threads: Option<usize>, verify: bool) -> Result<Self> {
        let mut config = Config::default().backend(backend.parse()?).verify_signatures(verify);
        if let Some(threads) = threads {
            config = config.cpu_threads(threads);
        }
        Ok(Self(py.detach(|| warpseal::Engine::new(config))?.into()))
    }

    fn run(&self, py: Python<'_>, call: Call, keys: Vec<Key>) -> Result<Pieces> {
        let batch = call.into_batch(py, keys.into_iter().map(|key| key.0).collect())?;
        let (engine, is_brief) = (self.0.clone(), is_brief(&batch));
        let work = move |abandoned: Arc<AtomicBool>| {
            let done = split::in_parallel(split::pieces(&batch, 0, PIECE), THREADS, |piece| {
                if abandoned.load(Ordering::Relaxed) {
                    return Err(Failure::abandoned());
                }
                let batch =
                    batch.slice(piece).copied(|bytes, secret| engine.copy_of(bytes, secret));
                if is_brief { Ok(engine.run(batch)?) } else { run(&engine, batch, &abandoned) }
            });
            done.map(Pieces)
        };
        if is_brief { py.detach(|| work(Arc::default())) } else { interruptibly(py, work) }
    }

    fn verify_tokens(
        &self,
        py: Python<'_>,
        keys: TokenKeys,
        tokens: Lent,
        explains: bool,
    ) -> Result<Pieces> {
        let engine = self.0.clone();
        interruptibly(py, move |abandoned| {
            keys.verify(&tokens, explains, |batch| match abandoned.load(Ordering::Relaxed) {
                true => Err(Failure::abandoned()),
                false => run(&engine, batch, &abandoned),
            })
        })
    }

    fn prepare(&self, py: Python<'_>, scheme: &str) -> Result<()> {
        let (engine, scheme) = (self.0.clone(), scheme.parse()?);
        interruptibly(py, move |_| Ok(engine.prepare(scheme)?))
    }

    fn register(&self, py: Python<'_>, key: Key) -> Result<()> {
        Ok(py.detach(|| self.0.register(key.0.public_key()))?)
    }

    fn devices(&self) -> Vec<(usize, String, usize, u64, Option<String>)> {
        let devices = self.0.devices().into_iter();
        devices
            .map(|it| (it.info.index, it.info.name, it.info.memory, it.items, it.failure))
            .collect()
    }

    fn why_no_gpu(&self) -> Option<String> {
        self.0.why_no_gpu()
    }

    fn arithmetic(&self, group: &str) -> Result<Arithmetic> {
        Ok(Arithmetic(self.0.arithmetic(group.parse()?)?))
    }
}

/// Whether it is over before anyone could want to interrupt it. Slow keys take long to check.
fn is_brief(batch: &Batch) -> bool {
    let (request, keys) = batch.parts();
    let has_slow_keys =
        request.scheme.key_type().row().is_slow && matches!(keys, KeySet::PerItem(_));
    batch.len() <= 4 && !has_slow_keys
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// As `Engine::run`, but once it is abandoned, the items that have not started never do.
fn run(engine: &warpseal::Engine, batch: Batch, abandoned: &AtomicBool) -> Result<Results> {
    let pause = || {
        thread::park_timeout(GLANCE);
        if abandoned.load(Ordering::Relaxed) { Err(Failure::abandoned()) } else { Ok(()) }
    };
    let mut pending = pin!(loop {
        match engine.submit(batch.clone()) {
            Err(Error::Busy) => pause()?,
            accepted => break accepted?,
        }
    });
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    loop {
        match pending.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(results) => return Ok(results?),
            Poll::Pending => pause()?,
        }
    }
}
