//! The `cudarc` feature.

use std::mem::ManuallyDrop;
use std::{fmt, ops::Deref, ptr, sync::Arc};

use cudarc::driver::result::ctx;
use cudarc::driver::{CudaContext, CudaSlice, CudaStream, CudaViewMut, DevicePtrMut, DriverError};

use crate::import::require_count;
use crate::{Device, Element, Error, Loan, Owner, Plain, RawBuffer, Request, Result};
use crate::{Stream, Tensor};

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Self {
        Self::driver(error.0 as i32, format!("cudarc failed: {error}"))
    }
}

/// A value of cudarc's that a framework's thread may drop. cudarc needs its context to be current
/// and leaves it so, which would move that thread to another GPU.
struct InContext<T>(ManuallyDrop<(T, Arc<CudaContext>)>);

impl<T> InContext<T> {
    fn new(context: &Arc<CudaContext>, value: T) -> Self {
        Self(ManuallyDrop::new((value, context.clone())))
    }
}

impl<T> Drop for InContext<T> {
    fn drop(&mut self) {
        let before = ctx::get_current().ok().flatten();
        // SAFETY: they are taken once.
        let (value, context) = unsafe { ManuallyDrop::take(&mut self.0) };
        context.record_err(context.bind_to_thread());
        drop((value, context));
        // SAFETY: it is null, or was current on this thread a moment ago.
        let _ = unsafe { ctx::set_current(before.unwrap_or(ptr::null_mut())) };
    }
}

fn gpu_of(stream: &CudaStream) -> i32 {
    stream.context().ordinal() as i32
}

impl From<&Arc<CudaStream>> for Stream {
    fn from(stream: &Arc<CudaStream>) -> Self {
        let owner = InContext::new(stream.context(), stream.clone());
        // SAFETY: cudarc destroys the stream with its last reference.
        unsafe { Self::from_cuda(gpu_of(stream), stream.cu_stream().cast(), owner) }
    }
}

/// # Safety
/// `keep` puts the slice out of reach until the owner that it gives is dropped.
unsafe fn import<T: Element>(
    mut slice: CudaSlice<T>,
    shape: &[usize],
    keep: impl FnOnce(CudaSlice<T>) -> Owner,
) -> Result<Tensor> {
    require_count(slice.len(), shape)?;
    let stream = slice.stream().clone();
    stream.context().bind_to_thread()?;
    // This makes the slice's own stream wait for cudarc's work on it in every other.
    let (address, _) = slice.device_ptr_mut(&stream);
    stream.context().check_err()?;
    let buffer = RawBuffer {
        device: Device::Cuda(gpu_of(&stream)),
        ..RawBuffer::new(address as *mut _, T::DTYPE, shape)
    };
    // SAFETY: the caller's promise, and the slice fits the shape.
    unsafe { Tensor::from_buffer(&buffer, keep(slice).stream(&Stream::from(&stream))) }
}

impl Tensor {
    /// A writable, row-major tensor that takes over `slice`, at the same address. It is bound to
    /// the slice's stream, after all the work that cudarc has queued on the slice.
    pub fn from_cuda_slice<T: Element>(slice: CudaSlice<T>, shape: &[usize]) -> Result<Self> {
        let keep = |slice: CudaSlice<T>| {
            let context = slice.context().clone();
            let owner = Owner::new(InContext::new(&context, slice));
            match context.has_async_alloc() {
                // SAFETY: cudarc then frees the memory in the order of the slice's stream.
                true => unsafe { owner.stream_ordered() },
                false => owner,
            }
        };
        // SAFETY: the owner only ever drops the slice.
        unsafe { import(slice, shape, keep) }
    }

    /// As [`from_cuda_slice`](Self::from_cuda_slice), with a [`Loan`] that gets the slice back once
    /// every holder has let go and its stream has passed that point.
    pub fn lend_cuda_slice<T: Plain>(
        slice: CudaSlice<T>,
        shape: &[usize],
    ) -> Result<(Self, Loan<CudaSlice<T>>)> {
        let mut started = None;
        let keep = |slice: CudaSlice<T>| {
            let context = slice.context().clone();
            let (loan, owner) = Loan::start(slice);
            started = Some(loan);
            Owner::new(InContext::new(&context, owner))
        };
        // SAFETY: a loan gives the slice back only after its owner is dropped.
        let tensor = unsafe { import(slice, shape, keep) }?;
        Ok((tensor, started.expect("an import calls `keep`")))
    }

    /// The items as cudarc sees them, with no copy and no host wait: `stream` waits for this
    /// tensor's pending work. `Refused` unless they are row-major, of the type `T`, and on that
    /// stream's GPU.
    pub fn cuda_slice<T: Plain>(&self, stream: &Arc<CudaStream>) -> Result<CudaSliceGuard<T>> {
        let request = Request::new()
            .dtype(T::DTYPE)
            .device(Device::Cuda(gpu_of(stream)))
            .row_major()
            .item_aligned();
        stream.context().bind_to_thread()?;
        let tensor = self
            .require(&request.stream(&stream.into()))
            .map_err(Error::advise_a_copy_first)?;
        // SAFETY: the guard keeps the tensor, and leaks the slice so that cudarc frees nothing.
        let slice = unsafe { stream.upgrade_device_ptr(tensor.data_ptr() as u64, tensor.len()) };
        let mut guard = CudaSliceGuard {
            slice: Borrowed(ManuallyDrop::new(slice)),
            tensor,
        };
        // cudarc's other streams wait for the slice's last write, so the hand-over counts as one.
        drop(guard.slice.0.device_ptr_mut(stream));
        stream.context().check_err()?;
        Ok(guard)
    }
}

/// A slice over memory that cudarc must not free.
struct Borrowed<T>(ManuallyDrop<CudaSlice<T>>);

impl<T> Drop for Borrowed<T> {
    /// Leaking also makes the slice's stream wait for its uses on cudarc's other streams.
    fn drop(&mut self) {
        // SAFETY: it is taken once.
        unsafe { ManuallyDrop::take(&mut self.0) }.leak();
    }
}

/// A tensor's memory as a [`CudaSlice`], which it dereferences to. The memory stays its
/// producer's, and is released only after the work that cudarc has queued on it, on any stream.
pub struct CudaSliceGuard<T> {
    /// Dropped first, so that the tensor's release covers every use.
    slice: Borrowed<T>,
    tensor: Tensor,
}

impl<T> CudaSliceGuard<T> {
    /// The tensor behind it, for the shape and the rest of the description.
    pub fn tensor(&self) -> &Tensor {
        &self.tensor
    }

    /// A view for cudarc to write. `Refused` if the tensor is read-only.
    // A `&mut CudaSlice` could be swapped for another, and would then free the producer's memory.
    pub fn as_view_mut(&mut self) -> Result<CudaViewMut<'_, T>> {
        self.tensor.require_writable()?;
        self.tensor.mark_written();
        Ok(self.slice.0.as_view_mut())
    }

    /// [`Tensor::close`]: the producer's stream waits for what cudarc has queued on the memory.
    pub fn close(self) -> Result<()> {
        drop(self.slice);
        self.tensor.close()
    }
}

impl<T> Deref for CudaSliceGuard<T> {
    type Target = CudaSlice<T>;

    fn deref(&self) -> &CudaSlice<T> {
        &self.slice.0
    }
}

impl<T> fmt::Debug for CudaSliceGuard<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CudaSliceGuard").field(&self.tensor).finish()
    }
}
