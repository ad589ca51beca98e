//! Access in place to memory that others may be writing.

use std::marker::PhantomData;
use std::mem::{align_of, size_of, MaybeUninit};
use std::{fmt, iter::FusedIterator, ptr::NonNull, slice};

use crate::dtype::normalise;
use crate::word::Word;
use crate::{Device, Element, Error, Plain, Request, Result, Stream, Tensor};

/// Runs `$body` for each word of a `$item`, which is as wide as its alignment.
macro_rules! each_word {
    ($item:ty, $body:ident) => {
        for word in 0..size_of::<$item>() / align_of::<$item>() {
            match align_of::<$item>() {
                1 => $body!(word, u8),
                2 => $body!(word, u16),
                4 => $body!(word, u32),
                _ => $body!(word, u64),
            }
        }
    };
}

/// # Safety
/// `item` is aligned and readable.
#[inline]
unsafe fn load<T: Element>(item: *const T) -> T {
    let mut value = MaybeUninit::<T>::uninit();
    macro_rules! read {
        ($word:ident, $bits:ty) => {{
            let bits = Word::load(item.cast::<$bits>().add($word));
            value.as_mut_ptr().cast::<$bits>().add($word).write(bits)
        }};
    }
    // SAFETY: the caller's promise; and the words cover the whole value.
    unsafe {
        each_word!(T, read);
        normalise(value.as_mut_ptr(), 1);
        value.assume_init()
    }
}

/// # Safety
/// `item` is aligned and writable.
#[inline]
unsafe fn store<T: Element>(item: *mut T, value: T) {
    macro_rules! write {
        ($word:ident, $bits:ty) => {{
            let bits = std::ptr::addr_of!(value).cast::<$bits>().add($word).read();
            bits.store(item.cast::<$bits>().add($word))
        }};
    }
    // SAFETY: the caller's promise; and no `Element` has padding.
    unsafe { each_word!(T, write) }
}

/// A host tensor's items, in place. Each is read and written by one instruction (a complex one by
/// two), so it does no harm if another thread, framework or process writes at the same time.
#[derive(Clone)]
pub struct HostView<T> {
    tensor: Tensor,
    item: PhantomData<T>,
}

impl Tensor {
    /// Waits for pending work and gives access to the items, with no copy. `Refused` if they are on
    /// a GPU, not of the type `T`, or not aligned for it.
    pub fn host<T: Element>(&self) -> Result<HostView<T>> {
        let device = self.device();
        if !matches!(device, Device::Cpu | Device::Pinned | Device::Managed(_)) {
            return Err(Error::refused(format!(
                "the CPU cannot reach memory on {device}; copy it with to_vec or Tensor::copy"
            )));
        }
        let request = Request::new()
            .dtype(T::DTYPE)
            .alignment(align_of::<T>())
            .item_strides();
        let tensor = self
            .require(&request.stream(&Stream::host()))
            .map_err(Error::advise_a_copy_first)?;
        Ok(HostView {
            tensor,
            item: PhantomData,
        })
    }
}

impl<T: Element> HostView<T> {
    /// The tensor behind it, for the shape and the rest of the description.
    pub fn tensor(&self) -> &Tensor {
        &self.tensor
    }

    /// The first item's address, which is aligned and not null even if there are no items.
    pub(crate) fn first(&self) -> *mut T {
        NonNull::new(self.tensor.data_ptr().cast())
            .unwrap_or(NonNull::dangling())
            .as_ptr()
    }

    #[inline]
    fn locate(&self, index: &[usize]) -> Option<*mut T> {
        let (shape, strides) = (self.tensor.shape(), self.tensor.strides());
        if index.len() != shape.len() || index.iter().zip(shape).any(|(at, length)| at >= length) {
            return None;
        }
        let offset = index
            .iter()
            .zip(strides)
            .map(|(&at, stride)| at as isize * stride)
            .sum();
        Some(self.first().wrapping_byte_offset(offset))
    }

    /// Checks that a write is allowed, and tells the producer of it.
    #[inline]
    pub(crate) fn begin_write(&self) -> Result<()> {
        self.tensor.require_writable()?;
        self.tensor.mark_written();
        Ok(())
    }

    /// The item at `index`; `None` if that is outside the shape.
    #[inline]
    pub fn get(&self, index: &[usize]) -> Option<T> {
        // SAFETY: it is one of the tensor's aligned items.
        self.locate(index).map(|item| unsafe { load(item) })
    }

    /// Writes the item at `index`. `Invalid` outside the shape, and `Refused` if it is read-only.
    #[inline]
    pub fn set(&self, index: &[usize], value: T) -> Result<()> {
        self.begin_write()?;
        let item = self.locate(index).ok_or_else(|| {
            let shape = self.tensor.shape();
            Error::invalid(format!(
                "the index {index:?} is outside the shape {shape:?}"
            ))
        })?;
        // SAFETY: it is one of the tensor's aligned, writable items.
        unsafe { store(item, value) };
        Ok(())
    }

    /// The items in row-major order.
    pub fn iter(&self) -> Items<'_, T> {
        let tensor = &self.tensor;
        let (run, step, outer) = match tensor.is_row_major() || tensor.ndim() == 0 {
            true => (tensor.len(), size_of::<T>() as isize, 0),
            false => {
                let last = tensor.ndim() - 1;
                (tensor.shape()[last], tensor.strides()[last], last)
            }
        };
        Items {
            view: self,
            outer,
            run,
            step,
            done: 0,
            count: tensor.len(),
            run_end: 0,
            address: 0,
        }
    }
}

impl<T: Plain> HostView<T> {
    fn dense_items(&self) -> Result<(*mut T, usize)> {
        self.tensor
            .require(&Request::new().row_major())
            .map_err(Error::advise_a_copy_first)?;
        Ok((self.first(), self.tensor.len()))
    }

    /// The items as a slice. `Refused` unless the tensor is row-major.
    ///
    /// # Safety
    /// Nothing may write the memory while the slice lives: no other handle, framework, stream or
    /// process. That holds for a snapshot from a channel, if the sender is trusted.
    pub unsafe fn as_slice(&self) -> Result<&[T]> {
        let (items, count) = self.dense_items()?;
        // SAFETY: the caller's promise.
        Ok(unsafe { slice::from_raw_parts(items, count) })
    }

    /// The items as a mutable slice. `Refused` unless the tensor is row-major and writable.
    ///
    /// # Safety
    /// Nothing else may read or write the memory while the slice lives. `&mut self` cannot show
    /// that, since other handles may exist.
    pub unsafe fn as_mut_slice(&mut self) -> Result<&mut [T]> {
        self.begin_write()?;
        let (items, count) = self.dense_items()?;
        // SAFETY: the caller's promise.
        Ok(unsafe { slice::from_raw_parts_mut(items, count) })
    }
}

impl<T> fmt::Debug for HostView<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HostView").field(&self.tensor).finish()
    }
}

impl<'a, T: Element> IntoIterator for &'a HostView<T> {
    type Item = T;
    type IntoIter = Items<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// The iterator of a [`HostView`]. It walks runs of `run` items, one for each index of the first
/// `outer` axes.
#[derive(Clone, Debug)]
pub struct Items<'a, T> {
    view: &'a HostView<T>,
    outer: usize,
    run: usize,
    step: isize,
    done: usize,
    count: usize,
    run_end: usize,
    address: isize,
}

impl<T> Items<'_, T> {
    fn start_run(&mut self) {
        let (shape, strides) = (self.view.tensor.shape(), self.view.tensor.strides());
        let mut rest = self.done / self.run;
        self.address = self.view.tensor.data_ptr() as isize;
        for axis in (0..self.outer).rev() {
            self.address += (rest % shape[axis]) as isize * strides[axis];
            rest /= shape[axis];
        }
        self.run_end += self.run;
    }
}

impl<T: Element> Iterator for Items<'_, T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        if self.done == self.run_end {
            if self.done == self.count {
                return None;
            }
            self.start_run();
        }
        // SAFETY: it is one of the tensor's aligned items.
        let item = unsafe { load(self.address as *const T) };
        self.address = self.address.wrapping_add(self.step);
        self.done += 1;
        Some(item)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.count - self.done, Some(self.count - self.done))
    }
}

impl<T: Element> ExactSizeIterator for Items<'_, T> {}
impl<T: Element> FusedIterator for Items<'_, T> {}
