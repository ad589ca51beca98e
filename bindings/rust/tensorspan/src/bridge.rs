//! Frameworks, and their objects.

use std::ffi::{c_void, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::{fmt, mem, ptr::NonNull, sync::Arc};

use crate::error::{c_count, c_string, check, output, static_str};
use crate::owner::Keeper;
use crate::{sys, Arg, DType, Device, Error, ErrorKind, Function, Request, Result, Results};
use crate::{Stream, Tensor};

/// A loaded plugin that knows one framework's objects. It lives as long as the process.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Bridge(pub(crate) NonNull<sys::tspan_bridge>);

// SAFETY: any thread may call a bridge; Python's take the GIL themselves.
unsafe impl Send for Bridge {}
// SAFETY: likewise.
unsafe impl Sync for Bridge {}

impl Bridge {
    /// Loads a bridge by its name, such as `torch`, or by the absolute path of its file.
    pub fn open(name: impl AsRef<OsStr>) -> Result<Self> {
        let name = c_string(name.as_ref().as_bytes())?;
        // SAFETY: the name is a live C string.
        output(|bridge, error| unsafe { sys::tspan_bridge_open(name.as_ptr(), bridge, error) })
            .map(Self)
    }

    /// The names of the bridges that can be found. None is loaded.
    pub fn names() -> Vec<&'static str> {
        // SAFETY: the names are static.
        unsafe {
            (0..sys::tspan_bridge_count())
                .map(|at| static_str(sys::tspan_bridge_name_at(at)))
                .collect()
        }
    }

    /// Its name.
    pub fn name(self) -> &'static str {
        // SAFETY: the text is static.
        unsafe { static_str(sys::tspan_bridge_name(self.as_raw())) }
    }

    /// The C type of its objects, such as `PyObject`.
    pub fn kind(self) -> &'static str {
        // SAFETY: the text is static.
        unsafe { static_str(sys::tspan_bridge_kind(self.as_raw())) }
    }

    /// A hand-over to a new object of the framework: on its current stream, unless the request
    /// names another.
    pub fn export(self, tensor: &Tensor, request: &Request) -> Result<Object> {
        // SAFETY: the tensor is alive.
        let raw = request.submit(|request, object, error| unsafe {
            sys::tspan_bridge_export(self.as_raw(), tensor.as_raw(), request, object, error)
        })?;
        Ok(Object { raw, bridge: self })
    }

    /// A hand-over from one of the framework's objects. The result keeps the memory alive.
    pub fn import(self, object: &Object, request: &Request) -> Result<Tensor> {
        if self != object.bridge && self.kind() != object.bridge.kind() {
            let (name, kind, given) = (self.name(), self.kind(), object.bridge.kind());
            let message =
                format!("the bridge {name} takes objects of the kind {kind}, not {given}");
            return Err(Error::new(ErrorKind::NotATensor, message));
        }
        // SAFETY: the object is alive and of the bridge's kind.
        let tensor = request.submit(|request, tensor, error| unsafe {
            sys::tspan_bridge_import(self.as_raw(), object.as_raw(), request, tensor, error)
        });
        tensor.map(Tensor)
    }

    /// [`Tensor::empty`] from the framework's own allocator, where it has one that can be used.
    pub fn empty(self, shape: &[usize], dtype: DType, request: &Request) -> Result<Tensor> {
        let (axes, ndim) = (shape.as_ptr().cast(), c_count(shape));
        // SAFETY: `shape` has that many 64-bit lengths.
        let tensor = request.submit(|request, tensor, error| unsafe {
            sys::tspan_bridge_empty(self.as_raw(), axes, ndim, dtype.0, request, tensor, error)
        })?;
        // SAFETY: it is new.
        Ok(unsafe { Tensor(tensor).cleared() })
    }

    /// The framework's current stream on a device, or on its default one.
    pub fn current_stream(self, device: Option<Device>) -> Result<Stream> {
        let (kind, id) = device.map_or((0, 0), Device::to_raw);
        let mut info = sys::tspan_stream_info::default();
        // SAFETY: `info` has its size set.
        check(|error| unsafe {
            sys::tspan_bridge_current_stream(self.as_raw(), kind, id, &mut info, error)
        })?;
        let keep = |_| {
            Arc::new(Keeper {
                context: info.context,
                release: info.release,
            })
        };
        Ok(Stream {
            raw: info.stream,
            gpu: info.device_id,
            keeper: info.release.map(keep),
        })
    }

    /// One of the functions that it publishes.
    pub fn function(self, name: &str) -> Result<Function> {
        Function::find(self.as_raw(), name)
    }

    /// All the functions that it publishes.
    pub fn functions(self) -> Result<Vec<Function>> {
        Function::list(self.as_raw())
    }

    /// Finds a published function and [calls](Function::call) it.
    pub fn call(self, name: &str, arguments: &[Arg<'_>]) -> Result<Results> {
        self.function(name)?.call(arguments)
    }

    /// The C handle.
    pub fn as_raw(self) -> *mut sys::tspan_bridge {
        self.0.as_ptr()
    }
}

impl fmt::Debug for Bridge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Bridge").field(&self.name()).finish()
    }
}

/// A framework's object: a tensor, a model, any Python value. Dropping it releases it, which may
/// wait for the framework's locks.
#[derive(Debug)]
pub struct Object {
    pub(crate) raw: NonNull<c_void>,
    pub(crate) bridge: Bridge,
}

// SAFETY: it is used only through its bridge, which any thread may call.
unsafe impl Send for Object {}
// SAFETY: likewise.
unsafe impl Sync for Object {}

impl Object {
    /// The bridge that it came from.
    pub fn bridge(&self) -> Bridge {
        self.bridge
    }

    /// [`Bridge::import`] by the bridge of whichever framework made it.
    pub fn to_tensor(&self, request: &Request) -> Result<Tensor> {
        // SAFETY: the object is alive and of that kind.
        let bridge = output(|bridge, error| unsafe {
            let kind = sys::tspan_bridge_kind(self.bridge.as_raw());
            sys::tspan_bridge_find(kind, self.as_raw(), bridge, error)
        })?;
        Bridge(bridge).import(self, request)
    }

    /// Takes over an object from other code, such as a `PyObject *` from PyO3.
    ///
    /// # Safety
    /// The caller owns the object, which is of the bridge's kind. No Rust reference may point into
    /// memory that a tensor imported from it could write.
    pub unsafe fn from_raw(bridge: Bridge, raw: NonNull<c_void>) -> Self {
        Self { raw, bridge }
    }

    /// The framework's pointer, borrowed.
    pub fn as_raw(&self) -> *mut c_void {
        self.raw.as_ptr()
    }

    /// The framework's pointer, which the caller releases.
    pub fn into_raw(self) -> NonNull<c_void> {
        mem::ManuallyDrop::new(self).raw
    }

    /// Releases it now, as dropping it does.
    pub fn close(self) {}
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: the object is ours, and came from this bridge.
        unsafe { sys::tspan_bridge_release(self.bridge.as_raw(), self.as_raw()) }
    }
}
