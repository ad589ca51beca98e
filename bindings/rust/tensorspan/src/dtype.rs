//! Item types, and the Rust types that stand for them.

use std::{fmt, ptr, str::FromStr};

use crate::error::{c_string, check, write_name};
use crate::{sys, Error, Result};

/// An item type. It prints and parses as a name such as `float32`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct DType(pub(crate) sys::tspan_dtype);

macro_rules! dtypes {
    ($($name:ident = $raw:ident,)*) => {
        #[allow(missing_docs)]
        impl DType {
            $(pub const $name: Self = Self(sys::$raw);)*
        }
    };
}

dtypes! {
    BOOL = TSPAN_BOOL,
    INT8 = TSPAN_INT8,
    INT16 = TSPAN_INT16,
    INT32 = TSPAN_INT32,
    INT64 = TSPAN_INT64,
    UINT8 = TSPAN_UINT8,
    UINT16 = TSPAN_UINT16,
    UINT32 = TSPAN_UINT32,
    UINT64 = TSPAN_UINT64,
    FLOAT16 = TSPAN_FLOAT16,
    FLOAT32 = TSPAN_FLOAT32,
    FLOAT64 = TSPAN_FLOAT64,
    BFLOAT16 = TSPAN_BFLOAT16,
    COMPLEX32 = TSPAN_COMPLEX32,
    COMPLEX64 = TSPAN_COMPLEX64,
    COMPLEX128 = TSPAN_COMPLEX128,
    FLOAT8_E3M4 = TSPAN_FLOAT8_E3M4,
    FLOAT8_E4M3 = TSPAN_FLOAT8_E4M3,
    FLOAT8_E4M3B11FNUZ = TSPAN_FLOAT8_E4M3B11FNUZ,
    FLOAT8_E4M3FN = TSPAN_FLOAT8_E4M3FN,
    FLOAT8_E4M3FNUZ = TSPAN_FLOAT8_E4M3FNUZ,
    FLOAT8_E5M2 = TSPAN_FLOAT8_E5M2,
    FLOAT8_E5M2FNUZ = TSPAN_FLOAT8_E5M2FNUZ,
    FLOAT8_E8M0FNU = TSPAN_FLOAT8_E8M0FNU,
    FLOAT4_E2M1FN_X2 = TSPAN_FLOAT4_E2M1FN_X2,
}

impl DType {
    /// Bytes in one item.
    pub fn size(self) -> usize {
        // SAFETY: any number is allowed.
        unsafe { sys::tspan_dtype_size(self.0) as usize }
    }

    /// The type for the C library's number, if it carries that type.
    pub fn from_raw(raw: sys::tspan_dtype) -> Option<Self> {
        Some(Self(raw)).filter(|dtype| dtype.size() != 0)
    }

    /// The C library's number for it.
    pub fn as_raw(self) -> sys::tspan_dtype {
        self.0
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: `name` has room for any name.
        write_name(f, |name| unsafe {
            sys::tspan_dtype_name(self.0, name, ptr::null_mut())
        })
        .unwrap_or_else(|| write!(f, "{:#x}", self.0))
    }
}

impl fmt::Debug for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let (name, mut dtype) = (c_string(name)?, 0);
        // SAFETY: the pointers are to live values.
        check(|error| unsafe { sys::tspan_dtype_parse(name.as_ptr(), &mut dtype, error) })?;
        Ok(Self(dtype))
    }
}

/// A complex item, laid out as in C and `num_complex`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Complex<T> {
    /// The real part.
    pub re: T,
    /// The imaginary part.
    pub im: T,
}

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that a tensor's items can have.
pub trait Element: sealed::Sealed + Copy + Send + Sync + 'static {
    /// Its item type.
    const DTYPE: DType;
}

/// An [`Element`] of which any bits are a value: all but `bool`. Only these can be used in place
/// after foreign code has had the memory.
pub trait Plain: Element {}

impl sealed::Sealed for bool {}

impl Element for bool {
    const DTYPE: DType = DType::BOOL;
}

macro_rules! plain {
    ($($rust:ty = $dtype:ident),*) => {$(
        impl sealed::Sealed for $rust {}
        impl Plain for $rust {}
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

plain!(i8 = INT8, i16 = INT16, i32 = INT32, i64 = INT64);
plain!(u8 = UINT8, u16 = UINT16, u32 = UINT32, u64 = UINT64);
plain!(f32 = FLOAT32, f64 = FLOAT64);
plain!(Complex<f32> = COMPLEX64, Complex<f64> = COMPLEX128);
#[cfg(feature = "half")]
plain!(half::f16 = FLOAT16, half::bf16 = BFLOAT16, Complex<half::f16> = COMPLEX32);

/// Makes values of copied bits: a foreign `bool` may be any byte.
///
/// # Safety
/// `items` points to `count` items' worth of initialised bytes that nothing else uses.
#[inline]
pub(crate) unsafe fn normalise<T: Element>(items: *mut T, count: usize) {
    if T::DTYPE == DType::BOOL {
        // SAFETY: the caller's promise, and a `bool` is one byte.
        for byte in unsafe { std::slice::from_raw_parts_mut(items.cast::<u8>(), count) } {
            *byte = u8::from(*byte != 0);
        }
    }
}
