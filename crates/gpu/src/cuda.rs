//! A real card, through the NVIDIA driver, which is loaded at run time.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use cudarc::driver::result::{self, DriverError};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use parking_lot::Mutex;

use crate::driver::{
    Address, DeviceInfo, Driver, Error, Grid, Kernel, Launch, Mark, Place, Priority, Stream,
};

#[repr(C, align(16))]
struct Aligned<T: ?Sized>(T);

/// Each entry file's name, and its machine code.
static IMAGES: &[(&str, &Aligned<[u8]>)] = include!(concat!(env!("OUT_DIR"), "/images.rs"));

/// A launch takes milliseconds. One that takes this long will not end.
const HANG: Duration = Duration::from_secs(60);

/// Priorities do not age. Once a stream of low priority has waited this long, others start no more
/// work until it is done.
const OVERDUE: Duration = Duration::from_millis(500);

/// The driver's own waits spin or cannot time out, so a lane asks and sleeps in turn.
const POLL: Duration = Duration::from_micros(10);

pub(crate) struct Cuda {
    info: DeviceInfo,
    device: sys::CUdevice,
    context: sys::CUcontext,
    modules: Mutex<HashMap<&'static str, sys::CUmodule>>,
    /// Set when a stream may still be running, so that nothing may be freed.
    stuck: AtomicBool,
    /// How many streams are [`OVERDUE`].
    overdue: AtomicUsize,
    persistence: OnceLock<Option<Persistence>>,
}

/// The bytes of L2 cache that are set aside for persisting lines, and the most that a stream can
/// ask to be kept there.
#[derive(Clone, Copy)]
struct Persistence {
    room: usize,
    widest: usize,
}

// SAFETY: the driver's handles may be used from any thread whose context is current.
unsafe impl Send for Cuda {}
// SAFETY: as above, and the driver locks what it must.
unsafe impl Sync for Cuda {}

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Self {
        if error.0 == sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY {
            return Self::out_of_memory();
        }
        let text = error.error_string().map(|text| text.to_string_lossy().into_owned());
        Self(format!("{:?}: {}", error.0, text.unwrap_or_default()))
    }
}

/// How many GPUs are visible, which is at least one.
pub(crate) fn count() -> Result<usize, Error> {
    if IMAGES.is_empty() {
        return Err(Error("this build has no GPU kernels".into()));
    }
    // SAFETY: it only tries to load the driver's library, which cudarc would panic without.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error("the NVIDIA driver (libcuda) is not installed".into()));
    }
    result::init()?;
    match result::device::get_count()? {
        ..=0 => Err(Error("the NVIDIA driver sees no GPU".into())),
        count => Ok(count as usize),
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
        let (info, device) = (describe(index)?, result::device::get(index as i32)?);
        // SAFETY: `device` comes from the driver; `drop` releases the context.
        let context = unsafe { result::primary_ctx::retain(device) }?;
        let (modules, persistence, overdue) = Default::default();
        Ok(Self { info, device, context, modules, stuck: false.into(), overdue, persistence })
    }

    /// Every call into the driver needs this first, since lanes move between threads.
    fn bind(&self) -> Result<(), Error> {
        // SAFETY: the context is retained for as long as `self` lives.
        Ok(unsafe { result::ctx::set_current(self.context) }?)
    }

    fn may_free(&self) -> bool {
        !self.stuck.load(Ordering::Relaxed) && self.bind().is_ok()
    }

    /// Sets cache aside on first use. Other accesses have it while no line persists. A card that is
    /// partitioned or shared may refuse.
    fn persistence(&self) -> Option<Persistence> {
        self.bind().ok()?;
        // SAFETY: `device` comes from the driver, and its context is current.
        *self.persistence.get_or_init(|| unsafe {
            let get = |attribute| result::device::get_attribute(self.device, attribute).ok();
            let room = get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_PERSISTING_L2_CACHE_SIZE)? as usize;
            let widest =
                get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_ACCESS_POLICY_WINDOW_SIZE)? as usize;
            let limit = sys::CUlimit::CU_LIMIT_PERSISTING_L2_CACHE_SIZE;
            sys::cuCtxSetLimit(limit, room).result().ok()?;
            (room > 0).then_some(Persistence { room, widest })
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
            .ok_or_else(|| Error(format!("this build has no kernels for {name}")))?;
        // SAFETY: the image is a whole fat binary from nvcc, and static.
        let module = unsafe { result::module::load_data(image.0.as_ptr().cast()) };
        let module = module.map_err(|error| {
            let arch = self.info.architecture;
            let cause = Error::from(error);
            Error(format!(
                "the kernels do not load ({cause}); build with WARPSEAL_CUDA_ARCH={arch}"
            ))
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
        self.bind()?;
        let event = || result::event::create(sys::CUevent_flags::CU_EVENT_DEFAULT);
        // To the driver zero is the lowest priority, and less is more.
        let (mut stream, rank) = (std::ptr::null_mut(), -i32::from(priority == Priority::Usual));
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the context is current, and it only writes the handle.
        unsafe { sys::cuStreamCreateWithPriority(&mut stream, flags, rank) }.result()?;
        Ok(Box::new(CudaStream {
            stream,
            priority,
            marks: [event()?, event()?],
            functions: HashMap::new(),
            cuda: self,
        }))
    }

    fn allocate(&self, place: Place, len: usize) -> Result<Address, Error> {
        self.bind()?;
        // SAFETY: the memory is only handed out as an address. Flags 0 keep page-locked memory
        // cached; write-combined memory would be very slow to read results from.
        unsafe {
            Ok(match place {
                Place::Device => result::malloc_sync(len)?,
                Place::PageLocked => result::malloc_host(len, 0)? as Address,
            })
        }
    }

    unsafe fn free(&self, place: Place, address: Address, _: usize) {
        if self.may_free() {
            // SAFETY: the caller's promise. After a sticky error this fails, and nothing can help.
            let _ = unsafe {
                match place {
                    Place::Device => result::free_sync(address),
                    Place::PageLocked => result::free_host(address as *mut c_void),
                }
            };
        }
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        if self.may_free() {
            // SAFETY: every stream and buffer holds `self`, so none is left.
            unsafe {
                for module in self.modules.get_mut().values() {
                    let _ = result::module::unload(*module);
                }
                let _ = result::primary_ctx::release(self.device);
            }
        }
    }
}

struct CudaStream {
    cuda: Arc<Cuda>,
    stream: sys::CUstream,
    priority: Priority,
    marks: [sys::CUevent; 2],
    functions: HashMap<Kernel, sys::CUfunction>,
}

// SAFETY: as for `Cuda`.
unsafe impl Send for CudaStream {}

impl Stream for CudaStream {
    unsafe fn upload(&mut self, to: Address, from: Address, len: usize) -> Result<(), Error> {
        self.cuda.bind()?;
        while self.priority == Priority::Usual && self.cuda.overdue.load(Ordering::Relaxed) > 0 {
            std::thread::sleep(10 * POLL);
        }
        // SAFETY: the caller's promise.
        Ok(unsafe { sys::cuMemcpyHtoDAsync_v2(to, from as _, len, self.stream) }.result()?)
    }

    unsafe fn download(&mut self, to: Address, from: Address, len: usize) -> Result<(), Error> {
        self.cuda.bind()?;
        // SAFETY: the caller's promise.
        Ok(unsafe { sys::cuMemcpyDtoHAsync_v2(to as _, from, len, self.stream) }.result()?)
    }

    unsafe fn zero(&mut self, address: Address, len: usize) -> Result<(), Error> {
        self.cuda.bind()?;
        // SAFETY: the caller's promise.
        Ok(unsafe { result::memset_d8_async(address, 0, len, self.stream) }?)
    }

    unsafe fn launch(&mut self, kernel: Kernel, grid: Grid, launch: &Launch) -> Result<(), Error> {
        self.cuda.bind()?;
        let function = match self.functions.get(&kernel) {
            Some(function) => *function,
            None => {
                let function = self.cuda.function(kernel, grid.shared_bytes > 0)?;
                *self.functions.entry(kernel).or_insert(function)
            }
        };
        let arguments = &mut [std::ptr::from_ref(launch).cast_mut().cast()];
        let (blocks, threads) = ((grid.blocks, 1, 1), (grid.threads, 1, 1));
        // SAFETY: every kernel takes one `Launch`, which the driver copies now; and the caller's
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

    fn mark(&mut self, mark: Mark) -> Result<(), Error> {
        self.cuda.bind()?;
        // SAFETY: both handles are this stream's own.
        Ok(unsafe { result::event::record(self.marks[mark as usize], self.stream) }?)
    }

    fn wait(&mut self) -> Result<(), Error> {
        self.cuda.bind()?;
        let (start, mut is_overdue) = (Instant::now(), false);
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
                    std::thread::sleep(POLL.max(start.elapsed() / 32));
                }
                sys::CUresult::CUDA_ERROR_NOT_READY => {
                    self.cuda.stuck.store(true, Ordering::Relaxed);
                    break Err(Error(format!("a launch did not end within {HANG:?}")));
                }
                ended => break ended.result().map_err(Error::from),
            }
        };
        self.cuda.overdue.fetch_sub(is_overdue.into(), Ordering::Relaxed);
        outcome
    }

    fn persist(&mut self, memory: Option<(Address, usize)>) {
        let Some(Persistence { room, widest }) = self.cuda.persistence() else { return };
        let (address, len) = memory.unwrap_or_default();
        let len = len.min(widest);
        let mut value = sys::CUstreamAttrValue { pad: [0; 64] };
        // If more lines asked to persist than there is room for, they would evict each other.
        value.accessPolicyWindow = sys::CUaccessPolicyWindow {
            base_ptr: address as *mut c_void,
            num_bytes: len,
            hitRatio: room as f32 / len.max(room) as f32,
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
        // SAFETY: both events are this stream's own. One that was not recorded gives an error.
        let milliseconds = unsafe { result::event::elapsed(self.marks[0], self.marks[1]) };
        Duration::try_from_secs_f32(milliseconds.unwrap_or(0.0) / 1e3).unwrap_or_default()
    }
}

impl Drop for CudaStream {
    fn drop(&mut self) {
        if self.cuda.may_free() {
            // SAFETY: the handles are this stream's own, and not used again.
            unsafe {
                let _ = self.marks.map(|event| result::event::destroy(event));
                let _ = result::stream::destroy(self.stream);
            }
        }
    }
}
