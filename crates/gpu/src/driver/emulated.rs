//! The emulated device: the kernel source, compiled for the host. It is for tests only.
#![allow(unsafe_code)]

use std::alloc::{Layout, alloc, dealloc};
use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use warpseal_core::secrecy::declassify;

use super::emulation::{Emulation, Fault};
use super::{
    Address, Arguments, DeviceInfo, Driver, Error, Grid, HANG, Kernel, Mark, Memory, Priority,
    Stream,
};
use crate::{curves, rsa};

/// The byte that fills new buffers, and the length of the guard zone after each, which no kernel
/// may change.
const POISON: u8 = 0xa5;
const GUARD: usize = 4096;

unsafe extern "C" {
    fn warpseal_emulate(
        name: *const c_char,
        blocks: u32,
        threads: u32,
        shared_bytes: u32,
        launch: *const c_void,
    ) -> *const c_char;
}

pub(crate) struct Emulated {
    info: DeviceInfo,
    emulation: Arc<Emulation>,
}

impl Emulated {
    pub fn new(index: usize, emulation: Arc<Emulation>) -> Self {
        let info = DeviceInfo {
            index,
            name: "emulated device".into(),
            architecture: 0,
            multiprocessors: 2,
            memory: 64 << 20,
            shared_memory: if emulation.small_card { 99 << 10 } else { 227 << 10 },
            ecc: !emulation.small_card,
        };
        Self { info, emulation }
    }
}

fn layout(len: usize) -> Layout {
    Layout::from_size_align(len + GUARD, 256).expect("buffers are far below the limit")
}

impl Driver for Emulated {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// A launch runs within one call, on a core that other tests may be sharing.
    fn patience(&self) -> Duration {
        20 * HANG
    }

    fn stream(self: Arc<Self>, _: Priority) -> Result<Box<dyn Stream>, Error> {
        Ok(Box::new(EmulatedStream {
            device: self,
            marks: [Instant::now(); 2],
            statuses: Vec::new(),
            has_waited: false,
        }))
    }

    fn allocate(&self, _: Memory, len: usize) -> Result<Address, Error> {
        if len > self.info.memory {
            return Err(Error::OutOfMemory);
        }
        // SAFETY: the layout is not empty, and the write stays within it.
        unsafe {
            let start = alloc(layout(len));
            assert!(!start.is_null(), "out of memory");
            start.write_bytes(POISON, len + GUARD);
            self.emulation.buffers.lock().push((start as Address, len));
            Ok(start as Address)
        }
    }

    unsafe fn free(&self, _: Memory, address: Address, len: usize) {
        self.emulation.buffers.lock().retain(|(start, _)| *start != address);
        // SAFETY: the caller's promise.
        unsafe { dealloc(address as *mut u8, layout(len)) }
    }
}

impl Emulation {
    /// Whether `bytes` stand in any buffer of the device. No launch may be running.
    pub fn holds(&self, bytes: &[u8]) -> bool {
        self.buffers.lock().iter().any(|(start, len)| {
            // SAFETY: the list holds live, initialised buffers, and freeing one takes its lock.
            let memory = unsafe { std::slice::from_raw_parts(*start as *const u8, *len) };
            memory.windows(bytes.len()).any(|window| window == bytes)
        })
    }

    /// Flips a bit in the middle of each buffer of exactly `len` bytes. No launch may be running.
    pub fn damage(&self, len: usize) {
        for (start, _) in self.buffers.lock().iter().filter(|(_, known)| *known == len) {
            // SAFETY: as in `holds`.
            unsafe { *(*start as *mut u8).add(len / 2) ^= 4 };
        }
    }

    fn guards_are_whole(&self) -> bool {
        self.buffers.lock().iter().all(|(start, len)| {
            // SAFETY: as in `holds`; each buffer is followed by its guard.
            let guard =
                unsafe { std::slice::from_raw_parts((*start as *const u8).add(*len), GUARD) };
            guard == [POISON; GUARD]
        })
    }
}

/// Every command runs at once.
struct EmulatedStream {
    device: Arc<Emulated>,
    marks: [Instant; 2],
    /// The columns of statuses of the latest launches. A wait may come before their download.
    statuses: Vec<(Address, usize)>,
    has_waited: bool,
}

impl Stream for EmulatedStream {
    unsafe fn upload(&mut self, to: Address, from: Address, len: usize) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { std::ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, len) };
        Ok(())
    }

    unsafe fn download(&mut self, to: Address, from: Address, len: usize) -> Result<(), Error> {
        let is_copied = |(address, items): &mut (Address, usize)| {
            from <= *address && *address + *items as u64 <= from + len as u64
        };
        for (address, items) in self.statuses.extract_if(.., is_copied) {
            // SAFETY: they lie within what the caller has promised.
            let statuses = unsafe { std::slice::from_raw_parts_mut(address as *mut u8, items) };
            // Once they leave the device they are public: the caller is told each item's.
            declassify(statuses);
        }
        // SAFETY: the caller's promise.
        let results = unsafe {
            self.upload(to, from, len)?;
            std::slice::from_raw_parts_mut(to as *mut u8, len)
        };
        // Small bytes are left alone, so that statuses stay plausible.
        let values = results.iter_mut().filter(|byte| **byte > 8);
        match *self.device.emulation.fault.lock() {
            Some(Fault::WrongResults) => values.step_by(16).for_each(|byte| *byte ^= 1),
            Some(Fault::OneWrongByte) => values.skip(len / 2).take(1).for_each(|byte| *byte ^= 1),
            _ => {}
        }
        Ok(())
    }

    unsafe fn zero(&mut self, address: Address, len: usize) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { (address as *mut u8).write_bytes(0, len) };
        Ok(())
    }

    unsafe fn launch(
        &mut self,
        kernel: Kernel,
        grid: Grid,
        launch: &dyn Arguments,
    ) -> Result<(), Error> {
        let emulation = &self.device.emulation;
        emulation.at_gate.fetch_add(1, Ordering::SeqCst);
        drop(emulation.gate.read());
        emulation.at_gate.fetch_sub(1, Ordering::SeqCst);
        if *emulation.fault.lock() == Some(Fault::LaunchError) {
            return Err(Error::Driver("an injected launch error".into()));
        }
        if grid.shared_bytes as usize > self.device.info.shared_memory {
            return Err(Error::Driver(format!("{kernel:?} asks for too much shared memory")));
        }
        let name = CString::new(format!("{}_{}", kernel.module, kernel.step)).unwrap_or_default();
        // SAFETY: the caller's promise. A fault is a static string.
        let fault = unsafe {
            let Grid { blocks, threads, shared_bytes } = grid;
            let arguments = std::ptr::from_ref(launch).cast();
            let fault = warpseal_emulate(name.as_ptr(), blocks, threads, shared_bytes, arguments);
            (!fault.is_null()).then(|| CStr::from_ptr(fault))
        };
        if *emulation.fault.lock() == Some(Fault::OneRsaHalf)
            && kernel.step.starts_with("unblind")
            && let Some(launch) = launch.as_type::<rsa::launch::Launch>()
        {
            let (plane, whole) = (launch.items as usize, launch.limbs as usize);
            // SAFETY: this is a word of the last item's half for q, in the plane RESULT.
            unsafe { *(launch.workspace as *mut u32).add(2 * plane * whole - 3) ^= 1 << 9 };
        }
        if let Some(fault @ (Fault::OneWrongRecoveryId | Fault::UnnoticedRecoveryId)) =
            *emulation.fault.lock()
            && let Some(launch) = launch.as_type::<curves::launch::Launch>()
        {
            if kernel.step == "ecdsa_sign_recoverable" {
                // SAFETY: this is the last byte of the last signature, each of 65 bytes.
                unsafe { *(launch.outputs as *mut u8).add(65 * launch.items as usize - 1) ^= 1 };
            } else if fault == Fault::UnnoticedRecoveryId && kernel.step.starts_with("ecdsa_check")
            {
                // SAFETY: this is the flag in the ledger's totals.
                unsafe { *(launch.ledger.totals as *mut u64).add(1) = 0 };
            }
        }
        if std::mem::take(&mut self.has_waited) {
            self.statuses.clear();
        }
        self.statuses.extend(Some(launch.statuses()).filter(|(address, _)| *address != 0));
        match fault {
            Some(fault) => Err(Error::Driver(format!("{name:?} failed: {fault:?}"))),
            None if emulation.guards_are_whole() => Ok(()),
            None => Err(Error::Driver(format!("{name:?} wrote beyond a buffer"))),
        }
    }

    fn mark(&mut self, mark: Mark) -> Result<(), Error> {
        self.marks[mark as usize] = Instant::now();
        Ok(())
    }

    fn wait(&mut self) -> Result<(), Error> {
        self.has_waited = true;
        Ok(())
    }

    fn persist(&mut self, _: Option<(Address, usize)>) {}

    fn kernel_time(&self) -> Duration {
        self.marks[1].saturating_duration_since(self.marks[0])
    }
}
