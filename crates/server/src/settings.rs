//! The settings of a server.

use std::time::Duration;

use warpseal_wire::{Address, Limits};

use crate::Tls;

/// The settings of a server. docs/limits.md states the default limits.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Where to listen. Port 0 takes a free one.
    pub listen: Vec<Address>,
    /// Where to listen for Vault's Transit API.
    pub http: Vec<Address>,
    /// The paths under `/v1` at which that answers.
    pub transit_mounts: Vec<String>,
    /// Where to listen for AWS KMS's API.
    pub aws_kms: Vec<Address>,
    /// What `tls://` addresses need.
    pub tls: Option<Tls>,
    /// Whether plain TCP may listen beyond loopback.
    pub allow_plaintext: bool,
    /// Whether nothing may listen beyond loopback.
    pub loopback_only: bool,
    /// Where to answer for liveness, readiness and metrics: `HOST:PORT`.
    pub monitor: Option<String>,
    /// Whether that may be beyond loopback.
    pub allow_remote_monitor: bool,
    /// Whether it is not ready without a GPU.
    pub needs_gpu: bool,
    /// The threads that serve connections.
    pub threads: usize,
    /// What a connection is told, and held to.
    pub limits: Limits,
    /// The most connections that have shown a token. An eighth as many again, and at least 64, may be
    /// open to show one.
    pub connections: usize,
    /// The most bytes of requests and replies that all connections together may hold. A tenant may
    /// hold as much as it leaves free. Connections without a token have a quarter as much again.
    pub memory: usize,
    /// The time for a client to finish the handshake and present its token.
    pub greeting_time: Duration,
    /// The time for a frame to arrive once it has begun, and for a reply to be taken.
    pub frame_time: Duration,
    /// The time after which a silent connection is closed.
    pub idle_time: Duration,
    /// The time after which a server that is stopping gives up on clients that read slowly.
    pub drain_time: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            listen: Vec::new(),
            http: Vec::new(),
            transit_mounts: vec!["transit".into()],
            aws_kms: Vec::new(),
            tls: None,
            allow_plaintext: false,
            loopback_only: false,
            monitor: None,
            allow_remote_monitor: false,
            needs_gpu: false,
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            limits: Limits::default(),
            connections: 1 << 16,
            memory: 1 << 30,
            greeting_time: Duration::from_secs(10),
            frame_time: Duration::from_secs(30),
            idle_time: Duration::from_secs(600),
            drain_time: Duration::from_secs(60),
        }
    }
}
