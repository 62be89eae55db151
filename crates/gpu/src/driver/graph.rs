//! A CUDA graph of kernels in a row. Changing their arguments and launching it takes about half
//! the host's time of launching each.

use std::ffi::c_void;
use std::ptr::{from_ref, null_mut};

use cudarc::driver::sys::{self, CUDA_KERNEL_NODE_PARAMS as Parameters};

use super::{Call, Error, Kernel, Priority};

/// Every call, and dropping it, need its context to be current.
pub(super) struct Graph {
    /// It owns the nodes by which the executable graph is changed.
    template: sys::CUgraph,
    nodes: Vec<sys::CUgraphNode>,
    executable: sys::CUgraphExec,
}

impl Graph {
    /// For a stream of this `priority`, which all kernels but a `long` one then exceed.
    ///
    /// # Safety
    /// Each function is that of its call's kernel, and takes that type of argument.
    pub unsafe fn new(
        functions: &[sys::CUfunction],
        calls: &[Call<'_>],
        long: Option<Kernel>,
        priority: Priority,
    ) -> Result<Self, Error> {
        let mut graph = Self { template: null_mut(), nodes: Vec::new(), executable: null_mut() };
        // SAFETY: the driver copies the parameters, and the caller's promise.
        unsafe {
            sys::cuGraphCreate(&mut graph.template, 0).result()?;
            for (function, call) in functions.iter().zip(calls) {
                let (mut node, last) = (null_mut(), graph.nodes.last());
                let (before, count) = (last.map_or(std::ptr::null(), from_ref), last.iter().len());
                with_parameters(*function, call, |it| {
                    sys::cuGraphAddKernelNode_v2(&mut node, graph.template, before, count, it)
                })?;
                if let Some(long) = long {
                    let mut value: sys::CUlaunchAttributeValue = std::mem::zeroed();
                    value.priority = priority.rank() - i32::from(call.0 != long);
                    let name = sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PRIORITY;
                    sys::cuGraphKernelNodeSetAttribute(node, name, &value).result()?;
                }
                graph.nodes.push(node);
            }
            let by_node =
                sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY;
            let flags = long.map_or(0, |_| by_node.0.into());
            sys::cuGraphInstantiateWithFlags(&mut graph.executable, graph.template, flags)
                .result()?;
        }
        Ok(graph)
    }

    /// # Safety
    /// The functions are those of `new`, and the calls are as for [`super::Stream::launch`].
    pub unsafe fn launch(
        &mut self,
        functions: &[sys::CUfunction],
        calls: &[Call<'_>],
        stream: sys::CUstream,
    ) -> Result<(), Error> {
        // SAFETY: a change affects only later launches, and the caller's promise.
        unsafe {
            for ((function, call), node) in functions.iter().zip(calls).zip(&self.nodes) {
                with_parameters(*function, call, |it| {
                    sys::cuGraphExecKernelNodeSetParams_v2(self.executable, *node, it)
                })?;
            }
            Ok(sys::cuGraphLaunch(self.executable, stream).result()?)
        }
    }
}

fn with_parameters(
    func: sys::CUfunction,
    &(_, grid, arguments): &Call<'_>,
    call: impl FnOnce(&Parameters) -> sys::CUresult,
) -> Result<(), Error> {
    let mut argument: *mut c_void = from_ref(arguments).cast_mut().cast();
    let parameters = Parameters {
        func,
        gridDimX: grid.blocks,
        gridDimY: 1,
        gridDimZ: 1,
        blockDimX: grid.threads,
        blockDimY: 1,
        blockDimZ: 1,
        sharedMemBytes: grid.shared_bytes,
        kernelParams: &mut argument,
        extra: null_mut(),
        kern: null_mut(),
        ctx: null_mut(),
    };
    Ok(call(&parameters).result()?)
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: the handles are its own, and the driver lets a running launch finish.
        unsafe {
            if !self.executable.is_null() {
                let _ = sys::cuGraphExecDestroy(self.executable);
            }
            if !self.template.is_null() {
                let _ = sys::cuGraphDestroy(self.template);
            }
        }
    }
}
