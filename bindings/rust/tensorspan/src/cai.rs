//! The CUDA Array Interface.

use std::borrow::Cow;
use std::ffi::{c_char, c_void, CStr};

use crate::error::{c_count, c_slice, check};
use crate::import::c_strides;
use crate::{sys, DType, Error, Owner, Result, Tensor};

/// The `stream` entry of a [`Cai`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CaiStream {
    /// There is no such entry, as before version 3.
    #[default]
    Absent,
    /// It is `None`: nothing is pending.
    Idle,
    /// 1 for the legacy stream, 2 for the per-thread one, or a handle.
    Number(u64),
}

/// The entries of a `__cuda_array_interface__` dict.
#[derive(Clone, Debug)]
pub struct Cai<'a> {
    /// 0 to 3.
    pub version: i32,
    /// The item at index 0, ..., 0.
    pub data: *mut c_void,
    /// Whether writing is forbidden.
    pub readonly: bool,
    /// The length of each axis.
    pub shape: &'a [usize],
    /// The step along each axis in bytes; `None` for row-major.
    pub strides: Option<&'a [isize]>,
    /// The item type as NumPy spells it, such as `<f4`.
    pub typestr: Cow<'a, str>,
    /// Not in the dict: the real type behind a typestr such as `<V2`.
    pub dtype: Option<DType>,
    /// Where the producer's work is queued.
    pub stream: CaiStream,
}

impl Cai<'_> {
    fn to_raw(&self) -> Result<sys::tspan_cai> {
        let stream = match self.stream {
            CaiStream::Absent => sys::TSPAN_STREAM_UNSPECIFIED,
            CaiStream::Idle => sys::TSPAN_STREAM_HOST,
            CaiStream::Number(number) if number as i64 > 0 => number as i64,
            CaiStream::Number(number) => {
                return Err(Error::invalid(format!(
                    "the stream {number} is not allowed; the legacy default stream is 1"
                )))
            }
        };
        let mut cai = sys::tspan_cai {
            version: self.version,
            data: self.data,
            shape: self.shape.as_ptr().cast(),
            strides: c_strides(self.shape, self.strides)?,
            stream,
            ndim: c_count(self.shape),
            readonly: self.readonly.into(),
            dtype: self.dtype.map_or(0, DType::as_raw),
            ..Default::default()
        };
        if self.typestr.len() >= cai.typestr.len() || self.typestr.contains('\0') {
            return Err(Error::invalid(format!(
                "{:?} is not a typestr",
                self.typestr
            )));
        }
        for (slot, byte) in cai.typestr.iter_mut().zip(self.typestr.bytes()) {
            *slot = byte as c_char;
        }
        Ok(cai)
    }
}

impl Tensor {
    /// A tensor over the memory that `cai` describes. The driver is asked where that is.
    ///
    /// # Safety
    /// As for [`from_buffer`](Self::from_buffer). A stream that it names lives as long as `owner`.
    pub unsafe fn from_cai(cai: &Cai<'_>, owner: Owner) -> Result<Self> {
        let cai = cai.to_raw()?;
        // SAFETY: the caller's promise.
        owner.import(|owner, tensor, error| unsafe {
            sys::tspan_tensor_from_cai(&cai, owner, tensor, error)
        })
    }

    /// Describes GPU memory in version 2 or 3. Version 2 names no stream, so it waits for pending
    /// work.
    pub fn to_cai(&self, version: i32) -> Result<Cai<'_>> {
        let mut cai = sys::tspan_cai::default();
        // SAFETY: the tensor is alive.
        check(|error| unsafe {
            sys::tspan_tensor_to_cai(self.as_raw(), version, &mut cai, error)
        })?;
        let ndim = cai.ndim.into();
        // SAFETY: the axes live as long as the tensor, and the typestr ends with a NUL.
        let (shape, strides, typestr) = unsafe {
            let strides = (!cai.strides.is_null()).then(|| c_slice(cai.strides.cast(), ndim));
            (
                c_slice(cai.shape.cast(), ndim),
                strides,
                CStr::from_ptr(cai.typestr.as_ptr()),
            )
        };
        Ok(Cai {
            version: cai.version,
            data: cai.data,
            readonly: cai.readonly != 0,
            shape,
            strides,
            typestr: typestr.to_string_lossy().into_owned().into(),
            dtype: DType::from_raw(cai.dtype),
            stream: match cai.stream {
                sys::TSPAN_STREAM_UNSPECIFIED => CaiStream::Absent,
                ..=-1 => CaiStream::Idle,
                number => CaiStream::Number(number as u64),
            },
        })
    }
}
