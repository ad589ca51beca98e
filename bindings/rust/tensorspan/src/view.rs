//! Other descriptions of a tensor's memory. None copies.

use std::ops::{Bound, RangeBounds};

use crate::error::{c_count, c_slice, output};
use crate::import::c_strides;
use crate::{sys, DType, Error, Result, Tensor};

/// An axis as C takes it. One that does not fit stays too large, and is refused there.
fn c_axis(axis: usize) -> i32 {
    axis.try_into().unwrap_or(i32::MAX)
}

fn c_index(index: usize) -> i64 {
    index.try_into().unwrap_or(i64::MAX)
}

impl Tensor {
    fn view(
        &self,
        make: impl FnOnce(
            *mut sys::tspan_tensor,
            *mut *mut sys::tspan_tensor,
            *mut sys::tspan_error,
        ) -> i32,
    ) -> Result<Self> {
        let view = output(|view, error| make(self.as_raw(), view, error));
        view.map(Self)
    }

    /// The same items in row-major order, under another shape. `Refused` if no strides can
    /// express that.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        let shape: Vec<_> = shape.iter().copied().map(c_index).collect();
        // SAFETY: the count is the vector's.
        self.view(|source, view, error| unsafe {
            sys::tspan_tensor_reshape(source, shape.as_ptr(), c_count(&shape), view, error)
        })
    }

    /// Axis `i` of the result is axis `axes[i]` of this tensor.
    pub fn permute(&self, axes: &[usize]) -> Result<Self> {
        let axes: Vec<_> = axes.iter().copied().map(c_index).collect();
        // SAFETY: the count is the vector's.
        self.view(|source, view, error| unsafe {
            sys::tspan_tensor_permute(source, axes.as_ptr(), c_count(&axes), view, error)
        })
    }

    /// A range of one axis. `Invalid` if it reaches outside.
    pub fn slice(&self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        self.slice_by(axis, range, 1)
    }

    /// Every `step`th position of a range. As in `ndarray`, a negative step begins at its end.
    pub fn slice_by(
        &self,
        axis: usize,
        range: impl RangeBounds<usize>,
        step: isize,
    ) -> Result<Self> {
        let shape = self.shape();
        let Some(&length) = shape.get(axis) else {
            return Err(Error::invalid(format!(
                "the shape {shape:?} has no axis {axis}"
            )));
        };
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => length,
        };
        if start > end || end > length || step == 0 {
            return Err(Error::invalid(format!(
                "{start}..{end} with the step {step} is no range of axis {axis} of the shape {shape:?}"
            )));
        }
        let count = (end - start).div_ceil(step.unsigned_abs()) as i64;
        let first = if step < 0 && count > 0 {
            end - 1
        } else {
            start
        } as i64;
        // SAFETY: any numbers are allowed.
        self.view(|source, view, error| unsafe {
            sys::tspan_tensor_slice(source, c_axis(axis), first, count, step as i64, view, error)
        })
    }

    /// One position of an axis, without that axis.
    pub fn select(&self, axis: usize, index: usize) -> Result<Self> {
        // SAFETY: any numbers are allowed.
        self.view(|source, view, error| unsafe {
            sys::tspan_tensor_select(source, c_axis(axis), c_index(index), view, error)
        })
    }

    /// The same bytes as another type. Another item size changes the length of the last axis.
    pub fn reinterpret(&self, dtype: DType) -> Result<Self> {
        // SAFETY: any numbers are allowed.
        self.view(|source, view, error| unsafe {
            sys::tspan_tensor_reinterpret(source, dtype.0, view, error)
        })
    }

    /// Any layout whose bytes lie between this tensor's lowest and highest; `Invalid` if they do
    /// not. `offset`, from the first item, and `strides` are in bytes. `None` means row-major.
    pub fn as_strided(
        &self,
        shape: &[usize],
        dtype: DType,
        strides: Option<&[isize]>,
        offset: isize,
    ) -> Result<Self> {
        let (axes, ndim) = (shape.as_ptr().cast(), c_count(shape));
        let (steps, count) = (c_strides(shape, strides)?, strides.map_or(0, c_count));
        // SAFETY: the counts are the slices'.
        self.view(|source, view, error| unsafe {
            let offset = offset as i64;
            sys::tspan_tensor_as_strided(
                source, axes, ndim, dtype.0, steps, count, offset, view, error,
            )
        })
    }

    /// A writable tensor that takes over `bytes`, with a layout as for
    /// [`as_strided`](Self::as_strided). `Invalid` if they are too few for it.
    pub fn from_bytes(
        bytes: Vec<u8>,
        shape: &[usize],
        dtype: DType,
        strides: Option<&[isize]>,
        offset: usize,
    ) -> Result<Self> {
        let length = bytes.len();
        Self::from_vec(bytes, &[length])?.as_strided(
            shape,
            dtype,
            strides,
            c_index(offset) as isize,
        )
    }

    /// The offsets that cut axis 0 into sequences (Paddle's LoD), level by level. Usually empty.
    pub fn lod(&self) -> Vec<&[usize]> {
        let info = self.info();
        // SAFETY: the arrays have these lengths and live as long as the tensor. No offset is
        // negative, and `usize` has 64 bits.
        unsafe {
            let mut offsets = info.lod_offsets.cast::<usize>();
            let level = |&size| {
                let level = c_slice(offsets, size);
                offsets = offsets.add(level.len());
                level
            };
            c_slice(info.lod_sizes, info.lod_levels.into())
                .iter()
                .map(level)
                .collect()
        }
    }

    /// This tensor with another LoD, or with none. Each level starts at 0 and never decreases. The
    /// last ends at `shape[0]`, and any other at the number of the next level's sequences.
    pub fn with_lod(&self, levels: &[&[usize]]) -> Result<Self> {
        let sizes: Vec<_> = levels.iter().map(|level| level.len() as i64).collect();
        let offsets: Vec<_> = levels.concat().into_iter().map(c_index).collect();
        let (levels, count) = (c_count(&sizes), offsets.len() as i64);
        // SAFETY: the counts are the vectors'.
        self.view(|source, view, error| unsafe {
            sys::tspan_tensor_with_lod(
                source,
                sizes.as_ptr(),
                levels,
                offsets.as_ptr(),
                count,
                view,
                error,
            )
        })
    }
}
