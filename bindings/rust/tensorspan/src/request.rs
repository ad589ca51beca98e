//! What a consumer needs.

use std::{mem, ptr::NonNull};

use crate::error::output;
use crate::{sys, DType, Device, Result, Stream};

/// When a hand-over may copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(i32)]
pub enum CopyMode {
    /// Share memory, or fail with `Refused`.
    #[default]
    Never = sys::TSPAN_COPY_NEVER,
    /// Share memory if that meets the needs, else copy.
    IfNeeded = sys::TSPAN_COPY_IF_NEEDED,
    /// Copy.
    Always = sys::TSPAN_COPY_ALWAYS,
}

/// What a consumer needs. `Request::new()` takes a tensor as it is, where it is, on its own stream.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Request {
    flags: u32,
    copy: Option<CopyMode>,
    alignment: i32,
    dtype: sys::tspan_dtype,
    device: (i32, i32),
    stream: Option<Stream>,
    producer_stream: sys::tspan_stream,
}

macro_rules! flags {
    ($($(#[$doc:meta])* $name:ident = $flag:ident,)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name(mut self) -> Self {
            self.flags |= sys::$flag;
            self
        }
    )*};
}

impl Request {
    /// No needs, and no copy.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    flags! {
        /// Needs memory that may be written.
        writable = TSPAN_NEED_WRITABLE,
        /// Needs dense memory with the last axis fastest.
        row_major = TSPAN_NEED_ROW_MAJOR,
        /// Needs dense memory with the first axis fastest.
        column_major = TSPAN_NEED_COLUMN_MAJOR,
        /// Needs no gap, overlap or reversal, in any order of the axes.
        dense = TSPAN_NEED_DENSE,
        /// Needs strides that are not negative.
        forward = TSPAN_NEED_FORWARD,
        /// Needs strides that are multiples of the item size.
        item_strides = TSPAN_NEED_ITEM_STRIDES,
        /// Needs an address that is aligned for the item type.
        item_aligned = TSPAN_NEED_ITEM_ALIGNED,
        /// Needs memory that another process can map.
        shared = TSPAN_NEED_SHARED,
        /// Imports a framework's tensor even if it needs gradients.
        detach = TSPAN_DETACH,
        /// Accepts swapped bytes, and a lazy conjugate or sign, as flags of the result.
        keep_encoding = TSPAN_KEEP_ENCODING,
        /// Only queues a copy to a GPU or to pinned memory, and waits for no GPU work.
        non_blocking = TSPAN_NON_BLOCKING,
    }

    /// Treats read-only memory as writable, for a consumer that has no such notion.
    ///
    /// # Safety
    /// Nothing may write the memory through the result, or through anything made from it.
    pub unsafe fn ignore_readonly(mut self) -> Self {
        self.flags |= sys::TSPAN_IGNORE_READONLY;
        self
    }

    /// Says when a copy may meet the needs.
    pub fn copy(mut self, copy: CopyMode) -> Self {
        self.copy = Some(copy);
        self
    }

    /// Needs the first item at a multiple of `bytes`, a power of two up to 256.
    pub fn alignment(mut self, bytes: usize) -> Self {
        self.alignment = bytes.try_into().unwrap_or(i32::MAX);
        self
    }

    /// Needs this item type. Any other is refused; see [`convert`](Self::convert).
    pub fn dtype(mut self, dtype: DType) -> Self {
        self.dtype = dtype.0;
        self
    }

    /// Needs this item type, and converts any other. Unless [`copy`](Self::copy) says otherwise,
    /// this allows a copy whenever the type or the device changes.
    pub fn convert(mut self, dtype: DType) -> Self {
        self.flags |= sys::TSPAN_CONVERT;
        self.dtype(dtype)
    }

    /// Needs memory on this device.
    pub fn device(mut self, device: Device) -> Self {
        self.device = device.to_raw();
        self
    }

    /// The stream on which the result will be used.
    pub fn stream(mut self, stream: &Stream) -> Self {
        self.stream = Some(stream.clone());
        self
    }

    /// For an import from a framework: where its work is queued, if the bridge cannot tell.
    ///
    /// # Safety
    /// The stream must live as long as the result and everything made from it.
    pub unsafe fn producer_stream(mut self, stream: &Stream) -> Self {
        self.producer_stream = stream.raw;
        self
    }

    #[inline]
    fn copy_mode(&self) -> i32 {
        match self.copy {
            Some(copy) => copy as i32,
            None if self.flags & sys::TSPAN_CONVERT != 0 => sys::TSPAN_COPY_IF_CHANGED,
            None => sys::TSPAN_COPY_NEVER,
        }
    }

    /// Takes an object as it is, for a later hand-over that meets this request.
    pub(crate) fn for_import(&self) -> Self {
        let mut flags = self.flags & sys::TSPAN_DETACH | sys::TSPAN_KEEP_ENCODING;
        if self.copy_mode() != sys::TSPAN_COPY_NEVER {
            flags |= sys::TSPAN_IMPORT_MAY_COPY;
        }
        Self {
            flags,
            producer_stream: self.producer_stream,
            ..Self::new()
        }
    }

    /// In a tree, a conversion applies only to the tensors of its own kind.
    pub(crate) fn for_tree(&self) -> Self {
        let mut request = self.clone();
        if self.flags & sys::TSPAN_CONVERT != 0 {
            request.flags |= sys::TSPAN_SAME_KIND;
        }
        request
    }

    /// Makes a hand-over give what [`Tensor::copy`](crate::Tensor::copy) does.
    pub(crate) fn for_copy(&self) -> Self {
        let request = self.clone().copy(CopyMode::Always);
        match self.flags & sys::TSPAN_NEED_COLUMN_MAJOR {
            0 => request.row_major(),
            _ => request,
        }
    }

    /// [`Self::lend`] for a call whose output is a pointer.
    #[inline]
    pub(crate) fn submit<T>(
        &self,
        call: impl FnOnce(&sys::tspan_request, *mut *mut T, *mut sys::tspan_error) -> i32,
    ) -> Result<NonNull<T>> {
        self.lend(|request| output(|result, error| call(request, result, error)))
    }

    /// Runs a C call that takes a request, and with it a hold on the stream if it succeeds.
    #[inline]
    pub(crate) fn lend<T>(&self, call: impl FnOnce(&sys::tspan_request) -> Result<T>) -> Result<T> {
        let (stream, hold) = Stream::lend(self.stream.as_ref());
        let request = sys::tspan_request {
            flags: self.flags,
            copy: self.copy_mode(),
            alignment: self.alignment,
            dtype: self.dtype,
            device_type: self.device.0,
            device_id: self.device.1,
            stream,
            stream_context: hold.context,
            stream_release: hold.release,
            producer_stream: self.producer_stream,
            ..Default::default()
        };
        let result = call(&request)?;
        mem::forget(hold);
        Ok(result)
    }
}
