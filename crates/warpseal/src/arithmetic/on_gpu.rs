//! Batch arithmetic on a GPU. A call borrows lanes for its pieces, and has the CPU recheck one
//! random item of each piece.

use std::ops::Range;
use std::sync::Arc;

use warpseal_core::arithmetic::{Calculation, Element, Group, Item};
use warpseal_core::weierstrass::hash_to_curve::Hashing;
use warpseal_core::{Column, Error, MAX_WIDTH, Results, Status, Tier};
use warpseal_cpu::{LIBRARY_STACK, arithmetic as library, leaving_no_trace};
use warpseal_gpu::Lane;
use warpseal_gpu::arithmetic::{Program, Vector as DeviceVector};
use zeroize::Zeroizing;

use super::spread::spread;
use super::vector::{Storage, Vector, check_memory};
use super::{Arithmetic, Output, on_cpu};
use crate::failure::Failure;
use crate::gpu::Gpu;
use crate::gpu::health::Term;
use crate::shared::Shared;

/// One call's use of a GPU.
struct Call<'a> {
    shared: &'a Shared,
    gpu: &'a Gpu,
    term: Term,
    group: Group,
}

pub(super) fn load(
    handle: &Arithmetic,
    gpu: usize,
    element: Element,
    column: &Column,
    failures: Option<&[u8]>,
) -> Result<Vector, Error> {
    let (call, len, source) = (Call::new(handle, gpu)?, column.len(), (column, failures));
    let vector = call.allocated(DeviceVector::new(&call.gpu.device, call.group, element, len))?;
    spread(call.gpu.lanes.len(), pieces(len, vector.transfer_len()), |piece| {
        let sample = fastrand::usize(piece.clone());
        let has_changed = noting(column, sample);
        call.on_a_lane("loading", |lane| {
            vector.load(lane, piece, source, sample, |loaded| {
                call.agrees(element, loaded, |value| {
                    on_cpu::load_item(handle, element, source, sample, value)
                }) || has_changed()
            })
        })
    })?;
    Ok(Vector::new(handle, element, len, Storage::Device(gpu, call.term, Arc::new(vector))))
}

pub(super) fn hash(
    handle: &Arithmetic,
    gpu: usize,
    hashing: &Hashing<'_>,
    messages: &Column,
) -> Result<Vector, Error> {
    let (call, element, len) = (Call::new(handle, gpu)?, Element::Point, messages.len());
    let vector = call.allocated(DeviceVector::new(&call.gpu.device, call.group, element, len))?;
    spread(call.gpu.lanes.len(), pieces(len, vector.transfer_len()), |piece| {
        let (items, sample) = (piece.len(), fastrand::usize(piece.clone()));
        let message = messages.get(sample).unwrap_or_default();
        let has_changed = noting(messages, sample);
        call.on_a_lane("hashing", |lane| {
            let (time, is_right) =
                vector.hash(lane, piece, (messages, hashing), sample, |point| {
                    call.agrees(element, point, |value| {
                        library::hash_to_curve(hashing, message, value)
                    })
                })?;
            call.gpu.count(items, time);
            Ok(is_right || has_changed())
        })
    })?;
    Ok(Vector::new(handle, element, len, Storage::Device(gpu, call.term, Arc::new(vector))))
}

/// The operands lie on this GPU.
pub(super) fn calculate(
    handle: &Arithmetic,
    gpu: usize,
    calculation: Calculation,
    operands: &[Vector],
    len: usize,
) -> Result<Vector, Error> {
    let (call, element) = (Call::new(handle, gpu)?, calculation.result());
    let operands = operands.iter().filter_map(|operand| match &operand.storage {
        Storage::Device(_, term, it) => Some(call.gpu.health.check(*term).map(|()| &**it)),
        Storage::Host(_) => None,
    });
    let operands: Vec<_> = operands.collect::<Result<_, _>>().map_err(Failure::into_no_gpu)?;
    let result = call.allocated(DeviceVector::new(&call.gpu.device, call.group, element, len))?;
    let program = call.allocated(Program::new(calculation, &operands, &result, handle.method))?;
    spread(program.lanes().min(call.gpu.lanes.len()), pieces(len, program.piece_len()), |piece| {
        let (items, sample) = (piece.len(), fastrand::usize(piece.clone()));
        call.on_a_lane(calculation.name(), |lane| {
            let (time, is_right) = program.run(lane, piece, sample, |operands, result| {
                call.agrees(element, result, |value| {
                    library::calculate(call.group, calculation, operands, value)
                })
            })?;
            call.gpu.count(items, time);
            Ok(is_right)
        })
    })?;
    drop(program);
    Ok(Vector::new(handle, element, len, Storage::Device(gpu, call.term, Arc::new(result))))
}

impl Vector {
    pub fn read(&self) -> Result<Results, Error> {
        let shared = self.context.shared()?;
        match &self.storage {
            Storage::Host(items) => Ok(items.clone()),
            Storage::Device(gpu, term, on_device) => {
                check_memory(self.len, self.element.value_len(self.group))?;
                read(shared, (*gpu, *term), self, on_device)
            }
        }
    }
}

/// Copies a vector to the host. One random item of each piece is validated: a point must be on the
/// curve.
fn read(
    shared: &Shared,
    (gpu, term): (usize, Term),
    vector: &Vector,
    on_device: &DeviceVector,
) -> Result<Results, Error> {
    let (call, element) =
        (Call { shared, gpu: shared.gpu(gpu), term, group: vector.group }, vector.element);
    let value_len = element.value_len(call.group);
    let mut output = Output::new(shared, vector.len, value_len);
    spread(
        call.gpu.lanes.len(),
        output.pieces(on_device.transfer_len()),
        |(start, values, statuses)| {
            call.on_a_lane("reading", |lane| {
                on_device.read(lane, start, values, statuses)?;
                let sample = fastrand::usize(..statuses.len());
                let bytes = &values[sample * value_len..][..value_len];
                // An item that has failed is zeros, which are valid too.
                Ok(call.agrees(element, Ok(bytes), |value| {
                    library::load(call.group, element, bytes, value)
                }))
            })
        },
    )?;
    Ok(output.finish(Tier::Gpu))
}

/// Copies an item, and returns a closure that tells whether the item has changed since. A caller's
/// buffer can change during a launch, and that must not count as a GPU fault.
fn noting(column: &Column, index: usize) -> impl Fn() -> bool {
    let item = move || column.get(index).unwrap_or_default();
    let before = Zeroizing::new(item().to_vec());
    move || !library::are_equal(&before, item())
}

fn pieces(len: usize, piece_len: usize) -> impl ExactSizeIterator<Item = Range<usize>> {
    (0..len).step_by(piece_len).map(move |start| start..len.min(start + piece_len))
}

impl<'a> Call<'a> {
    fn new(handle: &'a Arithmetic, gpu: usize) -> Result<Self, Error> {
        let shared = handle.shared()?;
        let (gpu, group) = (shared.gpu(gpu), handle.group);
        Ok(Self { shared, gpu, term: gpu.health.term().map_err(Failure::into_no_gpu)?, group })
    }

    /// Handles an allocation's outcome. Running out of memory fails only this call; any other error
    /// takes the GPU out of service.
    fn allocated<T>(&self, outcome: Result<T, warpseal_gpu::Error>) -> Result<T, Error> {
        outcome.map_err(|why| {
            if why == warpseal_gpu::Error::OutOfMemory {
                return Error::System(why.to_string());
            }
            let why = Failure::from(why);
            self.gpu.retire(&self.shared.services, self.term, &why);
            why.into_no_gpu()
        })
    }

    /// Runs `work` on a free lane. `work` returns whether the sampled item passed the CPU's check.
    fn on_a_lane(
        &self,
        what: &str,
        work: impl FnOnce(&mut Lane) -> Result<bool, warpseal_gpu::Error>,
    ) -> Result<(), Error> {
        let scheme = self.group.scheme();
        let outcome = self.gpu.with_any_lane(&self.shared.services, self.term, scheme, |lane| {
            match work(lane) {
                Ok(true) => Ok(()),
                Ok(false) => {
                    let why = format!("the CPU found a wrong result of {what} in {}", self.group);
                    Err(Failure::WrongResult(why))
                }
                Err(why) => Err(why.into()),
            }
        });
        outcome.map_err(Failure::into_no_gpu)
    }

    /// Whether the CPU computes the same item.
    fn agrees(
        &self,
        element: Element,
        item: Item<'_>,
        compute: impl FnOnce(&mut [u8]) -> Result<(), Status>,
    ) -> bool {
        leaving_no_trace::<LIBRARY_STACK, _>(|| {
            let due = &mut [0; 1 + 2 * MAX_WIDTH][..element.value_len(self.group)];
            match (compute(due), item) {
                (Ok(()), Ok(value)) => library::are_equal(due, value),
                (outcome, item) => outcome.err() == item.err(),
            }
        })
    }
}
