//! Where memory is.

use std::{ffi::c_void, fmt, ptr, str::FromStr};

use crate::error::{c_string, check, write_name};
use crate::{sys, Error, Result};

/// Where memory is. It prints and parses as `cpu`, `pinned`, `managed`, `cuda:N` or `cuda`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// Ordinary host memory.
    #[default]
    Cpu,
    /// Page-locked host memory.
    Pinned,
    /// The GPU with this ordinal.
    Cuda(i32),
    /// In a request: the source's GPU, else the calling thread's, else GPU 0.
    AnyCuda,
    /// CUDA managed memory, and the GPU that it belongs to.
    Managed(i32),
    /// A DLPack device type and id from a later version of the library.
    Other(i32, i32),
}

impl Device {
    /// Asks the driver where an address is. One that it does not know is `Cpu`.
    #[allow(clippy::not_unsafe_ptr_arg_deref)]
    pub fn of(address: *const c_void) -> Result<Self> {
        let (mut kind, mut id) = (0, 0);
        // SAFETY: the address is looked up, never read.
        check(|error| unsafe { sys::tspan_device_of(address, &mut kind, &mut id, error) })?;
        Ok(Self::from_raw(kind, id))
    }

    pub(crate) fn from_raw(kind: i32, id: i32) -> Self {
        match kind {
            sys::TSPAN_CPU => Self::Cpu,
            sys::TSPAN_PINNED => Self::Pinned,
            sys::TSPAN_CUDA if id == sys::TSPAN_ANY_GPU => Self::AnyCuda,
            sys::TSPAN_CUDA => Self::Cuda(id),
            sys::TSPAN_MANAGED => Self::Managed(id),
            _ => Self::Other(kind, id),
        }
    }

    pub(crate) fn to_raw(self) -> (i32, i32) {
        match self {
            Self::Cpu => (sys::TSPAN_CPU, 0),
            Self::Pinned => (sys::TSPAN_PINNED, 0),
            Self::Cuda(id) => (sys::TSPAN_CUDA, id),
            Self::AnyCuda => (sys::TSPAN_CUDA, sys::TSPAN_ANY_GPU),
            Self::Managed(id) => (sys::TSPAN_MANAGED, id),
            Self::Other(kind, id) => (kind, id),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::AnyCuda {
            return f.pad("cuda");
        }
        let (kind, id) = self.to_raw();
        // SAFETY: `name` has room for any name.
        write_name(f, |name| unsafe {
            sys::tspan_device_name(kind, id, name, ptr::null_mut())
        })
        .unwrap_or_else(|| write!(f, "{self:?}"))
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let (name, mut kind, mut id) = (c_string(name)?, 0, 0);
        // SAFETY: the pointers are to live values.
        check(|error| unsafe {
            sys::tspan_device_parse(name.as_ptr(), &mut kind, &mut id, error)
        })?;
        Ok(Self::from_raw(kind, id))
    }
}
