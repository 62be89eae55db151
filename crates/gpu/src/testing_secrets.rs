//! What only the tests of constant time may do: list and profile launches, fix their randomness,
//! put the emulated device under memcheck, and run kernels that leak.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::sync::Arc;

use parking_lot::Mutex;
use warpseal_core::secrecy::memcheck;
use warpseal_core::weierstrass::P256;

use crate::curves::launch::Launch;
use crate::curves::plan::Plan;
use crate::curves::shape::{CurveKernels, Shape};
use crate::driver::{Arguments, Buffer, Driver, Error, Grid, Kernel, Memory, Stream};
use crate::lattice::launch::Launch as LatticeLaunch;
use crate::observer::{self, Watcher};
use crate::rsa::launch::Launch as RsaLaunch;
use crate::{Device, Lane, Settings};

/// The bytes for a seed and the nonces after it.
const RANDOMNESS_LEN: usize = 16 << 10;
const SEED_LEN: usize = 32;

/// The steps of an exponentiation that fill its table, and take at least two windows.
const FIRST_STEPS: u32 = 16;

unsafe extern "C" {
    fn warpseal_emulate_under(request: unsafe extern "C" fn(usize, usize, usize, usize) -> usize);
    fn warpseal_emulated_kernel(index: usize) -> *const c_char;
}

/// Has every emulated device tell memcheck of its stacks, and leave out its assertions. Call it
/// before opening one.
pub fn emulate_under_memcheck() {
    // SAFETY: it stores a pointer, through which the emulator makes only sound requests.
    unsafe { warpseal_emulate_under(memcheck::request) };
    crate::injection::emulate_without_assertions();
}

/// The names of the kernels that a release has.
pub fn shipped_kernels() -> Vec<String> {
    // SAFETY: it gives null, or a name that lives as long as the process.
    let name = |index| unsafe { Some(CStr::from_ptr(warpseal_emulated_kernel(index).as_ref()?)) };
    let for_tests = |name: &str| {
        env!("TESTING_MODULES").split(' ').any(|module| name.starts_with(&format!("{module}_")))
    };
    let names = (0..).map_while(name).map(|name| name.to_string_lossy().into_owned());
    names.filter(|name| !for_tests(name)).collect()
}

/// A launch that a [`Recorder`] has seen.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Seen {
    /// The kernel's name.
    pub kernel: String,
    /// What else picks its path: the launch's flags, and RSA's team.
    pub form: (u32, u32),
}

/// What a [`Recorder`] does to the launches that it sees.
#[derive(Default)]
pub struct Script {
    /// The numbers of those for which the profiler is switched on. Only a card has one.
    pub profiled: Vec<usize>,
    /// Stands in for the seed of each launch that has one.
    pub seed: Option<[u8; SEED_LEN]>,
    /// With a seed, they replace the random nonces once those are made: big-endian, back to back.
    pub nonces: Vec<u8>,
    /// Whether RSA's exponentiation takes only its first and its last steps. The result is wrong.
    pub is_shortened: bool,
}

/// Lists the launches on the devices that it has opened.
#[derive(Clone, Default)]
pub struct Recorder(Arc<Mutex<(Script, Vec<Seen>)>>);

impl Recorder {
    /// A view of `device` that is recorded. Without `ecc`, it checks its secret tables.
    pub fn open(&self, device: &Device, settings: Settings, ecc: bool) -> Arc<Device> {
        // The profiler is switched for the thread's current context.
        device.adopt_thread();
        let recorder = self.clone();
        let make = move |driver: &Arc<dyn Driver>| {
            let buffer = |memory| Buffer::new(driver, memory, RANDOMNESS_LEN);
            let (on_host, on_device) = (buffer(Memory::PageLocked)?, buffer(Memory::Device)?);
            let recorder = recorder.clone();
            let (is_uploaded, last_steps, is_card) = (false, None, driver.info().architecture > 0);
            Ok(Box::new(Recording {
                recorder,
                on_host,
                on_device,
                is_card,
                is_uploaded,
                last_steps,
            }) as Box<_>)
        };
        observer::view(device, settings, ecc, Box::new(make))
    }

    /// Runs `work` by a script, and returns its launches too.
    pub fn record<T>(&self, script: Script, work: impl FnOnce() -> T) -> (T, Vec<Seen>) {
        *self.0.lock() = (script, Vec::new());
        let result = work();
        (result, std::mem::take(&mut *self.0.lock()).1)
    }
}

struct Recording {
    recorder: Recorder,
    on_host: Buffer,
    on_device: Buffer,
    is_card: bool,
    is_uploaded: bool,
    /// The end of the latest slice of a shortened exponentiation. It runs if no slice follows.
    last_steps: Option<(Kernel, Grid, RsaLaunch)>,
}

impl Watcher for Recording {
    unsafe fn launch(
        &mut self,
        stream: &mut dyn Stream,
        kernel: Kernel,
        grid: Grid,
        launch: &dyn Arguments,
    ) -> Result<(), Error> {
        let (script, seen) = &mut *self.recorder.0.lock();
        let is_profiled = self.is_card && script.profiled.contains(&seen.len());
        let (mut on_curve, mut rsa) =
            (launch.as_type::<Launch>().copied(), launch.as_type::<RsaLaunch>().copied());
        let form = rsa.map_or((on_curve.map_or(0, |it| it.flags), 0), |it| (it.flags, it.team));
        seen.push(Seen { kernel: format!("{}_{}", kernel.module, kernel.step), form });

        if let Some(rsa) = rsa.as_mut().filter(|_| script.is_shortened && is_exponentiation(kernel))
        {
            let end = RsaLaunch { first_step: rsa.end_step.saturating_sub(2), ..*rsa };
            self.last_steps = Some((kernel, grid, end));
            rsa.end_step = rsa.end_step.min(FIRST_STEPS);
            if rsa.first_step >= rsa.end_step {
                return Ok(());
            }
        } else if let Some((kernel, grid, launch)) = self.last_steps.take() {
            // SAFETY: the promise for that slice holds until the wait.
            unsafe { stream.launch(kernel, grid, &launch) }?;
        }

        let address = on_curve.as_mut().map(|it| &mut it.seed);
        let mut lattice = launch.as_type::<LatticeLaunch>().copied();
        let address = address.or(rsa.as_mut().map(|it| &mut it.seed));
        let address = address.or(lattice.as_mut().map(|it| &mut it.seed));
        let seed = script.seed.zip(address.filter(|address| **address != 0));
        let has_seed = seed.is_some();
        // SAFETY: the caller's promise. The host leaves its own two buffers alone from the upload
        // until the wait, and they hold a nonce for each item.
        unsafe {
            if let Some((seed, address)) = seed {
                *address = self.on_device.address();
                if !std::mem::replace(&mut self.is_uploaded, true) {
                    let bytes = [&seed[..], &script.nonces].concat();
                    self.on_host.bytes()[..bytes.len()].copy_from_slice(&bytes);
                    stream.upload(*address, self.on_host.address(), bytes.len())?;
                }
            }
            if is_profiled {
                cudarc::driver::sys::cuProfilerStart().result()?;
            }
            match (&on_curve, &rsa, &lattice) {
                (Some(changed), ..) => stream.launch(kernel, grid, changed),
                (_, Some(changed), _) => stream.launch(kernel, grid, changed),
                (.., Some(changed)) => stream.launch(kernel, grid, changed),
                _ => stream.launch(kernel, grid, launch),
            }?;
            if is_profiled {
                cudarc::driver::sys::cuProfilerStop().result()?;
            }
            if let Some(mut launch) =
                on_curve.filter(|_| has_seed && kernel.step == "random_nonces")
            {
                assert_eq!(script.nonces.len(), (launch.items * launch.width) as usize);
                launch.seed += SEED_LEN as u64;
                stream.launch(Kernel::named("testing", "given_nonces"), grid, &launch)?;
            }
        }
        Ok(())
    }

    fn after_wait(&mut self) -> Result<(), Error> {
        self.is_uploaded = false;
        Ok(())
    }
}

fn is_exponentiation(kernel: Kernel) -> bool {
    kernel.module == "rsa_double" || kernel.step.starts_with("exponentiate")
}

impl Lane {
    /// Runs a kernel of `kernels/testing/leaky.cu` on keys of 32 bytes, and returns what it writes.
    pub fn run_leaky(&mut self, step: &'static str, keys: &[u8]) -> Result<Vec<u8>, Error> {
        let (items, mut plan) = (keys.len() / 32, Plan::empty("leaky"));
        plan.step(step, Shape::SecretTable, 0);
        let (mut staging, resources) = self.stage();
        let (private_keys, column) = staging.secret_column(keys.len());
        column.copy_from_slice(keys);
        let ledger = staging.open_ledger();
        let (outputs, statuses) = (staging.column(4 * items).0, staging.column(items).0);
        let launch = Launch {
            items: items as u32,
            private_keys,
            outputs,
            statuses,
            ledger,
            ..Launch::default()
        };
        resources.execute(CurveKernels::from(&P256), &plan, launch, &mut staging, &mut |_| ())?;
        Ok(staging.read(outputs, 4 * items).to_vec())
    }
}
