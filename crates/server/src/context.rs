//! What all of a server's connections share.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use warpseal_cpu::Wiping;

use crate::budget::Budget;
use crate::line::Line;
use crate::linger::Socket;
use crate::seats::{Seat, Seats};
use crate::{Caller, ClientCertificate, Service, Settings};

/// What a server's threads share.
pub(crate) struct Context {
    pub service: Service,
    pub settings: Settings,
    pub seats: Arc<Seats>,
    /// Whether it is about to stop. It still serves, so that a load balancer has time to notice.
    pub leaving: AtomicBool,
    pub stopping: AtomicBool,
    pub(super) free_memory: Arc<AtomicUsize>,
    pub(super) shares: Mutex<HashMap<u64, Arc<Share>>>,
    pub(super) _wiping: Wiping,
}

/// One tenant's part of a server.
pub(crate) struct Share {
    pub memory: Arc<Budget>,
    /// For long requests, which leave the network threads.
    pub threads: Arc<Semaphore>,
}

/// What is known of a connection before it has shown a token.
pub(crate) struct Greeting<'a> {
    pub by: Instant,
    pub socket: Socket,
    pub peer: Option<IpAddr>,
    pub certificate: Option<ClientCertificate>,
    pub seat: &'a Seat,
    pub line: &'a Line,
}

impl Context {
    /// Why no client should be sent to it, if none should.
    pub fn readiness(&self) -> Result<(), String> {
        self.settings.tls.iter().try_for_each(|tls| tls.check_expiry().map_err(|why| why.0))?;
        match self.service.engine().why_no_gpu() {
            _ if self.leaving.load(Ordering::Relaxed) => Err("the server is shutting down".into()),
            Some(why) if self.settings.needs_gpu => Err(format!("no GPU is in service: {why}")),
            _ => self.service.readiness().map_err(|refusal| refusal.message),
        }
    }

    pub fn share_of(&self, caller: &Caller) -> Arc<Share> {
        let new = || {
            let threads = Semaphore::new(2 * self.settings.threads).into();
            Arc::new(Share { memory: Budget::new(self.free_memory.clone()), threads })
        };
        self.shares.lock().entry(caller.share()).or_insert_with(new).clone()
    }
}
