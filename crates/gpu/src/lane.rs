//! A lane is a CUDA stream with its own pinned buffer, driven by one host thread at a time. It runs
//! one launch at a time, and the launches of several lanes overlap.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::Duration;

use warpseal_core::fill_random;

use crate::curves::spread::SpecialKernels;
use crate::device::Device;
use crate::driver::{
    Address, Arguments, Buffer, Error, Grid, Kernel, Mark, Memory, Priority, Stream, Turn,
    launch_each,
};
use crate::limits::{self, Limits};
use crate::staging::{self, Staging, Upload};

const SEED_LEN: usize = 32;

/// A CUDA stream with its own pinned and device buffers, which runs one launch at a time. After an
/// error it must be [wiped](Self::wipe).
pub struct Lane {
    host: Buffer,
    pub(crate) resources: Resources,
    #[cfg(feature = "testing")]
    pub(crate) fixed: Option<crate::curves::fixed::Fixed>,
}

/// Everything in a lane except the pinned buffer, so that a [`Staging`] can borrow that separately.
pub(crate) struct Resources {
    pub device: Arc<Device>,
    pub stream: Box<dyn Stream>,
    /// For long-running kernels, which must yield to other lanes' work.
    pub low_priority_stream: Box<dyn Stream>,
    pub host_address: u64,
    /// The device buffer that mirrors the pinned buffer.
    pub mirror: Buffer,
    pub workspace: Buffer,
    pub scratch: Buffer,
    pub special_kernels: SpecialKernels,
    #[cfg(feature = "testing")]
    pub injector: crate::injection::Injector,
}

/// The host's work while a launch's kernels run. It is shown the launch's seed, which may be empty.
pub(crate) type Meanwhile<'a> = &'a mut dyn FnMut(&[u8]);

impl Lane {
    /// The status with which a kernel asks the host to compute an item: its nonce is unusable, or
    /// its sampling took more than the kernels allow for.
    pub const REDO: u8 = 255;

    /// Allocates a lane's buffers.
    pub fn new(device: &Arc<Device>) -> Result<Self, Error> {
        let (driver, limits) = (&device.driver, limits_of(device));
        let staged = limits.staged_bytes() + staging::OVERHEAD;
        let host = Buffer::new(driver, Memory::PageLocked, staged)?;
        let mut resources = Resources {
            device: device.clone(),
            stream: driver.clone().stream(Priority::Usual)?,
            low_priority_stream: driver.clone().stream(Priority::Low)?,
            host_address: host.address(),
            mirror: Buffer::new(driver, Memory::Device, staged)?,
            workspace: Buffer::new(driver, Memory::Device, limits.workspace_bytes())?,
            scratch: Buffer::new(driver, Memory::Device, limits.scratch_bytes())?,
            special_kernels: SpecialKernels::default(),
            #[cfg(feature = "testing")]
            injector: Default::default(),
        };
        // A download takes in the gaps between columns, which no kernel writes.
        // SAFETY: the range is one whole buffer, which outlives the wait.
        let zeroed = unsafe { resources.stream.zero(resources.mirror.address(), staged) };
        resources.stream.wait().and(zeroed)?;
        Ok(Self {
            host,
            resources,
            #[cfg(feature = "testing")]
            fixed: None,
        })
    }

    /// Its device.
    pub fn device(&self) -> &Arc<Device> {
        &self.resources.device
    }

    /// The sizes of its launches.
    pub fn limits(&self) -> Limits {
        limits_of(self.device())
    }

    /// Its use of the kernels that suit only some launches.
    pub fn special_kernels(&mut self) -> &mut SpecialKernels {
        &mut self.resources.special_kernels
    }

    /// Wipes what a failed launch or check left behind, if the device still responds. A faulty
    /// signature can reveal its key.
    pub fn wipe(&mut self) {
        let Resources { stream, low_priority_stream, mirror, workspace, scratch, .. } =
            &mut self.resources;
        // Try both streams. Either may be blocked behind a hung launch's turn.
        for stream in [stream, low_priority_stream] {
            for buffer in [&*mirror, workspace, scratch] {
                // SAFETY: the range is one whole buffer, which outlives the wait.
                let _ = unsafe { stream.zero(buffer.address(), buffer.len()) };
            }
            let _ = stream.wait();
        }
        self.host.bytes().fill(0);
    }

    pub(crate) fn stage(&mut self) -> (Staging<'_>, &mut Resources) {
        (Staging::new(self.host.bytes(), self.resources.mirror.address()), &mut self.resources)
    }
}

fn limits_of(device: &Device) -> Limits {
    let is_short_of_scratch = device.settings.takes_more_scratch();
    Limits { wave: limits::wave(device.info()), is_short_of_scratch }
}

/// Lays out a seed fresh from the operating system.
pub(crate) fn seed(staging: &mut Staging<'_>) -> Result<Address, Error> {
    let (address, seed) = staging.secret_column(SEED_LEN);
    fill_random(seed)?;
    staging.seed = staging.span(address, SEED_LEN);
    Ok(address)
}

/// What a launch moves and wipes, besides its kernels.
pub(crate) struct Passage<'a> {
    pub priority: Priority,
    /// Whether these kernels wait for those of the previous launch with this flag. Launches that
    /// fill the card would otherwise finish together, and leave it idle while all their lanes copy.
    pub takes_turns: bool,
    /// The kernel that lets the others of all lanes go first: see [`Stream::launch_at_once`].
    pub long: Option<Kernel>,
    /// Offsets in the staging buffer: bytes before `inputs_end` are uploaded, and bytes from
    /// `outputs_start` on are downloaded.
    pub inputs_end: usize,
    pub outputs_start: usize,
    /// How many bytes of the workspace and of the scratch buffer must be wiped afterwards.
    pub secret_workspace: usize,
    pub secret_scratch: usize,
    pub meanwhile: Meanwhile<'a>,
}

impl Resources {
    /// Lets `pack` upload the first inputs of a launch of usual priority.
    ///
    /// # Safety
    /// Only this lane's staging uploads, and the stream is waited for before the launch returns.
    pub unsafe fn while_uploading<T>(
        &mut self,
        pack: impl FnOnce(&Device, Upload<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (host, mirror, mut queued) = (self.host_address, self.mirror.address(), Ok(()));
        let packed = pack(&self.device, &mut |range| {
            let at = range.start as Address;
            if queued.is_ok() {
                // SAFETY: the staging has summed these bytes, and writes them no more.
                queued = unsafe { self.stream.upload(mirror + at, host + at, range.len()) };
            }
        });
        queued.and(packed)
    }

    /// Uploads, runs `kernels`, downloads, wipes the secrets, and returns the kernels' time.
    ///
    /// # Safety
    /// The staging is this lane's. The kernels stay within it, the workspace, the scratch, and
    /// memory that outlives this call.
    pub unsafe fn pass(
        &mut self,
        staging: &Staging<'_>,
        passage: Passage<'_>,
        kernels: &[(Kernel, Grid, impl Arguments)],
    ) -> Result<Duration, Error> {
        #[cfg_attr(not(feature = "testing"), expect(unused_mut))]
        let mut kernels: Vec<_> = kernels
            .iter()
            .map(|(kernel, grid, it)| (*kernel, *grid, it as &dyn Arguments))
            .collect();
        #[cfg(feature = "testing")]
        let faults = self.injector.take(&self.device);
        #[cfg(feature = "testing")]
        for (before, (kernel, grid, launch)) in faults.iter().rev() {
            kernels.insert(*before, (*kernel, *grid, launch));
        }
        let stream = match passage.priority {
            Priority::Usual => &mut self.stream,
            Priority::Low => &mut self.low_priority_stream,
        };
        let (host, mirror, outputs) =
            (self.host_address, self.mirror.address(), passage.outputs_start);
        let secrets = [
            (&self.mirror, staging.secret_len()),
            (&self.workspace, passage.secret_workspace),
            (&self.scratch, passage.secret_scratch),
        ];
        assert!(secrets.iter().all(|(buffer, len)| *len <= buffer.len()));
        // SAFETY: the caller's promise. Both buffers are as long as the staging, which is borrowed
        // until after the wait.
        let queued = unsafe {
            let mut compute = || {
                let at = staging.uploaded as u64;
                stream.upload(mirror + at, host + at, passage.inputs_end - staging.uploaded)?;
                if passage.takes_turns {
                    stream.turn(Turn::Begin)?;
                }
                stream.mark(Mark::KernelsStart)?;
                match passage.priority == Priority::Usual && !passage.takes_turns {
                    true => stream.launch_at_once(&kernels, passage.long)?,
                    false => launch_each(&mut **stream, &kernels)?,
                }
                stream.mark(Mark::KernelsEnd)?;
                if passage.takes_turns {
                    stream.turn(Turn::End)?;
                }
                // Streams share a few hardware queues for copies. A copy that waited there for long
                // kernels would hold up those of other lanes for as long.
                if passage.priority == Priority::Low {
                    (passage.meanwhile)(staging.seed());
                    stream.wait()?;
                }
                let at = outputs as u64;
                stream.download(host + at, mirror + at, staging.used() - outputs)
            };
            let computed = compute();
            let mut secrets = secrets.into_iter().filter(|(_, len)| *len > 0);
            computed.and(secrets.try_for_each(|(buffer, len)| stream.zero(buffer.address(), len)))
        };
        if passage.priority == Priority::Usual {
            (passage.meanwhile)(staging.seed());
        }
        stream.wait().and(queued)?;
        Ok(stream.kernel_time())
    }
}
