//! The `ndarray` feature.

use std::mem::size_of;

use ndarray::{Array, ArrayD, ArrayViewD, ArrayViewMutD, Axis, Dimension, IxDyn};
use ndarray::{ArrayBase, RawData, ShapeBuilder, StrideShape};

use crate::{Element, Error, HostView, Loan, Owner, Plain, RawBuffer, Result, Tensor};

/// # Safety
/// `keep` puts the array out of reach until the owner that it gives is dropped.
unsafe fn import<T: Element, D: Dimension>(
    mut array: Array<T, D>,
    keep: impl FnOnce(Array<T, D>) -> Owner,
) -> Result<Tensor> {
    let (shape, data) = (array.raw_dim(), array.as_mut_ptr());
    let size = size_of::<T>() as isize;
    // The stride of an axis that is never stepped along may be any number.
    let strides: Vec<_> = array
        .strides()
        .iter()
        .map(|s| s.checked_mul(size).unwrap_or(0))
        .collect();
    let shape = shape.as_array_view();
    let dense = RawBuffer::new(data.cast(), T::DTYPE, shape.as_slice().unwrap_or_default());
    // SAFETY: the caller's promise; and moving an array does not move its items.
    unsafe {
        Tensor::from_buffer(
            &RawBuffer {
                strides: Some(&strides),
                ..dense
            },
            keep(array),
        )
    }
}

impl Tensor {
    /// A writable tensor that takes over `array`, with its address and strides.
    pub fn from_array<T: Element, D: Dimension + 'static>(array: Array<T, D>) -> Result<Self> {
        // SAFETY: the owner only ever drops the array.
        unsafe { import(array, Owner::new) }
    }

    /// As [`from_array`](Self::from_array), with a [`Loan`] that gets the array back afterwards.
    pub fn lend_array<T: Plain, D: Dimension + 'static>(
        array: Array<T, D>,
    ) -> Result<(Self, Loan<Array<T, D>>)> {
        let mut started = None;
        let keep = |array| {
            let (loan, owner) = Loan::start(array);
            started = Some(loan);
            owner
        };
        // SAFETY: a loan gives the array back only after its owner is dropped.
        let tensor = unsafe { import(array, keep) }?;
        Ok((tensor, started.expect("an import calls `keep`")))
    }

    /// Copies the items, from any device and layout, into a row-major array.
    pub fn to_array<T: Element>(&self) -> Result<ArrayD<T>> {
        ArrayD::from_shape_vec(self.shape(), self.to_vec()?).map_err(too_large)
    }
}

fn too_large(error: ndarray::ShapeError) -> Error {
    Error::refused(format!("ndarray cannot represent this shape: {error}"))
}

impl<T: Plain> HostView<T> {
    /// ndarray builds views from forward strides alone, so `build` is given those and the lowest
    /// address, and reversed axes are inverted afterwards. The tensor must have items.
    fn view_with<S: RawData>(
        &self,
        build: impl FnOnce(StrideShape<IxDyn>, *mut T) -> ArrayBase<S, IxDyn>,
    ) -> ArrayBase<S, IxDyn> {
        let (shape, strides) = (self.tensor().shape(), self.tensor().strides());
        let reversed = || (0..shape.len()).filter(|&axis| strides[axis] < 0);
        let back = reversed()
            .map(|axis| (shape[axis] - 1) as isize * strides[axis])
            .sum();
        let steps: Vec<_> = strides
            .iter()
            .map(|s| s.unsigned_abs() / size_of::<T>())
            .collect();
        let mut view = build(
            IxDyn(shape).strides(IxDyn(&steps)),
            self.first().wrapping_byte_offset(back),
        );
        reversed().for_each(|axis| view.invert_axis(Axis(axis)));
        view
    }

    /// The items as an array view, in any layout.
    ///
    /// # Safety
    /// As for [`as_slice`](Self::as_slice): nothing may write the memory while the view lives.
    pub unsafe fn as_array(&self) -> Result<ArrayViewD<'_, T>> {
        if self.tensor().is_empty() {
            return ArrayViewD::from_shape(self.tensor().shape(), &[]).map_err(too_large);
        }
        // SAFETY: the caller's promise, and the layout reaches the tensor's items and no others.
        Ok(self.view_with(|layout, lowest| unsafe { ArrayViewD::from_shape_ptr(layout, lowest) }))
    }

    /// The items as a mutable array view. `Refused` if the tensor is read-only, or if its strides
    /// could put two items at one address.
    ///
    /// # Safety
    /// As for [`as_mut_slice`](Self::as_mut_slice): nothing else may use the memory meanwhile.
    pub unsafe fn as_mut_array(&mut self) -> Result<ArrayViewMutD<'_, T>> {
        self.begin_write()?;
        if self.tensor().is_empty() {
            return ArrayViewMutD::from_shape(self.tensor().shape(), &mut []).map_err(too_large);
        }
        if may_overlap(self.tensor()) {
            return Err(Error::refused(
                "the tensor's items may overlap; write to a copy of it",
            ));
        }
        // SAFETY: the caller's promise, and the items are distinct.
        Ok(self
            .view_with(|layout, lowest| unsafe { ArrayViewMutD::from_shape_ptr(layout, lowest) }))
    }
}

/// False if each axis steps past all that the finer axes span.
fn may_overlap(tensor: &Tensor) -> bool {
    let steps = tensor.strides().iter().map(|stride| stride.unsigned_abs());
    let mut axes: Vec<_> = steps
        .zip(tensor.shape())
        .filter(|(_, &length)| length > 1)
        .collect();
    axes.sort_unstable();
    let spans =
        |span, &(step, length): &(usize, &usize)| (step > span).then(|| span + step * (length - 1));
    axes.iter().try_fold(0, spans).is_none()
}
