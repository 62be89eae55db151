//! A stream with buffers of its own. It runs one launch at a time, and several lanes overlap.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::Duration;

use warpseal_core::{Curve, Kind, Operation, Part, Scheme, fill_random};

use crate::device::Device;
use crate::driver::{
    Address, Buffer, Error, Grid, Kernel, Launch, Mark, Place, Priority, Stream, Turn,
};
use crate::limits::Limits;
use crate::plan::{DIGEST_PLANE, PLANES, Plan};
use crate::shape::{self, Family};
use crate::staging::{self, Staging};
use crate::tables::Scalars;
use crate::{packing, rsa};

const SEED_LEN: usize = 32;

/// Runs launches on a device. After an error it must be [wiped](Self::wipe).
pub struct Lane {
    host: Buffer,
    pub(crate) card: Card,
    #[cfg(feature = "testing")]
    pub(crate) fixed: Option<crate::testing::Fixed>,
}

/// All of a lane but the page-locked buffer, which a [`Staging`] borrows beside it.
pub(crate) struct Card {
    pub device: Arc<Device>,
    pub stream: Box<dyn Stream>,
    /// For work that must let other lanes' go first.
    pub patient_stream: Box<dyn Stream>,
    pub host_address: u64,
    pub mirror: Buffer,
    pub workspace: Buffer,
    pub scratch: Buffer,
}

impl Lane {
    /// The status with which a kernel asks the host to compute an item: its nonce is unusable.
    pub const REDO: u8 = 255;

    /// Allocates a lane's buffers.
    pub fn new(device: &Arc<Device>) -> Result<Self, Error> {
        let (driver, wave) = (&device.driver, shape::wave(device.info()));
        let limits = Limits { wave };
        let staged = limits.staged_bytes() + staging::OVERHEAD;
        let host = Buffer::new(driver, Place::PageLocked, staged)?;
        let mut card = Card {
            device: device.clone(),
            stream: driver.clone().stream(Priority::Usual)?,
            patient_stream: driver.clone().stream(Priority::Low)?,
            host_address: host.address(),
            mirror: Buffer::new(driver, Place::Device, staged)?,
            workspace: Buffer::new(driver, Place::Device, limits.workspace_bytes())?,
            scratch: Buffer::new(driver, Place::Device, limits.scratch_bytes())?,
        };
        // A download takes in the gaps between columns, which no kernel writes.
        // SAFETY: the range is one whole buffer, which outlives the wait.
        let zeroed = unsafe { card.stream.zero(card.mirror.address(), staged) };
        card.stream.wait().and(zeroed)?;
        Ok(Self {
            host,
            card,
            #[cfg(feature = "testing")]
            fixed: None,
        })
    }

    /// Its device.
    pub fn device(&self) -> &Arc<Device> {
        &self.card.device
    }

    /// The sizes of its launches.
    pub fn limits(&self) -> Limits {
        Limits { wave: shape::wave(self.device().info()) }
    }

    /// Computes `parts` in one launch, and returns the time its kernels took. They are all of
    /// `kind`, none is empty, and together they are within its [capacity](Limits::capacity).
    pub fn run(&mut self, kind: Kind, parts: &mut [Part<'_>]) -> Result<Duration, Error> {
        let items: usize = parts.iter().map(|part| part.statuses.len()).sum();
        assert!(
            (1..=self.limits().capacity(kind)).contains(&items),
            "{items} items do not fit a launch"
        );
        if kind.rsa.is_some() {
            return rsa::run(self, kind, parts);
        }
        let plan = Plan::of(kind).expect("a kind with a capacity has a plan");
        let family = Family::from(parts[0].work.curve());
        #[cfg(feature = "testing")]
        let (fixed, mut plan) = (self.fixed.take(), plan);

        let (mut staging, card) = self.stage();
        let mut launch = start(&mut staging, &plan, kind.scheme, items)?;
        #[cfg(feature = "testing")]
        crate::testing::apply(fixed, &mut staging, &mut plan, &mut launch);
        let held = packing::pack(&mut staging, kind, parts, &card.device.tables, &mut launch)?;

        let len = parts.iter().map(|part| part.values.len()).sum();
        let inputs = staging.used();
        // With a key stream of zeros, a ciphertext that the host must redo is its plaintext.
        launch.outputs = match kind.has_secret_values() || kind.operation == Operation::Encrypt {
            true => staging.secret_column(len).0,
            false => staging.column(len).0,
        };
        launch.statuses = staging.column(items).0;
        let time = card.execute(family, &plan, launch, &staging, inputs)?;
        drop(held);
        let values = staging.read(launch.outputs, len);
        packing::unpack(parts, values, staging.read(launch.statuses, items));
        Ok(time)
    }

    /// Fills each of `pages` with presigning entries. Together they hold at least one, and at most
    /// the capacity for signing.
    pub fn presign(&mut self, scheme: Scheme, pages: &mut [&mut [u8]]) -> Result<Duration, Error> {
        let family = Family::from(Curve::of(scheme.key_type()));
        let len: usize = pages.iter().map(|page| page.len()).sum();
        let items = len / (2 * family.width);
        assert!((1..=self.limits().capacity(Kind::new(scheme, Operation::Sign))).contains(&items));

        let (plan, (mut staging, card)) = (Plan::presigning(scheme), self.stage());
        let mut launch = start(&mut staging, &plan, scheme, items)?;
        let inputs = staging.used();
        launch.outputs = staging.secret_column(len).0;
        launch.statuses = staging.column(items).0;
        let time = card.execute(family, &plan, launch, &staging, inputs)?;
        let mut entries = staging.read(launch.outputs, len);
        for page in pages {
            page.copy_from_slice(entries.split_off(..page.len()).expect("the pages were counted"));
        }
        Ok(time)
    }

    /// Wipes what a failed launch or check left behind, as far as the device still obeys: a faulty
    /// signature can reveal its key.
    pub fn wipe(&mut self) {
        let Card { stream, patient_stream, mirror, workspace, scratch, .. } = &mut self.card;
        // The first may wait for the turn of a launch that hangs. The second takes no turns.
        for stream in [stream, patient_stream] {
            for buffer in [&*mirror, workspace, scratch] {
                // SAFETY: the range is one whole buffer, which outlives the wait.
                let _ = unsafe { stream.zero(buffer.address(), buffer.len()) };
            }
            let _ = stream.wait();
        }
        self.host.bytes().fill(0);
    }

    pub(crate) fn stage(&mut self) -> (Staging<'_>, &mut Card) {
        (Staging::new(self.host.bytes(), self.card.mirror.address()), &mut self.card)
    }
}

/// Begins a launch, with a seed if it makes nonces.
fn start(
    staging: &mut Staging<'_>,
    plan: &Plan,
    scheme: Scheme,
    items: usize,
) -> Result<Launch, Error> {
    let mut launch =
        Launch { items: items as u32, scheme: scheme.code().into(), ..Launch::default() };
    if plan.needs_seed {
        launch.seed = seed(staging)?;
    }
    Ok(launch)
}

/// Lays out a seed fresh from the operating system.
pub(crate) fn seed(staging: &mut Staging<'_>) -> Result<Address, Error> {
    let (address, seed) = staging.secret_column(SEED_LEN);
    fill_random(seed).map(|()| address).map_err(|error| Error(error.to_string()))
}

/// What a launch moves and wipes, besides its kernels.
pub(crate) struct Passage {
    pub priority: Priority,
    /// Whether its kernels wait for those of the last such launch. Launches that fill the card and
    /// share it would end together, and leave it idle while their lanes all copy.
    pub takes_turns: bool,
    /// The bytes of the staging up to here go to the card, and those from there on come back.
    pub inputs_end: usize,
    pub outputs_start: usize,
    /// How many bytes of each hold secrets afterwards.
    pub secret_workspace: usize,
    pub secret_scratch: usize,
}

impl Card {
    /// Uploads the first `inputs` bytes, runs the plan, downloads the rest, and wipes the secrets.
    pub fn execute(
        &mut self,
        family: Family,
        plan: &Plan,
        mut launch: Launch,
        staging: &Staging<'_>,
        inputs: usize,
    ) -> Result<Duration, Error> {
        let secret_table = self.device.tables.generator(family, Scalars::Secret)?;
        if plan.needs_public_table() {
            launch.table = self.device.tables.generator(family, Scalars::Public)?;
        }
        let items = launch.items as usize;
        assert!(items * PLANES * family.width <= self.workspace.len());
        launch.limbs = family.width as u32 / 4;
        launch.workspace = self.workspace.address();
        launch.scratch = self.scratch.address();
        launch.secret_table = secret_table;
        if plan.makes_digests {
            launch.inputs = launch.workspace + (DIGEST_PLANE * items * family.width) as u64;
        }

        let shared_bytes = family.shared_bytes(secret_table.window);
        let device = self.device.clone();
        let kernels = plan.steps(device.info()).map(|step| {
            let (kernel, shape) = device.choose(step.kernel, step.shape);
            let grid = shape.grid(device.info(), family, items, shared_bytes);
            (kernel, grid, Launch { flags: step.flags, ..launch })
        });
        let passage = Passage {
            priority: Priority::Usual,
            takes_turns: plan.takes_turns && items >= shape::wave(device.info()),
            inputs_end: inputs,
            outputs_start: staging.span(launch.outputs, 0).start,
            secret_workspace: plan.secret_planes * items * family.width,
            secret_scratch: 0,
        };
        // SAFETY: the staging's columns were sized for `items`, as the workspace was; no grid has
        // more threads than the scratch has room for; the caller holds the tables.
        unsafe { self.pass(staging, passage, kernels) }
    }

    /// Uploads, runs `kernels`, downloads, wipes the secrets, and returns the kernels' time.
    ///
    /// # Safety
    /// The staging is this lane's. The kernels stay within it, the workspace, the scratch, and
    /// memory that outlives this call.
    pub unsafe fn pass(
        &mut self,
        staging: &Staging<'_>,
        passage: Passage,
        kernels: impl IntoIterator<Item = (Kernel, Grid, Launch)>,
    ) -> Result<Duration, Error> {
        #[cfg(feature = "testing")]
        let kernels = self.device.due_trap().into_iter().chain(kernels);
        let stream = match passage.priority {
            Priority::Usual => &mut self.stream,
            Priority::Low => &mut self.patient_stream,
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
            let compute = || {
                stream.upload(mirror, host, passage.inputs_end)?;
                if passage.takes_turns {
                    stream.turn(Turn::Begin)?;
                }
                stream.mark(Mark::KernelsStart)?;
                for (kernel, grid, launch) in kernels {
                    stream.launch(kernel, grid, &launch)?;
                }
                stream.mark(Mark::KernelsEnd)?;
                if passage.takes_turns {
                    stream.turn(Turn::End)?;
                }
                // Streams share a few hardware queues for copies. A copy that waited there for long
                // kernels would hold up those of other lanes for as long.
                if passage.priority == Priority::Low {
                    stream.wait()?;
                }
                let at = outputs as u64;
                stream.download(host + at, mirror + at, staging.used() - outputs)
            };
            let computed = compute();
            let mut secrets = secrets.into_iter().filter(|(_, len)| *len > 0);
            computed.and(secrets.try_for_each(|(buffer, len)| stream.zero(buffer.address(), len)))
        };
        stream.wait().and(queued)?;
        Ok(stream.kernel_time())
    }
}
