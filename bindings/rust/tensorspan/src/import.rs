//! Tensors over Rust's own memory, and over raw buffers.

use std::{ffi::c_void, fmt, ptr, sync::Arc};

use crate::error::c_count;
use crate::owner::Keeper;
use crate::{sys, DType, Device, Element, Error, Owner, Plain, Result, Tensor};

/// A description of native memory, for [`Tensor::from_buffer`].
#[derive(Clone, Copy, Debug)]
pub struct RawBuffer<'a> {
    /// The item at index 0, ..., 0.
    pub data: *mut c_void,
    /// The item type.
    pub dtype: DType,
    /// The length of each axis.
    pub shape: &'a [usize],
    /// The step along each axis in bytes; `None` for row-major.
    pub strides: Option<&'a [isize]>,
    /// Where the memory is.
    pub device: Device,
}

impl<'a> RawBuffer<'a> {
    /// Row-major CPU memory.
    #[inline]
    pub fn new(data: *mut c_void, dtype: DType, shape: &'a [usize]) -> Self {
        Self {
            data,
            dtype,
            shape,
            strides: None,
            device: Device::Cpu,
        }
    }
}

/// Strides as C takes them, once it is known that C will not read past their end.
#[inline]
pub(crate) fn c_strides(shape: &[usize], strides: Option<&[isize]>) -> Result<*const i64> {
    match strides {
        None => Ok(ptr::null()),
        Some(strides) if strides.len() == shape.len() => Ok(strides.as_ptr().cast()),
        Some(strides) => Err(Error::invalid(format!(
            "the shape {shape:?} needs one stride for each axis, not {strides:?}"
        ))),
    }
}

#[inline]
pub(crate) fn require_count(count: usize, shape: &[usize]) -> Result<()> {
    match shape
        .iter()
        .fold(1usize, |product, &length| product.saturating_mul(length))
        == count
    {
        true => Ok(()),
        false => Err(Error::invalid(format!(
            "{count} items do not fill the shape {shape:?}"
        ))),
    }
}

/// The claim on a container that has been lent as a tensor. Dropping it leaves the container to be
/// freed by the last holder.
pub struct Loan<C>(Arc<C>);

impl<C: Send + Sync + 'static> Loan<C> {
    pub(crate) fn start(container: C) -> (Self, Owner) {
        let container = Arc::new(container);
        let owner = Owner::from_keeper(Keeper::shared(container.clone()));
        (Self(container), owner)
    }

    /// Gives the container back, with all that was written to it, if every tensor and framework
    /// object over it is gone. Otherwise gives the loan back, to try again.
    pub fn reclaim(self) -> Result<C, Self> {
        Arc::try_unwrap(self.0).or_else(|container| {
            crate::collect();
            Arc::try_unwrap(container).map_err(Self)
        })
    }
}

impl<C> fmt::Debug for Loan<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loan")
            .field("ended", &(Arc::strong_count(&self.0) == 1))
            .finish()
    }
}

impl Tensor {
    /// A writable, row-major tensor that takes over `items`, at the same address.
    pub fn from_vec<T: Element>(mut items: Vec<T>, shape: &[usize]) -> Result<Self> {
        require_count(items.len(), shape)?;
        let buffer = RawBuffer::new(items.as_mut_ptr().cast(), T::DTYPE, shape);
        // SAFETY: the vector fits the shape, and is only ever dropped from now on.
        unsafe { Self::from_buffer(&buffer, Owner::new(items)) }
    }

    /// As [`from_vec`](Self::from_vec), with a [`Loan`] that gets the vector back afterwards.
    pub fn lend<T: Plain>(mut items: Vec<T>, shape: &[usize]) -> Result<(Self, Loan<Vec<T>>)> {
        require_count(items.len(), shape)?;
        let buffer = RawBuffer::new(items.as_mut_ptr().cast(), T::DTYPE, shape);
        let (loan, owner) = Loan::start(items);
        // SAFETY: the vector fits the shape, and is out of reach until the owner is dropped.
        Ok((unsafe { Self::from_buffer(&buffer, owner) }?, loan))
    }

    /// A read-only, row-major tensor over items that Rust code goes on reading.
    pub fn from_shared<T: Element>(items: Arc<[T]>, shape: &[usize]) -> Result<Self> {
        require_count(items.len(), shape)?;
        let buffer = RawBuffer::new(Arc::as_ptr(&items).cast_mut().cast(), T::DTYPE, shape);
        // SAFETY: the slice fits the shape, and nobody can write it while the owner shares it.
        unsafe { Self::from_buffer(&buffer, Owner::new(items).readonly()) }
    }

    /// A tensor over any memory.
    ///
    /// # Safety
    /// The description is true, and the memory stays where it is, until `owner` is dropped. Until
    /// then no Rust reference may point into it, except a shared one if the owner is read-only.
    #[inline]
    pub unsafe fn from_buffer(buffer: &RawBuffer<'_>, owner: Owner) -> Result<Self> {
        let (device_type, device_id) = buffer.device.to_raw();
        let buffer = sys::tspan_buffer {
            ndim: c_count(buffer.shape),
            data: buffer.data,
            shape: buffer.shape.as_ptr().cast(),
            strides: c_strides(buffer.shape, buffer.strides)?,
            dtype: buffer.dtype.0,
            device_type,
            device_id,
            ..Default::default()
        };
        // SAFETY: the caller's promise.
        owner.import(|owner, tensor, error| unsafe {
            sys::tspan_tensor_from_buffer(&buffer, owner, tensor, error)
        })
    }
}
