//! The arguments and results of a call by name.

use std::ffi::{c_void, CStr};
use std::{fmt, ptr::NonNull};

use crate::error::c_slice;
use crate::{
    sys, Bridge, Channel, DType, Error, Listener, Message, Object, Result, Stream, Tensor,
};

/// Rust code that a function may call, on any thread, until it returns. Its results are numbers.
/// An error or a panic in it makes the whole call fail.
pub type Callback<'a> = dyn Fn(Vec<Value>) -> Result<Vec<Value>> + Sync + 'a;

/// A borrowed argument. Most convert with `into()`.
#[derive(Clone, Copy)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Arg<'a> {
    /// A null pointer, where the signature allows one.
    Null,
    Int(i64),
    UInt(u64),
    Float(f64),
    Str(&'a str),
    Bytes(&'a [u8]),
    /// Bytes that the function writes.
    Buffer(&'a [std::cell::Cell<u8>]),
    DType(DType),
    Stream(&'a Stream),
    Tensor(&'a Tensor),
    Object(&'a Object),
    Bridge(Bridge),
    Channel(&'a Channel),
    Listener(&'a Listener),
    List(&'a [Arg<'a>]),
    Callback(&'a Callback<'a>),
    /// For [`Function::call_unchecked`](crate::Function::call_unchecked).
    Pointer(*mut c_void),
}

impl fmt::Debug for Arg<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value: &dyn fmt::Debug = match self {
            Self::Null => return f.write_str("Null"),
            Self::Callback(_) => return f.write_str("Callback"),
            Self::Int(value) => value,
            Self::UInt(value) => value,
            Self::Float(value) => value,
            Self::Str(value) => value,
            Self::Bytes(value) => value,
            Self::Buffer(value) => value,
            Self::DType(value) => value,
            Self::Stream(value) => value,
            Self::Tensor(value) => value,
            Self::Object(value) => value,
            Self::Bridge(value) => value,
            Self::Channel(value) => value,
            Self::Listener(value) => value,
            Self::List(value) => value,
            Self::Pointer(value) => value,
        };
        value.fmt(f)
    }
}

macro_rules! arg_from {
    ($($variant:ident: $($rust:ty),*;)*) => {$($(
        impl<'a> From<$rust> for Arg<'a> {
            #[inline]
            fn from(value: $rust) -> Self {
                Self::$variant(value.into())
            }
        }
    )*)*};
}

arg_from! {
    Int: bool, i32, i64, u32;
    UInt: u64;
    Float: f32, f64;
    Str: &'a str;
    Bytes: &'a [u8];
    DType: DType;
    Stream: &'a Stream;
    Tensor: &'a Tensor;
    Object: &'a Object;
    Bridge: Bridge;
    Channel: &'a Channel;
    Listener: &'a Listener;
    List: &'a [Arg<'a>];
}

impl From<usize> for Arg<'_> {
    fn from(value: usize) -> Self {
        Self::UInt(value as u64)
    }
}

impl<'a> From<&'a mut [u8]> for Arg<'a> {
    fn from(bytes: &'a mut [u8]) -> Self {
        Self::Buffer(std::cell::Cell::from_mut(bytes).as_slice_of_cells())
    }
}

/// The arguments of a call, each converted with `into()`. Brackets make a list.
///
/// ```
/// # let tensor = tensorspan::Tensor::from_vec(vec![1u8], &[1])?;
/// assert_eq!(tensorspan::args!["relu", 2, [&tensor, &tensor]].len(), 3);
/// # Ok::<(), tensorspan::Error>(())
/// ```
#[macro_export]
macro_rules! args {
    (@[$($done:expr),*]) => { &[$($done),*] as &[$crate::Arg<'_>] };
    (@[$($done:expr),*] [$($list:tt)*] $(, $($rest:tt)*)?) => {
        $crate::args!(@[$($done,)* $crate::Arg::List($crate::args![$($list)*])] $($($rest)*)?)
    };
    (@[$($done:expr),*] $next:expr $(, $($rest:tt)*)?) => {
        $crate::args!(@[$($done,)* $crate::Arg::from($next)] $($($rest)*)?)
    };
    ($($arguments:tt)*) => { $crate::args!(@[] $($arguments)*) };
}

/// An owned result.
#[derive(Debug, Default)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Value {
    /// A null pointer of any type.
    #[default]
    Null,
    /// A signed or 32-bit integer; or a stream's number, since nothing keeps that stream alive.
    Int(i64),
    UInt(u64),
    Float(f64),
    Str(String),
    Bytes(Vec<u8>),
    DType(DType),
    Tensor(Tensor),
    Object(Object),
    Bridge(Bridge),
    Channel(Channel),
    Listener(Listener),
    Message(Message),
    Pointer(*mut c_void),
    Bool(bool),
    /// From a function that is built for tvm-ffi.
    List(Vec<Value>),
}

impl Value {
    /// # Safety
    /// `value` is as the C library made it, and the caller owns any handle in it.
    pub(crate) unsafe fn take(value: &sys::tspan_ffi_value) -> Result<Self> {
        use sys::*;
        let (integer, pointer) = (value.integer, NonNull::new(value.pointer));
        Ok(match (value.r#type, pointer) {
            (TSPAN_FFI_I32 | TSPAN_FFI_U32 | TSPAN_FFI_I64 | TSPAN_FFI_STREAM, _) => {
                Self::Int(integer)
            }
            (TSPAN_FFI_BOOL, _) => Self::Bool(integer != 0),
            (TSPAN_FFI_LIST, _) => {
                // SAFETY: the caller's promise. Each is taken before any failure counts.
                let items: Vec<_> = unsafe {
                    c_slice(value.pointer.cast(), integer)
                        .iter()
                        .map(|item| Self::take(item))
                        .collect()
                };
                Self::List(items.into_iter().collect::<Result<_>>()?)
            }
            (TSPAN_FFI_U64, _) => Self::UInt(integer as u64),
            (TSPAN_FFI_F64, _) => Self::Float(value.real),
            (TSPAN_FFI_DTYPE, _) => {
                DType::from_raw(integer as u32).map_or(Self::Int(integer), Self::DType)
            }
            (TSPAN_FFI_BYTES, _) => {
                // SAFETY: the caller's promise.
                Self::Bytes(unsafe { c_slice(value.pointer.cast::<u8>(), integer) }.to_vec())
            }
            (TSPAN_FFI_NULL, _) | (_, None) => Self::Null,
            (TSPAN_FFI_STR, Some(text)) => {
                // SAFETY: the caller's promise.
                Self::Str(
                    unsafe { CStr::from_ptr(text.as_ptr().cast()) }
                        .to_string_lossy()
                        .into(),
                )
            }
            (TSPAN_FFI_TENSOR, Some(tensor)) => Self::Tensor(Tensor(tensor.cast())),
            (TSPAN_FFI_OBJECT, Some(raw)) => match NonNull::new(value.bridge) {
                Some(bridge) => Self::Object(Object {
                    raw,
                    bridge: Bridge(bridge),
                }),
                None => Self::Pointer(raw.as_ptr()),
            },
            (TSPAN_FFI_BRIDGE, Some(bridge)) => Self::Bridge(Bridge(bridge.cast())),
            (TSPAN_FFI_CHANNEL, Some(channel)) => Self::Channel(Channel(channel.cast())),
            (TSPAN_FFI_LISTENER, Some(listener)) => Self::Listener(Listener(listener.cast())),
            (TSPAN_FFI_MESSAGE, Some(message)) => {
                // SAFETY: the caller's promise.
                Self::Message(unsafe { Message::take(message.cast()) }?)
            }
            (_, Some(pointer)) => Self::Pointer(pointer.as_ptr()),
        })
    }

    /// The value as a `T`; `Invalid` if it is something else.
    pub fn get<T: FromValue>(self) -> Result<T> {
        T::from_value(self).map_err(|value| {
            Error::invalid(format!(
                "expected {}, but got {value:?}",
                std::any::type_name::<T>()
            ))
        })
    }
}

/// A type that a [`Value`] may hold.
pub trait FromValue: Sized {
    /// The content, or the value back if it holds something else.
    fn from_value(value: Value) -> Result<Self, Value>;
}

macro_rules! from_value {
    ($($variant:ident: $rust:ty),*) => {$(
        impl FromValue for $rust {
            #[inline]
            fn from_value(value: Value) -> Result<Self, Value> {
                match value {
                    Value::$variant(content) => Ok(content),
                    other => Err(other),
                }
            }
        }
    )*};
}

from_value!(Int: i64, UInt: u64, Float: f64, Str: String, Bytes: Vec<u8>, DType: DType);
from_value!(Tensor: Tensor, Object: Object, Bridge: Bridge, Pointer: *mut c_void);
from_value!(Bool: bool, List: Vec<Value>, Channel: Channel, Listener: Listener, Message: Message);

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: Value) -> Result<Self, Value> {
        match value {
            Value::Null => Ok(None),
            other => T::from_value(other).map(Some),
        }
    }
}

/// What a call gave: its return value, unless that is a status, and then each `out` parameter.
#[derive(Debug)]
pub struct Results(pub(crate) Vec<Value>);

impl Results {
    /// The only result, as a `T`.
    pub fn one<T: FromValue>(mut self) -> Result<T> {
        match self.0.len() {
            1 => self.0.swap_remove(0).get(),
            count => Err(Error::invalid(format!(
                "expected one result, but got {count}"
            ))),
        }
    }

    /// All of them.
    pub fn into_vec(self) -> Vec<Value> {
        self.0
    }
}
