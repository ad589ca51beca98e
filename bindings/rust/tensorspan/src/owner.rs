//! Rust values that the C library keeps alive, and drops on any thread.

use std::ffi::c_void;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::{fmt, mem, ptr, sync::Arc};

use crate::error::output;
use crate::{sys, Result, Stream, Tensor};

/// Runs Rust code that C has called. `None` if it panicked, which the panic hook has reported.
pub(crate) fn contain<T>(body: impl FnOnce() -> T) -> Option<T> {
    // Dropping a panic's payload can panic again; that second payload is leaked.
    catch_unwind(AssertUnwindSafe(body))
        .map_err(|payload| catch_unwind(AssertUnwindSafe(|| drop(payload))).map_err(mem::forget))
        .ok()
}

/// A context and its release function, which dropping calls. Forget it once C has taken the pair.
pub(crate) struct Keeper {
    pub context: *mut c_void,
    pub release: Option<unsafe extern "C" fn(*mut c_void)>,
}

// SAFETY: a release function may run on any thread.
unsafe impl Send for Keeper {}
// SAFETY: the context is used only by `drop`.
unsafe impl Sync for Keeper {}

impl Keeper {
    pub fn boxed<T: Send + 'static>(value: T) -> Self {
        unsafe extern "C" fn release<T>(context: *mut c_void) {
            // SAFETY: this is the box made below, and it is released once.
            contain(|| drop(unsafe { Box::from_raw(context.cast::<T>()) }));
        }
        Self {
            context: Box::into_raw(Box::new(value)).cast(),
            release: Some(release::<T>),
        }
    }

    pub fn shared<T: Send + Sync + 'static>(value: Arc<T>) -> Self {
        unsafe extern "C" fn release<T>(context: *mut c_void) {
            // SAFETY: this is the reference given up below, and it is released once.
            contain(|| drop(unsafe { Arc::from_raw(context.cast::<T>()) }));
        }
        Self {
            context: Arc::into_raw(value).cast_mut().cast(),
            release: Some(release::<T>),
        }
    }
}

impl Default for Keeper {
    #[inline]
    fn default() -> Self {
        Self {
            context: ptr::null_mut(),
            release: None,
        }
    }
}

impl Drop for Keeper {
    #[inline]
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: the pair belongs together and is still ours.
            unsafe { release(self.context) }
        }
    }
}

/// What keeps imported memory alive, and what its format cannot say. The default keeps nothing.
///
/// An import takes the owner, and drops it at once if it fails.
#[derive(Default)]
#[must_use]
pub struct Owner {
    keeper: Keeper,
    flags: u32,
    stream: Option<Stream>,
}

impl Owner {
    /// Keeps `value` until the last holder of the memory lets go, and drops it on that thread.
    pub fn new(value: impl Send + 'static) -> Self {
        Self::from_keeper(Keeper::boxed(value))
    }

    pub(crate) fn from_keeper(keeper: Keeper) -> Self {
        Self {
            keeper,
            flags: 0,
            stream: None,
        }
    }

    /// The producer's work is queued on `stream`. Otherwise that of GPU memory is taken to be on
    /// the legacy stream.
    pub fn stream(mut self, stream: &Stream) -> Self {
        self.stream = Some(stream.clone());
        self
    }

    fn flag(mut self, flag: u32) -> Self {
        self.flags |= flag;
        self
    }

    /// Nobody may write the memory through the tensor.
    pub fn readonly(self) -> Self {
        self.flag(sys::TSPAN_READONLY)
    }

    /// Items are stored in the other byte order.
    pub fn byteswapped(self) -> Self {
        self.flag(sys::TSPAN_BYTESWAPPED)
    }

    /// A value is the conjugate of what is stored.
    pub fn conjugated(self) -> Self {
        self.flag(sys::TSPAN_CONJUGATED)
    }

    /// A value is the negative of what is stored.
    pub fn negated(self) -> Self {
        self.flag(sys::TSPAN_NEGATED)
    }

    /// Lets the owner be dropped while work is pending on its own stream.
    ///
    /// # Safety
    /// Its allocator must reuse the memory only in that stream's order.
    pub unsafe fn stream_ordered(self) -> Self {
        self.flag(sys::TSPAN_STREAM_ORDERED)
    }

    /// Runs one of the C imports, which takes the owner if it succeeds.
    #[inline]
    pub(crate) fn import(
        self,
        import: impl FnOnce(
            &sys::tspan_owner,
            *mut *mut sys::tspan_tensor,
            *mut sys::tspan_error,
        ) -> i32,
    ) -> Result<Tensor> {
        let (stream, hold) = Stream::lend(self.stream.as_ref());
        let owner = sys::tspan_owner {
            flags: self.flags,
            context: self.keeper.context,
            release: self.keeper.release,
            stream,
            stream_context: hold.context,
            stream_release: hold.release,
            ..Default::default()
        };
        let tensor = output(|tensor, error| import(&owner, tensor, error))?;
        mem::forget((self.keeper, hold));
        Ok(Tensor(tensor))
    }
}

impl fmt::Debug for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Owner")
            .field("flags", &self.flags)
            .field("stream", &self.stream)
            .finish_non_exhaustive()
    }
}
