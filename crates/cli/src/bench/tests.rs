//! The figures that only a machine with a GPU has, on the emulated device.

use std::sync::Arc;

use super::*;

fn emulated() -> Engines {
    let config = Config::default().backend(Backend::Gpu).emulate(Arc::default());
    Engines::open(config, Duration::from_millis(10)).unwrap()
}

#[track_caller]
fn assert_both_tiers(row: &Row, items: usize) {
    assert_eq!((row.backend, row.batch, row.in_flight), ("gpu", items, Some(1)), "{}", row.name);
    assert!(row.checked > 0 && row.p50_us.unwrap() <= row.p99_us.unwrap(), "{}", row.name);
    assert!(row.cpu_ops_per_s.unwrap() > 0.0 && row.cpu_batch.unwrap() <= items, "{}", row.name);
}

#[test]
fn each_shape_of_batch_is_cut_to_size_and_runs_on_both_tiers() {
    let (engines, mut keys) = (emulated(), library::Keyring::default());
    let names = ["ecdsa-p256/verify", "ecdsa-p256/sign-message", "ecdh-p256/agree", "sm2/decrypt"];
    let rows: Vec<_> =
        families::rows().into_iter().filter(|it| names.contains(&&*it.name)).collect();
    assert_eq!(rows.len(), names.len());
    for row in rows {
        assert_both_tiers(&row.measure(&engines, &mut keys, Some(19)).unwrap(), 19);
    }
}

#[test]
fn a_usual_row_has_the_kernels_and_the_cpu_beside_it() {
    let mut engines = emulated();
    engines.gpu_batch = 40;
    let verify = families::rows().into_iter().find(|row| row.name == "ecdsa-p256/verify").unwrap();
    let add = arithmetic::rows().into_iter().find(|row| row.name == "sm2/add").unwrap();
    for row in
        [verify.measure(&engines, &mut Default::default(), None), add.measure(&engines, None)]
    {
        let row = row.unwrap();
        assert_eq!((row.backend, row.in_flight, row.p50_us), ("gpu", Some(4), None));
        assert!(row.checked > 0 && row.kernel_ops_per_s.is_some() && row.cpu_ops_per_s.is_some());
    }
}

#[test]
fn arithmetic_runs_on_both_tiers() {
    let row = arithmetic::rows().into_iter().find(|row| row.name == "sm2/add").unwrap();
    let row = row.measure(&emulated(), Some(3)).unwrap();
    assert_both_tiers(&row, 3);
    assert!(row.kernel_ops_per_s.is_some());
}
