//! A real card, through the NVIDIA driver, which is loaded at run time.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::{CStr, CString, c_char, c_void};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use cudarc::driver::result::{self, DriverError};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use parking_lot::Mutex;

use super::graph::Graph;
use super::{
    Address, Arguments, Call, DeviceInfo, Driver, Error, Grid, HANG, Kernel, Mark, Memory,
    Priority, Stream, Turn, launch_each,
};

#[repr(C, align(16))]
struct Aligned<T: ?Sized>(T);

/// Each entry file's name, and its machine code.
static IMAGES: &[(&str, &Aligned<[u8]>)] = include!(concat!(env!("OUT_DIR"), "/images.rs"));

/// The process that started the driver, or zero. After a fork, any call in the child is undefined.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// A bit for each lost GPU. It is process-wide, since all handles on a GPU share its primary
/// context.
static LOST: AtomicU64 = AtomicU64::new(0);

/// CUDA can starve a low-priority stream. Once one has waited this long, the other streams start no
/// new work until it finishes.
const OVERDUE: Duration = Duration::from_millis(500);

/// The polling interval for a stream. The driver's own waits either spin or have no timeout.
const POLL: Duration = Duration::from_micros(10);

/// A sleep lasts some 60 µs more than it should. So for this long a thread polls without sleeping,
/// if at most `SPINNERS` wait. With more, the card has enough to do and the cores are needed.
const SPIN: Duration = Duration::from_millis(1);
const SPINNERS: usize = 2;

/// How many streams of low priority have a turn at once. Their thin kernels then overlap.
const LOW_TURNS: usize = 4;

/// The most graphs of a stream, and the most kernels in one.
const MOST_GRAPHS: usize = 64;
const LONGEST_GRAPH: usize = 16;

pub(crate) struct Cuda {
    info: DeviceInfo,
    device: sys::CUdevice,
    context: sys::CUcontext,
    modules: Mutex<HashMap<&'static str, sys::CUmodule>>,
    /// Set when a stream may still be running, so that nothing may be freed.
    stuck: AtomicBool,
    /// How many streams are [`OVERDUE`].
    overdue: AtomicUsize,
    /// How many threads wait for a stream.
    waiting: AtomicUsize,
    persistence: OnceLock<Option<Persistence>>,
    /// The ends of the last [`Turn`]s that were queued: those of low priority, and then that of the
    /// usual one. Null until `open` has made them.
    turns: [sys::CUevent; LOW_TURNS + 1],
    low_turns_begun: AtomicUsize,
}

/// The bytes of L2 cache that are set aside for persisting lines, and the most that a stream can
/// ask to be kept there.
#[derive(Clone, Copy)]
struct Persistence {
    reserved: usize,
    widest: usize,
}

/// A guard that keeps our context current, and restores the thread's previous one on drop. The
/// thread may be a caller's, where other libraries rely on the current context.
#[must_use]
struct Bound(Option<sys::CUcontext>);

// SAFETY: the driver's handles may be used from any thread whose context is current.
unsafe impl Send for Cuda {}
// SAFETY: as above, and the driver locks what it must.
unsafe impl Sync for Cuda {}

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Self {
        if error.0 == sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY {
            return Self::OutOfMemory;
        }
        // A newer driver has codes that cudarc's enum lacks, so only the driver may name one.
        let text = |describe: unsafe fn(_, _) -> sys::CUresult| {
            let mut text = std::ptr::null::<c_char>();
            // SAFETY: it writes null, or the address of a static string.
            unsafe {
                let _ = describe(error.0, &raw mut text);
                if text.is_null() {
                    "unknown".into()
                } else {
                    CStr::from_ptr(text).to_string_lossy()
                }
            }
        };
        Self::Driver(format!("{}: {}", text(sys::cuGetErrorName), text(sys::cuGetErrorString)))
    }
}

/// How many GPUs are visible, which is at least one.
pub(crate) fn count() -> Result<usize, Error> {
    if IMAGES.is_empty() {
        return Err(Error::Unavailable("this build has no GPU kernels".into()));
    }
    // SAFETY: it only tries to load the driver's library, which cudarc would panic without.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::Unavailable("the NVIDIA driver (libcuda) is not installed".into()));
    }
    check_process()?;
    result::init()?;
    match result::device::get_count()? {
        ..=0 => Err(Error::Unavailable("the NVIDIA driver sees no GPU".into())),
        count => Ok(count as usize),
    }
}

/// Whether this process should see a GPU: the driver is installed, the machine has one, and it is not
/// hidden on purpose.
pub(crate) fn is_expected() -> bool {
    // SAFETY: as in `count`.
    if IMAGES.is_empty() || !unsafe { sys::is_culib_present() } || check_process().is_err() {
        return false;
    }
    let has_card = || std::fs::read_dir("/proc/driver/nvidia/gpus").is_ok_and(|it| it.count() > 0);
    match result::init().map_err(|error| error.0) {
        Ok(()) | Err(sys::CUresult::CUDA_ERROR_STUB_LIBRARY) => false,
        Err(sys::CUresult::CUDA_ERROR_NO_DEVICE) => {
            std::env::var_os("CUDA_VISIBLE_DEVICES").is_none() && has_card()
        }
        Err(_) => true,
    }
}

fn check_process() -> Result<(), Error> {
    let own = std::process::id();
    match OWNER.compare_exchange(0, own, Ordering::Relaxed, Ordering::Relaxed) {
        Err(owner) if owner != own => Err(Error::Unavailable(
            "CUDA does not survive a fork, and this process's parent has started it".into(),
        )),
        _ => Ok(()),
    }
}

fn lost_bit(index: usize) -> u64 {
    1_u64.checked_shl(index as u32).unwrap_or(0)
}

/// Leaves a lane's buffer out of core dumps and forked children, which could otherwise share it with
/// the parent. Short buffers hold no secret. A sandbox may refuse the advice.
fn keep_private(address: Address, len: usize) {
    // SAFETY: it has no preconditions.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let before = address as usize % page;
    for advice in [libc::MADV_DONTDUMP, libc::MADV_DONTFORK].into_iter().filter(|_| len >= page) {
        // SAFETY: the pages are the driver's, and neither advice changes them in this process.
        unsafe { libc::madvise((address as usize - before) as _, before + len, advice) };
    }
}

/// Describes a GPU without making a context on it. `index` is below [`count`].
pub(crate) fn describe(index: usize) -> Result<DeviceInfo, Error> {
    let device = result::device::get(index as i32)?;
    // SAFETY: `device` comes from the driver.
    let get = |attribute| unsafe { result::device::get_attribute(device, attribute) };
    let major = get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    Ok(DeviceInfo {
        index,
        name: result::device::get_name(device)?,
        architecture: (10 * major + minor) as u32,
        multiprocessors: get(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
        // SAFETY: as above.
        memory: unsafe { result::device::total_mem(device) }?,
        shared_memory: get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
            as usize,
        ecc: get(Attribute::CU_DEVICE_ATTRIBUTE_ECC_ENABLED)? != 0,
    })
}

impl Cuda {
    pub fn open(index: usize) -> Result<Self, Error> {
        check_process()?;
        if LOST.load(Ordering::Relaxed) & lost_bit(index) != 0 {
            return Err(Error::Unavailable(
                "it has failed in this process, and needs a new one".into(),
            ));
        }
        let (info, device) = (describe(index)?, result::device::get(index as i32)?);
        // SAFETY: `device` comes from the driver; `drop` releases the context.
        let context = unsafe { result::primary_ctx::retain(device) }?;
        let (modules, persistence, overdue, waiting, low_turns_begun) = Default::default();
        let (stuck, turns) = (false.into(), [std::ptr::null_mut(); LOW_TURNS + 1]);
        let mut cuda = Self {
            info,
            device,
            context,
            modules,
            stuck,
            overdue,
            waiting,
            persistence,
            turns,
            low_turns_begun,
        };
        let _bound = cuda.bind()?;
        for turn in &mut cuda.turns {
            *turn = result::event::create(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING)?;
        }
        Ok(cuda)
    }

    /// Every call into the driver needs this first, since lanes move between threads.
    fn bind(&self) -> Result<Bound, Error> {
        let earlier = result::ctx::get_current()?.unwrap_or(std::ptr::null_mut());
        if earlier == self.context {
            return Ok(Bound(None));
        }
        // SAFETY: the context is retained for as long as `self` lives.
        unsafe { result::ctx::set_current(self.context) }?;
        Ok(Bound(Some(earlier)))
    }

    fn bind_to_free(&self) -> Option<Bound> {
        (!self.stuck.load(Ordering::Relaxed)).then(|| self.bind().ok())?
    }

    /// Reserves L2 cache for persisting lines, on first use. Other accesses can use it while no
    /// line persists. A partitioned or shared card may refuse.
    fn persistence(&self, _: &Bound) -> Option<Persistence> {
        // SAFETY: `device` comes from the driver, and its context is current.
        *self.persistence.get_or_init(|| unsafe {
            let get = |attribute| result::device::get_attribute(self.device, attribute).ok();
            let reserved =
                get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_PERSISTING_L2_CACHE_SIZE)? as usize;
            let widest =
                get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_ACCESS_POLICY_WINDOW_SIZE)? as usize;
            let limit = sys::CUlimit::CU_LIMIT_PERSISTING_L2_CACHE_SIZE;
            sys::cuCtxSetLimit(limit, reserved).result().ok()?;
            (reserved > 0).then_some(Persistence { reserved, widest })
        })
    }

    fn module(&self, name: &'static str) -> Result<sys::CUmodule, Error> {
        let mut modules = self.modules.lock();
        if let Some(module) = modules.get(name) {
            return Ok(*module);
        }
        let (_, image) = IMAGES
            .iter()
            .find(|(known, _)| *known == name)
            .ok_or_else(|| Error::Unavailable(format!("this build has no kernels for {name}")))?;
        // SAFETY: the image is a whole fat binary from nvcc, and static.
        let module = unsafe { result::module::load_data(image.0.as_ptr().cast()) };
        let module = module.map_err(|error| {
            let arch = self.info.architecture;
            let is_unsuited = [
                sys::CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU,
                sys::CUresult::CUDA_ERROR_INVALID_PTX,
                sys::CUresult::CUDA_ERROR_JIT_COMPILER_NOT_FOUND,
                sys::CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
                sys::CUresult::CUDA_ERROR_JIT_COMPILATION_DISABLED,
            ];
            match Error::from(error) {
                cause if is_unsuited.contains(&error.0) => Error::Unavailable(format!(
                    "the kernels do not load ({cause}); build with WARPSEAL_CUDA_ARCH={arch}"
                )),
                cause => cause,
            }
        })?;
        Ok(*modules.entry(name).or_insert(module))
    }

    fn function(&self, kernel: Kernel, uses_shared: bool) -> Result<sys::CUfunction, Error> {
        let name = CString::new(format!("{}_{}", kernel.module, kernel.step)).unwrap_or_default();
        // SAFETY: the module stays loaded for as long as `self` lives.
        let function = unsafe { result::module::get_function(self.module(kernel.module)?, name) }?;
        if uses_shared {
            let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            let bytes = self.info.shared_memory as i32;
            // SAFETY: `function` comes from the driver.
            unsafe { result::function::set_function_attribute(function, limit, bytes) }?;
        }
        Ok(function)
    }
}

impl Driver for Cuda {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn stream(self: Arc<Self>, priority: Priority) -> Result<Box<dyn Stream>, Error> {
        let _bound = self.bind()?;
        let (mut stream, rank) = (std::ptr::null_mut(), priority.rank());
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the context is current, and it only writes the handle.
        unsafe { sys::cuStreamCreateWithPriority(&mut stream, flags, rank) }.result()?;
        let (marks, (functions, graphs)) = ([std::ptr::null_mut(); 2], Default::default());
        let (cuda, turn) = (self.clone(), self.turns[LOW_TURNS]);
        let mut stream = CudaStream { stream, priority, marks, turn, functions, graphs, cuda };
        for mark in &mut stream.marks {
            *mark = result::event::create(sys::CUevent_flags::CU_EVENT_DEFAULT)?;
        }
        Ok(Box::new(stream))
    }

    fn allocate(&self, memory: Memory, len: usize) -> Result<Address, Error> {
        let _bound = self.bind()?;
        // SAFETY: the memory is only handed out as an address. Flags 0 keep page-locked memory
        // cached; write-combined memory would be very slow to read results from.
        unsafe {
            Ok(match memory {
                Memory::Device => result::malloc_sync(len)?,
                Memory::PageLocked => {
                    let address = result::malloc_host(len, 0)? as Address;
                    keep_private(address, len);
                    address
                }
            })
        }
    }

    unsafe fn free(&self, memory: Memory, address: Address, _: usize) {
        if let Some(_bound) = self.bind_to_free() {
            // SAFETY: the caller's promise. After a sticky error this fails, and nothing can help.
            let _ = unsafe {
                match memory {
                    Memory::Device => result::free_sync(address),
                    Memory::PageLocked => result::free_host(address as *mut c_void),
                }
            };
        }
    }

    /// The timeout is longer while a module loads: on an architecture that the build did not
    /// target, loading compiles it.
    fn patience(&self) -> Duration {
        if self.modules.is_locked() { 10 * HANG } else { HANG }
    }

    fn give_up(&self) {
        self.stuck.store(true, Ordering::Relaxed);
        LOST.fetch_or(lost_bit(self.info.index), Ordering::Relaxed);
    }

    fn adopt_thread(&self) {
        std::mem::forget(self.bind());
    }
}

impl Drop for Bound {
    fn drop(&mut self) {
        if let Some(earlier) = self.0 {
            // SAFETY: it was this thread's a moment ago. Null leaves the thread with none.
            let _ = unsafe { result::ctx::set_current(earlier) };
        }
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        let Some(bound) = self.bind_to_free() else { return };
        // SAFETY: every stream and buffer holds `self`, so none is left.
        unsafe {
            for module in self.modules.get_mut().values() {
                let _ = result::module::unload(*module);
            }
            for turn in self.turns.into_iter().filter(|turn| !turn.is_null()) {
                let _ = result::event::destroy(turn);
            }
            // Releasing a context does not take it off the thread.
            drop(bound);
            let _ = result::primary_ctx::release(self.device);
        }
    }
}

struct CudaStream {
    cuda: Arc<Cuda>,
    stream: sys::CUstream,
    priority: Priority,
    marks: [sys::CUevent; 2],
    /// The event of its latest turn.
    turn: sys::CUevent,
    functions: HashMap<Kernel, sys::CUfunction>,
    graphs: HashMap<(Vec<sys::CUfunction>, Option<Kernel>), Graph>,
}

impl CudaStream {
    fn function(&mut self, kernel: Kernel, grid: Grid) -> Result<sys::CUfunction, Error> {
        Ok(match self.functions.entry(kernel) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => *new.insert(self.cuda.function(kernel, grid.shared_bytes > 0)?),
        })
    }
}

// SAFETY: as for `Cuda`.
unsafe impl Send for CudaStream {}

impl Stream for CudaStream {
    unsafe fn upload(&mut self, to: Address, from: Address, len: usize) -> Result<(), Error> {
        let _bound = self.cuda.bind()?;
        while self.priority == Priority::Usual && self.cuda.overdue.load(Ordering::Relaxed) > 0 {
            std::thread::sleep(10 * POLL);
        }
        // SAFETY: the caller's promise.
        Ok(unsafe { sys::cuMemcpyHtoDAsync_v2(to, from as _, len, self.stream) }.result()?)
    }

    unsafe fn download(&mut self, to: Address, from: Address, len: usize) -> Result<(), Error> {
        let _bound = self.cuda.bind()?;
        // SAFETY: the caller's promise.
        Ok(unsafe { sys::cuMemcpyDtoHAsync_v2(to as _, from, len, self.stream) }.result()?)
    }

    unsafe fn zero(&mut self, address: Address, len: usize) -> Result<(), Error> {
        let _bound = self.cuda.bind()?;
        // SAFETY: the caller's promise.
        Ok(unsafe { result::memset_d8_async(address, 0, len, self.stream) }?)
    }

    unsafe fn launch(
        &mut self,
        kernel: Kernel,
        grid: Grid,
        launch: &dyn Arguments,
    ) -> Result<(), Error> {
        let _bound = self.cuda.bind()?;
        let function = self.function(kernel, grid)?;
        let arguments = &mut [std::ptr::from_ref(launch).cast_mut().cast()];
        let (blocks, threads) = ((grid.blocks, 1, 1), (grid.threads, 1, 1));
        // SAFETY: every kernel takes one argument, which the driver copies now; and the caller's
        // promise.
        Ok(unsafe {
            result::launch_kernel(
                function,
                blocks,
                threads,
                grid.shared_bytes,
                self.stream,
                arguments,
            )
        }?)
    }

    unsafe fn launch_at_once(
        &mut self,
        kernels: &[Call<'_>],
        long: Option<Kernel>,
    ) -> Result<(), Error> {
        let _bound = self.cuda.bind()?;
        let functions = kernels.iter().map(|(kernel, grid, _)| self.function(*kernel, *grid));
        let key = (functions.collect::<Result<Vec<_>, _>>()?, long);
        let may_add =
            self.graphs.len() < MOST_GRAPHS && (2..=LONGEST_GRAPH).contains(&kernels.len());
        // SAFETY: the caller's promise.
        unsafe {
            if may_add && !self.graphs.contains_key(&key) {
                match Graph::new(&key.0, kernels, long, self.priority) {
                    Ok(graph) => drop(self.graphs.insert(key.clone(), graph)),
                    // A graph only saves time.
                    Err(Error::OutOfMemory) => {}
                    Err(other) => return Err(other),
                }
            }
            match self.graphs.get_mut(&key) {
                Some(graph) => graph.launch(&key.0, kernels, self.stream),
                None => launch_each(self, kernels),
            }
        }
    }

    fn mark(&mut self, mark: Mark) -> Result<(), Error> {
        let _bound = self.cuda.bind()?;
        // SAFETY: both handles are this stream's own.
        Ok(unsafe { result::event::record(self.marks[mark as usize], self.stream) }?)
    }

    fn wait(&mut self) -> Result<(), Error> {
        let _bound = self.cuda.bind()?;
        let (start, mut is_overdue) = (Instant::now(), false);
        self.cuda.waiting.fetch_add(1, Ordering::Relaxed);
        let outcome = loop {
            if self.priority == Priority::Low && !is_overdue && start.elapsed() > OVERDUE {
                is_overdue = true;
                self.cuda.overdue.fetch_add(1, Ordering::Relaxed);
            }
            // SAFETY: the stream is this one's own.
            match unsafe { sys::cuStreamQuery(self.stream) } {
                sys::CUresult::CUDA_ERROR_NOT_READY
                    if start.elapsed() < HANG && !self.cuda.stuck.load(Ordering::Relaxed) =>
                {
                    let is_alone = self.cuda.waiting.load(Ordering::Relaxed) <= SPINNERS;
                    match start.elapsed() {
                        waited if is_alone && waited < SPIN => std::thread::yield_now(),
                        waited => std::thread::sleep(POLL.max(waited / 32)),
                    }
                }
                sys::CUresult::CUDA_ERROR_NOT_READY => break Err(Error::Hang),
                ended => break ended.result().map_err(Error::from),
            }
        };
        self.cuda.waiting.fetch_sub(1, Ordering::Relaxed);
        self.cuda.overdue.fetch_sub(is_overdue.into(), Ordering::Relaxed);
        outcome
    }

    /// A stream waits for the event's latest recording, so one event serves all streams. Two
    /// streams that queue their turns at the same moment run concurrently.
    fn turn(&mut self, turn: Turn) -> Result<(), Error> {
        let _bound = self.cuda.bind()?;
        if let (Turn::Begin, Priority::Low) = (turn, self.priority) {
            let begun = self.cuda.low_turns_begun.fetch_add(1, Ordering::Relaxed);
            self.turn = self.cuda.turns[begun % LOW_TURNS];
        }
        // SAFETY: the stream is this one's own, and the event lives as long as the context.
        let outcome = unsafe {
            match turn {
                Turn::Begin => sys::cuStreamWaitEvent(self.stream, self.turn, 0),
                Turn::End => sys::cuEventRecord(self.turn, self.stream),
            }
        };
        Ok(outcome.result()?)
    }

    fn persist(&mut self, memory: Option<(Address, usize)>) {
        let Ok(bound) = self.cuda.bind() else { return };
        let Some(Persistence { reserved, widest }) = self.cuda.persistence(&bound) else { return };
        let (address, len) = memory.unwrap_or_default();
        let len = len.min(widest);
        let mut value = sys::CUstreamAttrValue { pad: [0; 64] };
        // If more lines asked to persist than are set aside, they would evict each other.
        value.accessPolicyWindow = sys::CUaccessPolicyWindow {
            base_ptr: address as *mut c_void,
            num_bytes: len,
            hitRatio: reserved as f32 / len.max(reserved) as f32,
            hitProp: sys::CUaccessProperty::CU_ACCESS_PROPERTY_PERSISTING,
            missProp: sys::CUaccessProperty::CU_ACCESS_PROPERTY_NORMAL,
        };
        let window = sys::CUstreamAttrID::CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW;
        // SAFETY: the stream is this one's own, and neither call touches the memory.
        unsafe {
            let _ = sys::cuStreamSetAttribute(self.stream, window, &value);
            if memory.is_none() {
                let _ = sys::cuCtxResetPersistingL2Cache();
            }
        }
    }

    fn kernel_time(&self) -> Duration {
        let _bound = self.cuda.bind();
        // SAFETY: both events are this stream's own. One that was not recorded gives an error.
        let milliseconds = unsafe { result::event::elapsed(self.marks[0], self.marks[1]) };
        Duration::try_from_secs_f32(milliseconds.unwrap_or(0.0) / 1e3).unwrap_or_default()
    }
}

impl Drop for CudaStream {
    fn drop(&mut self) {
        let graphs = ManuallyDrop::new(std::mem::take(&mut self.graphs));
        if let Some(_bound) = self.cuda.bind_to_free() {
            drop(ManuallyDrop::into_inner(graphs));
            // SAFETY: the handles are this stream's own, and not used again.
            unsafe {
                for event in self.marks.into_iter().filter(|event| !event.is_null()) {
                    let _ = result::event::destroy(event);
                }
                let _ = result::stream::destroy(self.stream);
            }
        }
    }
}
