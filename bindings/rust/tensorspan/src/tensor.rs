//! The handle: its description, hand-overs and copies.

use std::ffi::c_void;
use std::{fmt, mem, ptr::NonNull, sync::Arc};

use crate::dtype::normalise;
use crate::error::{c_count, c_slice, check};
use crate::import::require_count;
use crate::owner::Keeper;
use crate::{
    sys, DType, Device, Element, Error, ErrorKind, Owner, RawBuffer, Request, Result, Stream,
};

/// A counted handle on memory that others may share. Cloning it copies no item.
///
/// The memory is released when the last holder, in any language, has let go and the tensor's stream
/// has passed that point.
#[repr(transparent)]
pub struct Tensor(pub(crate) NonNull<sys::tspan_tensor>);

// SAFETY: the handle is immutable and atomically counted, and any thread may release its owner.
unsafe impl Send for Tensor {}
// SAFETY: likewise; and no safe method gives a reference to the items.
unsafe impl Sync for Tensor {}

impl Tensor {
    /// New row-major memory, aligned to 256 bytes, on the request's device and stream. On the CPU
    /// its items are zero. In the driver's memory they keep whatever bytes were there.
    pub fn empty(shape: &[usize], dtype: DType, request: &Request) -> Result<Self> {
        // SAFETY: nothing reads it before it is cleared.
        unsafe { Self::uninit(shape, dtype, request).map(|new| new.cleared()) }
    }

    /// Writes zeros over memory from the CPU's allocator, which would else be uninitialised.
    ///
    /// # Safety
    /// The tensor is dense and writable, and nothing else uses it yet.
    pub(crate) unsafe fn cleared(self) -> Self {
        if self.device() == Device::Cpu && !self.is_empty() {
            // SAFETY: the caller's promise.
            unsafe { self.data_ptr().cast::<u8>().write_bytes(0, self.nbytes()) };
        }
        self
    }

    /// [`empty`](Self::empty), without the cost of writing zeros.
    ///
    /// # Safety
    /// No item may be read before it has been written.
    pub unsafe fn uninit(shape: &[usize], dtype: DType, request: &Request) -> Result<Self> {
        // SAFETY: `shape` has that many 64-bit lengths.
        let tensor = request.submit(|request, tensor, error| unsafe {
            let axes = shape.as_ptr().cast();
            sys::tspan_tensor_empty(axes, c_count(shape), dtype.0, request, tensor, error)
        });
        tensor.map(Self)
    }

    #[inline]
    pub(crate) fn info(&self) -> &sys::tspan_info {
        // SAFETY: the description is immutable and lives as long as the reference.
        unsafe { &*sys::tspan_tensor_info(self.as_raw()) }
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        let info = self.info();
        // SAFETY: there are `ndim` lengths, none negative, and `usize` has 64 bits.
        unsafe { c_slice(info.shape.cast(), info.ndim.into()) }
    }

    /// The step along each axis, in bytes. It may be negative or zero.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        let info = self.info();
        // SAFETY: there are `ndim` strides, and `isize` has 64 bits.
        unsafe { c_slice(info.strides.cast(), info.ndim.into()) }
    }

    /// The number of axes.
    pub fn ndim(&self) -> usize {
        self.info().ndim as usize
    }

    /// The number of items.
    pub fn len(&self) -> usize {
        self.info().count as usize
    }

    /// Whether it has no items.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes that its items would fill if they were dense.
    pub fn nbytes(&self) -> usize {
        self.info().nbytes as usize
    }

    /// The item type.
    pub fn dtype(&self) -> DType {
        DType(self.info().dtype)
    }

    /// Where the memory is.
    pub fn device(&self) -> Device {
        let info = self.info();
        Device::from_raw(info.device_type, info.device_id)
    }

    /// The address, on that device, of the item at index 0, ..., 0. Null if there are no items.
    #[inline]
    pub fn data_ptr(&self) -> *mut c_void {
        self.info().data
    }

    fn has(&self, flag: u32) -> bool {
        self.info().flags & flag != 0
    }

    /// Whether writing through it is forbidden.
    pub fn is_readonly(&self) -> bool {
        self.has(sys::TSPAN_READONLY)
    }

    #[inline]
    pub(crate) fn require_writable(&self) -> Result<()> {
        match self.is_readonly() {
            true => Err(Error::refused(
                "the tensor is read-only; write to a copy of it",
            )),
            false => Ok(()),
        }
    }

    /// Tells the producer that you have written the memory through [`data_ptr`](Self::data_ptr), or
    /// have queued a write, which autograd has to know of. The crate's own writes do this.
    #[inline]
    pub fn mark_written(&self) {
        // SAFETY: the tensor is alive.
        unsafe { sys::tspan_tensor_mark_written(self.as_raw()) }
    }

    /// Whether it is dense, with the last axis fastest.
    pub fn is_row_major(&self) -> bool {
        self.has(sys::TSPAN_ROW_MAJOR)
    }

    /// Whether items are stored in the other byte order.
    pub fn is_byteswapped(&self) -> bool {
        self.has(sys::TSPAN_BYTESWAPPED)
    }

    /// Whether a value is the conjugate of what is stored.
    pub fn is_conjugated(&self) -> bool {
        self.has(sys::TSPAN_CONJUGATED)
    }

    /// Whether a value is the negative of what is stored.
    pub fn is_negated(&self) -> bool {
        self.has(sys::TSPAN_NEGATED)
    }

    /// Whether it lies in memory that another process can map.
    pub fn is_shared(&self) -> bool {
        // SAFETY: the tensor is alive.
        unsafe { sys::tspan_tensor_is_shared(self.as_raw()) != 0 }
    }

    /// Where the memory may be used now. Only the tensor keeps a stream that is not a default one
    /// alive, so the result then holds the tensor.
    pub fn stream(&self) -> Stream {
        let info = self.info();
        let is_handle = info.stream > sys::TSPAN_STREAM_PER_THREAD;
        let keeper = is_handle.then(|| Arc::new(Keeper::boxed(self.clone())));
        Stream {
            raw: info.stream,
            gpu: info.stream_device_id,
            keeper,
        }
    }

    /// Says that the memory is also used on `stream`, so that it is kept until that stream has
    /// passed the last release. Orders nothing.
    pub fn record_stream(&self, stream: &Stream) -> Result<()> {
        let request = Request::new().stream(stream);
        request.lend(|request| {
            // SAFETY: the tensor is alive.
            check(|error| unsafe { sys::tspan_tensor_record_stream(self.as_raw(), request, error) })
        })
    }

    /// A tensor that meets the request and is bound to its stream, after this one's pending work.
    #[inline]
    pub fn require(&self, request: &Request) -> Result<Self> {
        // SAFETY: the tensor is alive.
        let tensor = request.submit(|request, tensor, error| unsafe {
            sys::tspan_tensor_require(self.as_raw(), request, tensor, error)
        });
        tensor.map(Self)
    }

    /// A copy on the request's device, row-major unless it asks for column-major. A copy to the
    /// CPU is complete on return.
    pub fn copy(&self, request: &Request) -> Result<Self> {
        // SAFETY: the tensor is alive.
        let tensor = request.submit(|request, tensor, error| unsafe {
            sys::tspan_tensor_copy(self.as_raw(), request, tensor, error)
        });
        tensor.map(Self)
    }

    /// Copies into a tensor of the same shape and type, in any layout and place; they may overlap.
    /// GPU work goes on `stream`, or else on the destination's or this one's.
    pub fn copy_into(&self, destination: &Self, stream: Option<&Stream>) -> Result<()> {
        let stream = stream.map_or(sys::TSPAN_STREAM_UNSPECIFIED, Stream::as_raw);
        // SAFETY: all three are alive, and no Rust reference points into writable tensors.
        check(|error| unsafe {
            sys::tspan_tensor_copy_into(self.as_raw(), destination.as_raw(), stream, error)
        })
    }

    /// Copies the items, from any device and layout, in row-major order.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        let count = self.len();
        let mut items = Vec::<T>::new();
        items.try_reserve_exact(count).map_err(|_| {
            Error::new(
                ErrorKind::NoMemory,
                format!("cannot allocate a Vec of {count} items"),
            )
        })?;
        let buffer = RawBuffer::new(items.as_mut_ptr().cast(), T::DTYPE, self.shape());
        // SAFETY: the vector has room for the shape. A copy to the host is complete on return, and
        // has then written every item.
        unsafe {
            self.copy_into(&Self::from_buffer(&buffer, Owner::default())?, None)?;
            normalise(items.as_mut_ptr(), count);
            items.set_len(count);
        }
        Ok(items)
    }

    /// Overwrites the items, on any device and in any layout, with `items` in row-major order.
    pub fn copy_from_slice<T: Element>(&self, items: &[T]) -> Result<()> {
        require_count(items.len(), self.shape())?;
        let buffer = RawBuffer::new(items.as_ptr().cast_mut().cast(), T::DTYPE, self.shape());
        // SAFETY: the slice fits the shape, and a copy from the host has read it on return.
        unsafe { Self::from_buffer(&buffer, Owner::default().readonly()) }?.copy_into(self, None)
    }

    /// Drops the handle after ordering the producer's stream behind this tensor's, so that the
    /// producer sees what was written through it. The handle is dropped on failure too.
    pub fn close(self) -> Result<()> {
        // SAFETY: the reference is ours, and is forgotten once C has taken it.
        check(|error| unsafe { sys::tspan_tensor_close(self.as_raw(), error) })?;
        mem::forget(self);
        Ok(())
    }

    /// Takes over a reference from the C library.
    ///
    /// # Safety
    /// The caller owns that reference. No Rust reference may point into the memory while it is
    /// lent, except a shared one into a read-only tensor's.
    pub unsafe fn from_raw(tensor: NonNull<sys::tspan_tensor>) -> Self {
        Self(tensor)
    }

    /// The C handle, borrowed.
    #[inline]
    pub fn as_raw(&self) -> *mut sys::tspan_tensor {
        self.0.as_ptr()
    }

    /// The C handle, which the caller releases.
    pub fn into_raw(self) -> NonNull<sys::tspan_tensor> {
        mem::ManuallyDrop::new(self).0
    }
}

impl Clone for Tensor {
    #[inline]
    fn clone(&self) -> Self {
        // SAFETY: the tensor is alive.
        unsafe { sys::tspan_tensor_retain(self.as_raw()) };
        Self(self.0)
    }
}

impl Drop for Tensor {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the reference is ours.
        unsafe { sys::tspan_tensor_release(self.as_raw()) }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tensor")
            .field("shape", &self.shape())
            .field("strides", &self.strides())
            .field("dtype", &self.dtype())
            .field("device", &self.device())
            .field("readonly", &self.is_readonly())
            .field("stream", &self.stream())
            .finish()
    }
}
