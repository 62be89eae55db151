//! Where vectors lie, and what becomes of them when a GPU fails or is full.

use std::sync::Arc;

use warpseal::arithmetic::{Arithmetic, Group};
use warpseal::{Column, Config, Engine, Error, Results, Status, Tier};
use warpseal_gpu::testing::{Emulation, Fault};

use crate::{assert_same, emulating, integers, on_cpu, on_gpu};

fn squares(curve: &Arithmetic, count: usize) -> Result<Results, Error> {
    let elements = curve.field_elements(&integers(1, count))?;
    curve.field_multiply(&elements, &elements)?.read()
}

fn squares_on_cpu(count: usize) -> Results {
    squares(&on_cpu().arithmetic(Group::P256).unwrap(), count).unwrap()
}

#[test]
fn short_vectors_stay_on_the_cpu_until_they_meet_a_long_one() {
    let curve = emulating(Config::default()).0.arithmetic(Group::P256).unwrap();
    let long = curve.field_elements(&integers(1, 500)).unwrap();
    let short = curve.field_invert(&curve.field_elements(&vec![[0; 32]].into()).unwrap()).unwrap();
    let products = curve.field_multiply(&long, &short).unwrap();
    assert_eq!(
        [&long, &short, &products].map(|vector| vector.tier()),
        [Tier::Gpu, Tier::Cpu, Tier::Gpu]
    );
    assert!(products.read().unwrap().statuses().eq([Status::NotInvertible; 500]));

    let only_gpu = emulating(on_gpu()).0.arithmetic(Group::P256).unwrap();
    assert_eq!(squares(&only_gpu, 1).unwrap().tier(), Tier::Gpu);
}

#[test]
fn handles_take_the_gpus_in_turn_and_vectors_cross_between_them() {
    let config = on_gpu().emulate(Arc::default()).emulate(Arc::default());
    let engine = Engine::new(config).unwrap();
    let [first, second] = [(); 2].map(|()| engine.arithmetic(Group::P256).unwrap());
    let elements = first.field_elements(&integers(1, 100)).unwrap();
    for curve in [first, second] {
        assert_same(
            curve.field_multiply(&elements, &elements).unwrap().read(),
            &squares_on_cpu(100),
        );
    }
    assert!(engine.devices().iter().all(|device| device.items == 100), "{engine:?}");
}

#[test]
fn a_wrong_result_of_any_step_takes_the_gpu_out_of_service() {
    for step in ["loading", "multiply_base", "reading"] {
        let (engine, emulation) = emulating(on_gpu());
        let curve = engine.arithmetic(Group::P256).unwrap();
        let scalars = curve.scalars(&integers(1, 40)).unwrap();
        let points = curve.multiply_base(&scalars).unwrap();
        *emulation.fault.lock() = Some(Fault::WrongResults);
        let error = match step {
            "loading" => curve.scalars(&integers(1, 40)).unwrap_err(),
            "reading" => points.read().unwrap_err(),
            _ => curve.multiply_base(&scalars).unwrap_err(),
        };
        let cause = format!("wrong result of {step}");
        assert!(matches!(&error, Error::NoGpu(why) if why.contains(&cause)), "{error}");
        *emulation.fault.lock() = None;
        assert!(matches!(squares(&curve, 1), Err(Error::NoGpu(_))));
    }
}

#[test]
fn after_a_failure_the_cpu_takes_over_and_what_lay_on_the_gpu_is_lost() {
    let (engine, emulation) = emulating(Config::default());
    let curve = engine.arithmetic(Group::P256).unwrap();
    let earlier = curve.field_elements(&integers(1, 500)).unwrap();
    *emulation.fault.lock() = Some(Fault::LaunchError);
    assert_same(squares(&curve, 500), &squares_on_cpu(500));
    assert!(engine.why_no_gpu().is_some());
    assert!(matches!(earlier.read(), Err(Error::NoGpu(_))));
    assert!(matches!(curve.field_invert(&earlier), Err(Error::NoGpu(_))));
}

#[test]
fn a_full_gpu_fails_one_call_and_stays_in_service() {
    let (engine, _) = emulating(on_gpu());
    let curve = engine.arithmetic(Group::P256).unwrap();
    let error = curve.points(&Column::from(vec![[0]; 1 << 20])).unwrap_err();
    assert!(matches!(&error, Error::System(why) if why.contains("out of memory")), "{error}");
    assert_same(squares(&curve, 100), &squares_on_cpu(100));

    // Many vectors stop at half of its 64 MiB, and give their room back.
    let load = || curve.scalars(&integers(2, 100_000));
    assert_eq!(
        std::iter::repeat_with(load).take(20).map_while(Result::ok).collect::<Vec<_>>().len(),
        9
    );
    assert!(load().is_ok() && engine.why_no_gpu().is_none());
}

#[test]
fn a_flipped_bit_in_the_secret_table_fails_a_card_without_ecc() {
    for method in 0..2 {
        let emulation = Arc::new(Emulation::small_card());
        let engine = Engine::new(on_gpu().emulate(emulation.clone())).unwrap();
        let curve = &crate::by_each_method(&engine.arithmetic(Group::P256).unwrap())[method];
        let scalars = curve.scalars(&integers(1, 1)).unwrap();
        curve.multiply_base(&scalars).unwrap();
        // 43 windows of 6 bits.
        emulation.damage(43 * 32 * (64 + 8));
        let error = curve.multiply_base(&scalars).unwrap_err().to_string();
        assert!(error.contains("check_secret_table"), "{error}");
    }
}
