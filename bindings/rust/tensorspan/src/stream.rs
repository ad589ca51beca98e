//! CUDA streams, and the stand-in for "no stream".

use std::{ffi::c_void, fmt, ptr, sync::Arc};

use crate::error::check;
use crate::owner::Keeper;
use crate::{sys, Result};

/// A stream, its GPU, and whatever keeps it alive. A tensor bound to it keeps it alive too.
#[derive(Clone)]
pub struct Stream {
    pub(crate) raw: sys::tspan_stream,
    pub(crate) gpu: i32,
    pub(crate) keeper: Option<Arc<Keeper>>,
}

impl Stream {
    const fn named(raw: sys::tspan_stream, gpu: i32) -> Self {
        Self {
            raw,
            gpu,
            keeper: None,
        }
    }

    /// No stream: on a tensor, nothing is pending; in a request, wait until nothing is.
    pub const fn host() -> Self {
        Self::named(sys::TSPAN_STREAM_HOST, 0)
    }

    /// A GPU's legacy default stream.
    pub const fn legacy(gpu: i32) -> Self {
        Self::named(sys::TSPAN_STREAM_LEGACY, gpu)
    }

    /// The per-thread default stream of whichever thread uses this value.
    pub const fn per_thread(gpu: i32) -> Self {
        Self::named(sys::TSPAN_STREAM_PER_THREAD, gpu)
    }

    /// Asks that nothing be ordered.
    ///
    /// # Safety
    /// The caller orders every use of the memory, and its release, by other means.
    pub const unsafe fn unordered() -> Self {
        Self::named(sys::TSPAN_STREAM_UNORDERED, 0)
    }

    /// Wraps a `CUstream` or `cudaStream_t`. `owner` is dropped after the last use of it.
    ///
    /// # Safety
    /// `handle` is null or a stream of that GPU, and stays one until `owner` is dropped.
    pub unsafe fn from_cuda(gpu: i32, handle: *mut c_void, owner: impl Send + 'static) -> Self {
        // SAFETY: this only translates the value.
        let raw = unsafe { sys::tspan_stream_from_cuda(handle) };
        Self {
            raw,
            gpu,
            keeper: Some(Arc::new(Keeper::boxed(owner))),
        }
    }

    /// The handle to launch on; null for the legacy stream. `Refused` if it is no CUDA stream.
    pub fn to_cuda(&self) -> Result<*mut c_void> {
        let mut handle = ptr::null_mut();
        // SAFETY: this only translates the value.
        check(|error| unsafe { sys::tspan_stream_to_cuda(self.raw, &mut handle, error) })?;
        Ok(handle)
    }

    /// The C library's number for it.
    pub fn as_raw(&self) -> sys::tspan_stream {
        self.raw
    }

    /// The ordinal of its GPU.
    pub fn gpu(&self) -> i32 {
        self.gpu
    }

    /// Whether all work queued on it is done.
    pub fn is_idle(&self) -> Result<bool> {
        let mut idle = 0;
        // SAFETY: the stream is alive.
        check(|error| unsafe { sys::tspan_stream_query(self.gpu, self.raw, &mut idle, error) })?;
        Ok(idle != 0)
    }

    /// Blocks until all work queued on it is done.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        check(|error| unsafe { sys::tspan_stream_synchronize(self.gpu, self.raw, error) })
    }

    /// Makes later work on this stream wait for what is queued on `other` now.
    pub fn wait(&self, other: &Self) -> Result<()> {
        // SAFETY: both streams are alive.
        check(|error| unsafe {
            sys::tspan_stream_wait(self.gpu, self.raw, other.gpu, other.raw, error)
        })
    }

    /// A stream's number, and a hold on it for C to take.
    #[inline]
    pub(crate) fn lend(stream: Option<&Self>) -> (sys::tspan_stream, Keeper) {
        match stream {
            Some(stream) => (
                stream.raw,
                stream
                    .keeper
                    .clone()
                    .map(Keeper::shared)
                    .unwrap_or_default(),
            ),
            None => (sys::TSPAN_STREAM_UNSPECIFIED, Keeper::default()),
        }
    }
}

impl PartialEq for Stream {
    fn eq(&self, other: &Self) -> bool {
        self.raw == other.raw && (self.gpu == other.gpu || self.raw < 0)
    }
}

impl Eq for Stream {}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.raw {
            sys::TSPAN_STREAM_HOST => write!(f, "Stream(host)"),
            sys::TSPAN_STREAM_UNORDERED => write!(f, "Stream(unordered)"),
            sys::TSPAN_STREAM_LEGACY => write!(f, "Stream(legacy, cuda:{})", self.gpu),
            sys::TSPAN_STREAM_PER_THREAD => write!(f, "Stream(per-thread, cuda:{})", self.gpu),
            handle => write!(f, "Stream({handle:#x}, cuda:{})", self.gpu),
        }
    }
}
