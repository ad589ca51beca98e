//! Calls by name, through libffi.

use std::ffi::{c_void, CString};
use std::{fmt, ptr};

use crate::callback::Closure;
use crate::error::{c_count, c_slice, c_string, check, output, static_str};
use crate::sys::{self, tspan_ffi_parameter as Parameter, tspan_ffi_value as Raw};
use crate::{Arg, Error, Result, Results, Tensor, Value};

/// A function of the C library, a bridge or a [`Library`](crate::Library), with its call prepared. It lives as long as the
/// process.
#[derive(Clone, Copy)]
pub struct Function {
    raw: ptr::NonNull<sys::tspan_ffi_function>,
    info: &'static sys::tspan_ffi_info,
    /// Whether it is safe to call with any arguments that fit its signature.
    is_trusted: bool,
}

// SAFETY: it is immutable, and any thread may call it.
unsafe impl Send for Function {}
// SAFETY: likewise.
unsafe impl Sync for Function {}

impl Function {
    pub(crate) fn fetch(
        fetch: impl FnOnce(*mut *const sys::tspan_ffi_function, *mut sys::tspan_error) -> i32,
    ) -> Result<Self> {
        let raw =
            output::<sys::tspan_ffi_function>(|function, error| fetch(function.cast(), error))?;
        // SAFETY: a function that was found, and its description, live as long as the process.
        let info = unsafe { &*sys::tspan_ffi_describe(raw.as_ptr()) };
        Ok(Self {
            raw,
            info,
            is_trusted: !info.bridge.is_null(),
        })
    }

    /// # Safety
    /// It is safe to call with any arguments that fit its signature.
    pub(crate) unsafe fn vouched(self) -> Self {
        Self {
            is_trusted: true,
            ..self
        }
    }

    pub(crate) fn find(bridge: *mut sys::tspan_bridge, name: &str) -> Result<Self> {
        let name = c_string(name)?;
        // SAFETY: `bridge` is null or loaded.
        Self::fetch(|function, error| unsafe {
            sys::tspan_ffi_find(bridge, name.as_ptr(), function, error)
        })
    }

    pub(crate) fn list(bridge: *mut sys::tspan_bridge) -> Result<Vec<Self>> {
        // SAFETY: `bridge` is null or loaded.
        unsafe {
            (0..sys::tspan_ffi_count(bridge))
                .map(|at| {
                    Self::fetch(|function, error| sys::tspan_ffi_at(bridge, at, function, error))
                })
                .collect()
        }
    }

    /// One of the C library's own functions, such as `tspan_stream_query`.
    pub fn core(name: &str) -> Result<Self> {
        Self::find(ptr::null_mut(), name)
    }

    /// All of those.
    pub fn all_core() -> Result<Vec<Self>> {
        Self::list(ptr::null_mut())
    }

    /// Its name.
    pub fn name(&self) -> &'static str {
        // SAFETY: the text is static.
        unsafe { static_str(self.info.name) }
    }

    /// Its signature, such as `status(str path, out object model, error)`.
    pub fn signature(&self) -> &'static str {
        // SAFETY: the text is static.
        unsafe { static_str(self.info.signature) }
    }

    /// What it does, in a line.
    pub fn summary(&self) -> &'static str {
        // SAFETY: the text is static.
        unsafe { static_str(self.info.summary) }
    }

    /// Whether its one parameter is the list of the caller's arguments.
    fn is_variadic(&self) -> bool {
        self.info.flags & sys::TSPAN_FFI_VARIADIC != 0
    }

    fn parameters(&self) -> &'static [Parameter] {
        // SAFETY: the description has this many, and is static.
        unsafe { c_slice(self.info.arguments, self.info.argument_count.into()) }
    }

    /// Calls it, once the count, types and ranges of the arguments are checked.
    ///
    /// What cannot be checked is `Refused` here, and left to
    /// [`call_unchecked`](Self::call_unchecked): a `ptr` parameter, a bare number for a stream, an
    /// `own` parameter other than a tensor, and the C library's own functions.
    pub fn call(&self, arguments: &[Arg<'_>]) -> Result<Results> {
        let list = [Arg::List(arguments)];
        let given = if self.is_variadic() { &list } else { arguments };
        let mut pairs = self.parameters().iter().zip(given);
        if !self.is_trusted || !pairs.all(|(wanted, given)| can_check(wanted, given)) {
            return Err(Error::refused(format!(
                "{self:?} may use a raw pointer, stream or descriptor, or take a borrowed value; \
                 use call_unchecked"
            )));
        }
        // SAFETY: every argument is a live value of the type that its signature declares.
        unsafe { self.call_unchecked(arguments) }
    }

    /// Calls any function. The count, types and ranges of the arguments are still checked.
    ///
    /// # Safety
    /// Pointers, descriptors and streams given as numbers must meet the C function's own rules, and
    /// any tensor that it makes must meet those of [`Tensor::from_raw`]. If it succeeds, an object,
    /// channel or listener given for an `own` parameter must be forgotten, not used or dropped.
    pub unsafe fn call_unchecked(&self, arguments: &[Arg<'_>]) -> Result<Results> {
        /// A variadic function's result, and the items or bytes that it points to.
        const VARIADIC_ROOM: usize = 33;
        // SAFETY: the caller's promise.
        unsafe {
            match self.is_variadic() {
                false => self.invoke(arguments, self.info.result_count as usize),
                true => self.invoke(&[Arg::List(arguments)], VARIADIC_ROOM),
            }
        }
    }

    /// # Safety
    /// As for [`call_unchecked`](Self::call_unchecked).
    unsafe fn invoke(&self, arguments: &[Arg<'_>], result_room: usize) -> Result<Results> {
        const FEW: usize = 6;
        let (given, count) = (arguments.len(), arguments.len() + result_room);
        let (mut few, mut many) = ([Raw::default(); FEW], Vec::new());
        let values = few.get_mut(..count).unwrap_or_else(|| {
            many.resize(count, Raw::default());
            &mut many
        });
        let (inputs, outputs) = values.split_at_mut(given);
        let mut frame = Frame::default();
        for ((input, argument), parameter) in
            inputs.iter_mut().zip(arguments).zip(self.parameters())
        {
            *input = frame.encode(argument, parameter)?;
        }

        // SAFETY: the caller's promise; and the arguments and the frame outlive the call.
        let status = check(|error| unsafe {
            let (results, capacity) = (outputs.as_mut_ptr(), c_count(outputs));
            sys::tspan_ffi_call(
                self.raw.as_ptr(),
                inputs.as_ptr(),
                c_count(inputs),
                results,
                capacity,
                error,
            )
        });
        let mut failure = frame.closures.iter().try_for_each(Closure::outcome);
        let outputs = &outputs[..self.info.result_count as usize];
        let mut results = Vec::with_capacity(outputs.len());
        if status.is_ok() {
            frame.given_away.drain(..).for_each(std::mem::forget);
            for output in outputs {
                // SAFETY: the results are ours. Each is taken, so that a failure leaks none.
                match unsafe { Value::take(output) } {
                    Ok(result) => results.push(result),
                    Err(error) => failure = Err(error),
                }
            }
        }
        failure
            .and(status.map_err(Error::advise_a_copy_first))
            .map(|()| Results(results))
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name(), self.signature())
    }
}

fn is_taken(parameter: &Parameter) -> bool {
    parameter.flags & sys::TSPAN_FFI_OWNED != 0
}

/// The parameter that each item of a list is given for.
fn item_of(list: &Parameter) -> Parameter {
    Parameter {
        r#type: match list.r#type {
            sys::TSPAN_FFI_ANY => sys::TSPAN_FFI_ANY,
            _ => list.item_type,
        },
        ..*list
    }
}

#[inline]
fn can_check(parameter: &Parameter, argument: &Arg<'_>) -> bool {
    match argument {
        _ if parameter.r#type == sys::TSPAN_FFI_PTR => false,
        Arg::List(items) => items
            .iter()
            .all(|item| can_check(&item_of(parameter), item)),
        Arg::Int(_) | Arg::UInt(_) | Arg::Float(_) | Arg::DType(_) => {
            parameter.r#type != sys::TSPAN_FFI_STREAM
        }
        Arg::Pointer(_) => parameter.r#type != sys::TSPAN_FFI_ANY,
        Arg::Object(_) | Arg::Channel(_) | Arg::Listener(_) => !is_taken(parameter),
        _ => true,
    }
}

fn number(r#type: i32, integer: i64) -> Raw {
    Raw {
        r#type,
        integer,
        ..Raw::default()
    }
}

fn span<T>(r#type: i32, pointer: *const T, count: usize) -> Raw {
    Raw {
        pointer: pointer.cast::<c_void>().cast_mut(),
        ..number(r#type, count as i64)
    }
}

/// An argument that needs no storage; null for any other.
#[inline]
pub(crate) fn encode_plain(argument: &Arg<'_>) -> Raw {
    match *argument {
        Arg::Int(value) => number(sys::TSPAN_FFI_I64, value),
        Arg::UInt(value) => number(sys::TSPAN_FFI_U64, value as i64),
        Arg::Float(real) => Raw {
            real,
            ..number(sys::TSPAN_FFI_F64, 0)
        },
        Arg::DType(dtype) => number(sys::TSPAN_FFI_DTYPE, dtype.0.into()),
        Arg::Stream(stream) => number(sys::TSPAN_FFI_STREAM, stream.raw),
        Arg::Bytes(bytes) => span(sys::TSPAN_FFI_BYTES, bytes.as_ptr(), bytes.len()),
        Arg::Buffer(bytes) => span(sys::TSPAN_FFI_BUFFER, bytes.as_ptr(), bytes.len()),
        Arg::Tensor(tensor) => span(sys::TSPAN_FFI_TENSOR, tensor.as_raw(), 0),
        Arg::Object(object) => Raw {
            bridge: object.bridge.as_raw(),
            ..span(sys::TSPAN_FFI_OBJECT, object.as_raw(), 0)
        },
        Arg::Bridge(bridge) => span(sys::TSPAN_FFI_BRIDGE, bridge.as_raw(), 0),
        Arg::Channel(channel) => span(sys::TSPAN_FFI_CHANNEL, channel.0.as_ptr(), 0),
        Arg::Listener(listener) => span(sys::TSPAN_FFI_LISTENER, listener.0.as_ptr(), 0),
        Arg::Pointer(pointer) => span(sys::TSPAN_FFI_PTR, pointer, 0),
        Arg::Null | Arg::Str(_) | Arg::List(_) | Arg::Callback(_) => Raw::default(),
    }
}

/// What the encoded arguments of one call point to.
#[derive(Default)]
struct Frame {
    strings: Vec<CString>,
    lists: Vec<Vec<Raw>>,
    closures: Vec<Closure>,
    /// The extra references of tensors that the function takes.
    given_away: Vec<Tensor>,
}

impl Frame {
    #[inline]
    fn encode(&mut self, argument: &Arg<'_>, parameter: &Parameter) -> Result<Raw> {
        match argument {
            Arg::Str(text) if parameter.r#type == sys::TSPAN_FFI_BYTES => {
                return Ok(encode_plain(&Arg::Bytes(text.as_bytes())));
            }
            Arg::Str(text) => {
                self.strings.push(c_string(text)?);
                return Ok(span(
                    sys::TSPAN_FFI_STR,
                    self.strings[self.strings.len() - 1].as_ptr(),
                    0,
                ));
            }
            Arg::List(items) => return self.encode_list(items, parameter),
            Arg::Callback(callback) => return self.encode_callback(callback, parameter),
            Arg::Tensor(tensor) if is_taken(parameter) => {
                self.given_away.push(Tensor::clone(tensor))
            }
            _ => {}
        }
        Ok(encode_plain(argument))
    }

    fn encode_list(&mut self, items: &[Arg<'_>], parameter: &Parameter) -> Result<Raw> {
        let each = item_of(parameter);
        let items: Vec<_> = items
            .iter()
            .map(|item| self.encode(item, &each))
            .collect::<Result<_>>()?;
        let list = span(sys::TSPAN_FFI_LIST, items.as_ptr(), items.len());
        self.lists.push(items);
        Ok(list)
    }

    fn encode_callback(
        &mut self,
        callback: &&crate::Callback<'_>,
        parameter: &Parameter,
    ) -> Result<Raw> {
        if parameter.r#type != sys::TSPAN_FFI_CALLBACK {
            return Err(Error::invalid(
                "a callback was given for a parameter that takes none",
            ));
        }
        // SAFETY: `callback` lies in the caller's arguments, which outlive the frame.
        let closure = unsafe { Closure::new(parameter.detail, callback) }?;
        let value = span(sys::TSPAN_FFI_CALLBACK, closure.0.as_ptr(), 0);
        self.closures.push(closure);
        Ok(value)
    }
}
