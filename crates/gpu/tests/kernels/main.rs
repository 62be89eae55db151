//! The kernels against a big-integer model, on the emulated device and on every real GPU.

mod capacity;
mod field;
mod multipliers;
mod nonces;
mod points;
mod rsa_columns;
mod short_scalars;
mod tables;
mod tiny;

use std::sync::Arc;

use warpseal_core::{Batch, Kind, Part, Results, Tier, Work};
use warpseal_gpu::testing::{CurveKernels, Emulation};
use warpseal_gpu::{Device, Lane, Settings};
use warpseal_testkit::model::Curve;

const SETTINGS: Settings =
    Settings { key_table_memory: 1 << 30, field_25519: None, rsa_multiplier: None };

fn emulated(emulation: Emulation) -> Lane {
    Lane::new(&Arc::new(emulation).open(0, SETTINGS)).unwrap()
}

/// A lane on the emulated device, and one on each real GPU.
fn lanes() -> Vec<Lane> {
    let cards = Device::list().map_err(warpseal_testkit::skip_gpu).unwrap_or_default();
    let real = cards.iter().map(|card| Lane::new(&Device::open(card, SETTINGS).unwrap()).unwrap());
    real.chain([emulated(Emulation::default())]).collect()
}

fn family(curve: &Curve) -> CurveKernels {
    let entry_integers = if curve.name == "curve25519" { 3 } else { 2 };
    CurveKernels {
        module: curve.name,
        width: curve.width,
        bits: curve.n.bits() as u32,
        entry_integers,
    }
}

/// The name of a kernel of `kernels/testing/probes.cuh`.
fn probe(curve: &Curve, step: &str) -> &'static str {
    let suffix = if curve.name == "tiny" { "" } else { "_probe" };
    format!("{}{suffix}/{step}", curve.name).leak()
}

/// Runs batches of one kind in a single launch.
fn run_together(lane: &mut Lane, batches: Vec<Batch>) -> Vec<Results> {
    let kind = Work::new(batches[0].clone()).unwrap().kind();
    run_as(lane, kind, batches)
}

fn run_as(lane: &mut Lane, kind: Kind, batches: Vec<Batch>) -> Vec<Results> {
    let works: Vec<_> = batches.into_iter().map(|batch| Work::new(batch).unwrap()).collect();
    let room = |work: &Work| (vec![0xee; work.len()], vec![0xee; work.values_len(0..work.len())]);
    let mut outputs: Vec<_> = works.iter().map(room).collect();
    let parts = works.iter().zip(&mut outputs);
    let parts = parts.map(|(work, (statuses, values))| Part { work, start: 0, statuses, values });
    lane.run(kind, &mut parts.collect::<Vec<_>>()).unwrap();
    let done = works.iter().zip(outputs);
    done.map(|(work, (statuses, values))| work.results(statuses.into(), values.into(), Tier::Gpu))
        .collect()
}

fn run(lane: &mut Lane, batch: Batch) -> Results {
    run_together(lane, vec![batch]).remove(0)
}
