//! What concerns the whole process.

use crate::error::{check, static_str};
use crate::{sys, Result};

/// The running C library's version, as `1.1.0`.
pub fn version() -> &'static str {
    // SAFETY: the text is static.
    unsafe { static_str(sys::tspan_version()) }
}

/// Finishes the releases that were queued or whose stream has passed; returns how many still wait.
pub fn collect() -> usize {
    // SAFETY: any thread may call it.
    unsafe { sys::tspan_ffi_collect(0) as usize }
}

/// As [`collect`], but blocks for every stream that is not capturing a graph.
pub fn collect_all() -> usize {
    // SAFETY: any thread may call it.
    unsafe { sys::tspan_ffi_collect(1) as usize }
}

/// Describes the version, driver, GPUs and bridges. Starts the driver and loads every bridge.
pub fn report() -> Result<String> {
    let mut text = vec![0u8; 4096];
    loop {
        let (capacity, mut length) = (text.len() as i64, 0);
        // SAFETY: `text` has that capacity.
        check(|error| unsafe {
            sys::tspan_report(0, text.as_mut_ptr().cast(), capacity, &mut length, error)
        })?;
        if length < capacity {
            return Ok(String::from_utf8_lossy(&text[..length as usize]).into());
        }
        text.resize(length as usize + 1, 0);
    }
}

/// A process-wide limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(i32)]
pub enum Setting {
    /// The most threads that a copy uses; 0 follows the CPU affinity.
    Threads = sys::TSPAN_OPTION_THREADS,
    /// The most pinned memory that is kept for transfers.
    StagingBytes = sys::TSPAN_OPTION_STAGING_BYTES,
}

impl Setting {
    /// Its value.
    pub fn get(self) -> Result<usize> {
        let mut value = 0;
        // SAFETY: the pointer is to a live value.
        check(|error| unsafe { sys::tspan_option_get(self as i32, &mut value, error) })?;
        Ok(value as usize)
    }

    /// Changes it.
    pub fn set(self, value: usize) -> Result<()> {
        let value = value.try_into().unwrap_or(i64::MAX);
        // SAFETY: any numbers are allowed.
        check(|error| unsafe { sys::tspan_option_set(self as i32, value, error) })
    }
}
