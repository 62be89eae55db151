//! The settings of an engine.

use std::str::FromStr;
use std::time::Duration;

use warpseal_core::{Error, Scheme};
use warpseal_cpu::{Batcher, Instructions};
use warpseal_gpu::{Field25519, RsaMultiplier};

/// Which tiers an engine may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// A GPU for large batches, and whichever tier answers sooner for small ones. Without a GPU, the
    /// CPU alone.
    #[default]
    Auto,
    /// GPUs only. It never falls back: without one, or for work that none can do, it fails.
    Gpu,
    /// The CPU only.
    Cpu,
}

impl FromStr for Backend {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name.to_ascii_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "gpu" => Ok(Self::Gpu),
            "cpu" => Ok(Self::Cpu),
            _ => Err(Error::InvalidConfig("the backend is auto, gpu or cpu".into())),
        }
    }
}

/// The settings of an [`Engine`](crate::Engine).
#[derive(Clone, Debug)]
#[must_use]
pub struct Config {
    pub(crate) backend: Backend,
    pub(crate) cpu_threads: usize,
    pub(crate) instructions: Instructions,
    pub(crate) lanes: usize,
    pub(crate) queue_time: Duration,
    pub(crate) key_table_memory: usize,
    pub(crate) verify_signatures: bool,
    pub(crate) field_25519: Option<Field25519>,
    pub(crate) rsa_multiplier: Option<RsaMultiplier>,
    pub(crate) presign: Vec<(Scheme, usize)>,
    pub(crate) retest_after: Duration,
    #[cfg(feature = "testing")]
    is_eager: bool,
    #[cfg(feature = "testing")]
    pub(crate) emulated: Vec<std::sync::Arc<warpseal_gpu::testing::Emulation>>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            backend: Backend::Auto,
            cpu_threads: std::thread::available_parallelism().map_or(1, usize::from),
            instructions: Instructions::best(),
            lanes: 8,
            queue_time: Duration::from_secs(1),
            key_table_memory: 1 << 30,
            verify_signatures: false,
            field_25519: None,
            rsa_multiplier: None,
            presign: Vec::new(),
            retest_after: Duration::from_secs(10),
            #[cfg(feature = "testing")]
            is_eager: false,
            #[cfg(feature = "testing")]
            emulated: Vec::new(),
        }
    }
}

impl Config {
    /// Which tiers to use. `CUDA_VISIBLE_DEVICES` chooses among the GPUs.
    pub fn backend(mut self, backend: Backend) -> Self {
        self.backend = backend;
        self
    }

    /// The threads of the CPU tier. The default is one for each core.
    pub fn cpu_threads(mut self, threads: usize) -> Self {
        self.cpu_threads = threads;
        self
    }

    /// Keeps the CPU tier from AVX-512, as `WARPSEAL_NO_AVX512=1` does. Otherwise it takes eight
    /// items at a time on a processor that has IFMA.
    pub fn without_avx512(mut self) -> Self {
        self.instructions = Instructions::Portable;
        self
    }

    /// How many launches each GPU may have under way. The default, 8, keeps a card busy while
    /// others copy and check; each lane has a thread and buffers of its own.
    pub fn lanes(mut self, lanes: usize) -> Self {
        self.lanes = lanes;
        self
    }

    /// The queue's capacity, as the time that the queued work would take. The default is 1 s.
    /// Tenants share it equally: a tenant whose share is full gets [`Error::Busy`], and until then
    /// may add a batch of any size.
    pub fn queue_time(mut self, time: Duration) -> Self {
        self.queue_time = time;
        self
    }

    /// The most memory on each GPU for the tables of keys that verify often. The default is 1 GiB,
    /// which holds 32 P-256 keys.
    pub fn key_table_memory(mut self, bytes: usize) -> Self {
        self.key_table_memory = bytes;
        self
    }

    /// Has a GPU verify each of its signatures in full before it is released, on top of the check
    /// that every result gets. That about halves the rate, and turns [presigning](Self::danger_presign) off.
    pub fn verify_signatures(mut self, verify: bool) -> Self {
        self.verify_signatures = verify;
        self
    }

    /// Has the GPUs keep this many ECDSA or SM2 nonces ready, so that small batches are signed at once.
    ///
    /// The danger: such a nonce cannot depend on the digest. If the process's memory is ever cloned,
    /// as by a virtual machine's snapshot, both copies use the same nonces and reveal the keys.
    /// A `fork` is safe.
    pub fn danger_presign(mut self, scheme: Scheme, entries: usize) -> Self {
        self.presign.retain(|(known, _)| *known != scheme);
        self.presign.extend((entries > 0).then_some((scheme, entries)));
        self
    }

    /// Has the GPUs use this field of Curve25519, rather than the faster.
    #[doc(hidden)]
    pub fn field_25519(mut self, field: Option<Field25519>) -> Self {
        self.field_25519 = field;
        self
    }

    /// Has the GPUs use this multiplier for RSA at every load, rather than the fastest.
    #[doc(hidden)]
    pub fn rsa_multiplier(mut self, multiplier: Option<RsaMultiplier>) -> Self {
        self.rsa_multiplier = multiplier;
        self
    }

    /// Adds an emulated device. With any, real ones are not used.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn emulate(mut self, emulation: std::sync::Arc<warpseal_gpu::testing::Emulation>) -> Self {
        self.emulated.push(emulation);
        self
    }

    /// How long a GPU that has failed stays out of service at first.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn retest_after(mut self, time: Duration) -> Self {
        self.retest_after = time;
        self
    }

    /// Has the CPU tier use a [`Batcher::eager`] with these instructions.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn eager_on_cpu(mut self, instructions: Instructions) -> Self {
        (self.instructions, self.is_eager) = (instructions, true);
        self
    }

    pub(crate) fn batcher(&self) -> Batcher {
        #[cfg(feature = "testing")]
        if self.is_eager {
            return Batcher::eager(self.instructions);
        }
        Batcher::new(self.instructions)
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        if let Some((scheme, _)) = self.presign.iter().find(|(scheme, _)| !scheme.can_presign()) {
            return Err(Error::InvalidConfig(format!(
                "{scheme} cannot presign; ECDSA and SM2 can"
            )));
        }
        let largest_pool = self.presign.iter().map(|(_, entries)| *entries).max();
        for (name, value, most) in [
            ("the number of CPU threads", self.cpu_threads, 4096),
            ("the number of lanes", self.lanes, 64),
            ("the number of presigned nonces", largest_pool.unwrap_or(1), 1 << 25),
        ] {
            if !(1..=most).contains(&value) {
                return Err(Error::InvalidConfig(format!("{name} is {value}, not 1 to {most}")));
            }
        }
        Ok(())
    }
}
