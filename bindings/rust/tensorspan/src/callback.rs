//! Rust closures as C functions, for the length of one call.

use std::ffi::{c_char, c_void};
use std::ptr::{self, NonNull};

use crate::error::{c_slice, check, output};
use crate::function::encode_plain;
use crate::owner::contain;
use crate::{sys, Arg, Callback, Error, ErrorKind, Result, Value};

pub(crate) struct Closure(pub NonNull<sys::tspan_ffi_closure>);

impl Closure {
    /// # Safety
    /// `signature` is a C string, and `callback` stays where it is until the closure is dropped.
    pub unsafe fn new(signature: *const c_char, callback: &&Callback<'_>) -> Result<Self> {
        let context = ptr::from_ref(callback).cast_mut().cast();
        // SAFETY: the caller's promise.
        let closure = output(|closure, error| unsafe {
            sys::tspan_ffi_closure_new(signature, Some(handle), context, 0, closure, error)
        });
        closure.map(Self)
    }

    /// Its first failure, which a function may not have passed on.
    pub fn outcome(&self) -> Result<()> {
        // SAFETY: the closure is alive.
        check(|error| unsafe { sys::tspan_ffi_closure_check(self.0.as_ptr(), error) })
    }
}

impl Drop for Closure {
    fn drop(&mut self) {
        // SAFETY: the call that borrowed it has returned.
        unsafe { sys::tspan_ffi_closure_free(self.0.as_ptr()) }
    }
}

/// # Safety
/// `argument` is one that the C library gave to a handler.
unsafe fn own(argument: &sys::tspan_ffi_value) -> Result<Value> {
    // SAFETY: a tensor is the one handle that a callback is lent, and it is retained.
    unsafe {
        if argument.r#type == sys::TSPAN_FFI_TENSOR {
            sys::tspan_tensor_retain(argument.pointer.cast());
        }
        Value::take(argument)
    }
}

fn encode_result(result: &Value) -> Result<sys::tspan_ffi_value> {
    Ok(encode_plain(&match *result {
        Value::Null => Arg::Null,
        Value::Bool(value) => value.into(),
        Value::Int(value) => Arg::Int(value),
        Value::UInt(value) => Arg::UInt(value),
        Value::Float(value) => Arg::Float(value),
        Value::DType(value) => Arg::DType(value),
        _ => {
            return Err(Error::invalid(format!(
                "a callback can give numbers, not {result:?}"
            )))
        }
    }))
}

fn describe(failure: &Error) -> sys::tspan_error {
    let mut error = sys::tspan_error {
        status: failure.kind().status(),
        code: failure.code(),
        message: [0; 1016],
    };
    let room = error.message.len() - 1;
    for (slot, byte) in error.message[..room]
        .iter_mut()
        .zip(failure.to_string().bytes())
    {
        *slot = byte as c_char;
    }
    error
}

unsafe extern "C" fn handle(
    context: *mut c_void,
    arguments: *const sys::tspan_ffi_value,
    argument_count: i32,
    results: *mut sys::tspan_ffi_value,
    result_count: i32,
    error: *mut sys::tspan_error,
) -> i32 {
    // SAFETY: the context is the one from `Closure::new`, and the arrays have these lengths.
    let run = || unsafe {
        let arguments = c_slice(arguments, argument_count.into())
            .iter()
            .map(|value| own(value));
        let given = (*context.cast::<&Callback<'_>>())(arguments.collect::<Result<_>>()?)?;
        if given.len() != result_count as usize {
            let count = given.len();
            return Err(Error::invalid(format!(
                "the callback gave {count} results, not {result_count}"
            )));
        }
        for (at, result) in given.iter().enumerate() {
            results.add(at).write(encode_result(result)?);
        }
        Ok(())
    };
    let panicked = || Err(Error::new(ErrorKind::Framework, "the callback panicked"));
    match contain(run).unwrap_or_else(panicked) {
        Ok(()) => sys::TSPAN_OK,
        Err(failure) => {
            // SAFETY: a handler is always given an error buffer.
            unsafe { error.write(describe(&failure)) };
            failure.kind().status()
        }
    }
}
