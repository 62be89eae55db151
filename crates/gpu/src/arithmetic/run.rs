//! One round trip on a lane: kernels are collected in a list, and then run between one upload and
//! one download.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use warpseal_core::Status;
use warpseal_core::arithmetic::{Element, Group, Item};

use super::vector::{TILE, Vector};
use crate::curves::launch::Launch;
use crate::curves::shape::{CurveKernels, Shape};
use crate::driver::{Address, DeviceInfo, Error, Grid, Kernel, Mark, Turn};
use crate::lane::{Lane, Resources};
use crate::staging::Staging;

/// As `VectorFlag` in `kernels/arithmetic/vector.cuh`.
pub(super) const ONE_FIRST: u32 = 1 << 16;
const SCALARS: u32 = 1 << 18;

/// A list of launches being built. Every column counts as secret, and is wiped on the host and the
/// device.
pub(super) struct Run<'a> {
    pub staging: Staging<'a>,
    pub resources: &'a mut Resources,
    pub curve: CurveKernels,
    /// Other memory that the kernels leave secrets in.
    pub secrets: Vec<(Address, usize)>,
    /// Memory that the L2 cache should keep.
    pub persisting: Option<(Address, usize)>,
    /// As in a [`Passage`](crate::lane::Passage).
    pub takes_turns: bool,
    group: Group,
    launches: Vec<(Kernel, Grid, Launch)>,
    /// How many launches, and how many staged bytes, come before the first read.
    before_reads: Option<(usize, usize)>,
}

/// Where items that were read lie in the staging.
pub(super) struct Reading {
    values: Address,
    statuses: Address,
    value_len: usize,
    piece: Range<usize>,
}

/// The entry file with a group's batch arithmetic.
fn module(group: Group) -> &'static str {
    match group {
        Group::P224 => "p224_arithmetic",
        Group::P256 => "p256_arithmetic",
        Group::P384 => "p384_arithmetic",
        Group::Secp256k1 => "secp256k1_arithmetic",
        Group::BrainpoolP256r1 => "brainpoolp256r1_arithmetic",
        Group::Sm2 => "sm2_arithmetic",
        Group::Edwards25519 => "curve25519_arithmetic",
        _ => unreachable!("every group has a row here"),
    }
}

/// The flags with which an element is loaded or read.
pub(super) fn transfer_flags(element: Element) -> u32 {
    if element == Element::Scalar { SCALARS } else { 0 }
}

impl<'a> Run<'a> {
    /// The vectors that its kernels use are all of one group, and on the lane's device.
    pub fn new(lane: &'a mut Lane, vectors: &[&Vector]) -> Self {
        let (group, (staging, resources)) = (vectors[0].group, lane.stage());
        let fits = |vector: &&Vector| {
            vector.group == group && Arc::ptr_eq(&vector.device, &resources.device)
        };
        assert!(vectors.iter().all(fits));
        Self {
            staging,
            resources,
            curve: CurveKernels::from(group.curve()),
            secrets: Vec::new(),
            persisting: None,
            takes_turns: false,
            group,
            launches: Vec::new(),
            before_reads: None,
        }
    }

    pub fn info(&self) -> &DeviceInfo {
        self.resources.device.info()
    }

    /// Lists a step of batch arithmetic in blocks of 128 threads.
    pub fn step(&mut self, step: &'static str, launch: Launch) {
        let grid = Shape::Plain.grid(self.info(), self.curve, launch.items as usize, 0);
        self.step_in(grid, step, launch);
    }

    pub fn step_in(&mut self, grid: Grid, step: &'static str, launch: Launch) {
        self.list(Kernel::named(module(self.group), step), grid, launch);
    }

    pub fn list(&mut self, kernel: Kernel, grid: Grid, launch: Launch) {
        self.launches.push((kernel, grid, launch));
    }

    /// Lists one of the steps that the curve's schemes use.
    pub fn curve_step(&mut self, step: &'static str, shape: Shape, launch: Launch) {
        let (kernel, shape) =
            self.resources.device.choose(Kernel::named(self.curve.module, step), shape);
        let shared_bytes = match shape {
            Shape::SecretTable => self.curve.shared_bytes(launch.secret_table.window),
            _ => 0,
        };
        let grid = shape.grid(self.info(), self.curve, launch.items as usize, shared_bytes);
        self.list(kernel, grid, launch);
    }

    /// Lists the reading of a piece. Only other reads may follow.
    pub fn read(&mut self, vector: &Vector, piece: Range<usize>) -> Reading {
        self.before_reads.get_or_insert((self.launches.len(), self.staging.used()));
        let value_len = vector.element.value_len(vector.group);
        let values = self.staging.secret_column(piece.len() * value_len).0;
        let statuses = self.staging.secret_column(piece.len()).0;
        let launch = Launch {
            items: piece.len() as u32,
            flags: transfer_flags(vector.element),
            operands: [vector.address(&piece), 0],
            outputs: values,
            statuses,
            ..Launch::default()
        };
        self.step(
            if vector.element == Element::Point { "read_points" } else { "read_integers" },
            launch,
        );
        Reading { values, statuses, value_len, piece }
    }

    /// As `read`, for the shortest piece that ends with this item: from the start of its tile.
    pub fn read_up_to(&mut self, vector: &Vector, index: usize) -> Reading {
        self.read(vector, index / TILE * TILE..index + 1)
    }

    /// The values and statuses of a reading, after `execute`.
    pub fn columns(&self, reading: &Reading) -> (&[u8], &[u8]) {
        let items = reading.piece.len();
        let values = self.staging.read(reading.values, items * reading.value_len);
        (values, self.staging.read(reading.statuses, items))
    }

    pub fn last_item(&self, reading: &Reading) -> Item<'_> {
        let (values, statuses) = self.columns(reading);
        match Status::from_code(statuses[statuses.len() - 1]) {
            Status::Ok => Ok(&values[values.len() - reading.value_len..]),
            failure => Err(failure),
        }
    }

    /// Returns the time of the kernels before the first read.
    pub fn execute(&mut self) -> Result<Duration, Error> {
        let (calculating, inputs) = self.before_reads.expect("every run reads something");
        let (host, mirror) = (self.resources.host_address, self.resources.mirror.address());
        let (stream, used) = (&mut self.resources.stream, self.staging.used());
        let (calculations, reads) = self.launches.split_at(calculating);
        if self.persisting.is_some() {
            stream.persist(self.persisting);
        }
        // SAFETY: both buffers are as long as the staging. `Vector::address` checked each piece, and
        // those who listed the launches sized the columns, the workspace and the temporaries for
        // it. All of these are borrowed until after the wait.
        let queued = unsafe {
            let mut compute = || {
                if inputs > 0 {
                    stream.upload(mirror, host, inputs)?;
                }
                if self.takes_turns {
                    stream.turn(Turn::Begin)?;
                }
                for (mark, launches) in
                    [(Mark::KernelsStart, calculations), (Mark::KernelsEnd, reads)]
                {
                    stream.mark(mark)?;
                    for (kernel, grid, launch) in launches {
                        stream.launch(*kernel, *grid, launch)?;
                    }
                }
                if self.takes_turns {
                    stream.turn(Turn::End)?;
                }
                stream.download(host + inputs as Address, mirror + inputs as Address, used - inputs)
            };
            let computed = compute();
            let mut secrets = self.secrets.iter().copied().chain([(mirror, used)]);
            computed.and(secrets.try_for_each(|(address, len)| stream.zero(address, len)))
        };
        let outcome = stream.wait().and(queued);
        if self.persisting.is_some() {
            stream.persist(None);
        }
        outcome.map(|()| stream.kernel_time())
    }
}
