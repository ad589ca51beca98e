//! Errors, and the plumbing between C statuses and `Result`.

use std::ffi::{c_char, CStr, CString};
use std::mem::MaybeUninit;
use std::{fmt, io, ptr};

use crate::sys;

/// The result of any call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident = $status:ident,)*) => {
        /// The C library's statuses.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ErrorKind {
            $($(#[$doc])* $kind,)*
            /// A status from a later version of the library.
            Other,
        }

        impl ErrorKind {
            fn from_status(status: i32) -> Self {
                match status {
                    $(sys::$status => Self::$kind,)*
                    _ => Self::Other,
                }
            }

            pub(crate) fn status(self) -> i32 {
                match self {
                    $(Self::$kind => sys::$status,)*
                    Self::Other => sys::TSPAN_FRAMEWORK,
                }
            }
        }
    };
}

kinds! {
    /// A malformed argument or description.
    Invalid = TSPAN_INVALID,
    /// Well formed, but cannot be shared or represented as asked.
    Refused = TSPAN_REFUSED,
    /// The object is no tensor of this bridge.
    NotATensor = TSPAN_NOT_A_TENSOR,
    /// Out of host or GPU memory.
    NoMemory = TSPAN_NO_MEMORY,
    /// CUDA is missing or failed.
    Driver = TSPAN_DRIVER,
    /// The call would break a CUDA graph capture.
    Capturing = TSPAN_CAPTURING,
    /// No such bridge or function, or its plugin cannot be used.
    NotFound = TSPAN_NOT_FOUND,
    /// The framework behind a bridge is missing or failed.
    Framework = TSPAN_FRAMEWORK,
    /// A system call failed.
    System = TSPAN_SYSTEM,
    /// The time ran out; nothing was sent or lost.
    Timeout = TSPAN_TIMEOUT,
    /// The peer is gone.
    Closed = TSPAN_CLOSED,
    /// A signal arrived first. Only calls by name give this; channels try again.
    Interrupted = TSPAN_INTERRUPTED,
    /// The peer sent something that is not a valid message.
    Protocol = TSPAN_PROTOCOL,
}

/// Why a hand-over was `Refused`, where another request would mend that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(i32)]
pub enum Reason {
    /// The memory is on another device.
    Device = sys::TSPAN_REASON_DEVICE,
    /// It is byte-swapped, or lazily conjugated or negated.
    Encoding = sys::TSPAN_REASON_ENCODING,
    /// It has another layout.
    Strides = sys::TSPAN_REASON_STRIDES,
    /// It is not aligned.
    Alignment = sys::TSPAN_REASON_ALIGNMENT,
    /// It is read-only.
    Readonly = sys::TSPAN_REASON_READONLY,
    /// No other process can map it.
    NotShared = sys::TSPAN_REASON_NOT_SHARED,
    /// The framework has a limit of its own.
    Framework = sys::TSPAN_REASON_FRAMEWORK,
    /// The items have another type.
    DType = sys::TSPAN_REASON_DTYPE,
    /// The framework lacks their type.
    NoSuchDType = sys::TSPAN_REASON_NO_SUCH_DTYPE,
    /// The tensor needs gradients.
    Gradients = sys::TSPAN_REASON_GRADIENTS,
}

impl Reason {
    const ALL: [Self; 10] = [
        Self::Device,
        Self::Encoding,
        Self::Strides,
        Self::Alignment,
        Self::Readonly,
        Self::NotShared,
        Self::Framework,
        Self::DType,
        Self::NoSuchDType,
        Self::Gradients,
    ];

    /// The way out, for a call that takes a request.
    fn advice(self) -> &'static str {
        match self {
            Self::DType => "convert it with Request::convert, and allow the copy",
            Self::NoSuchDType => "convert it to another type with Request::convert",
            Self::Gradients => "import it with Request::detach, to share its values alone",
            _ => "allow a copy with Request::copy(CopyMode::IfNeeded)",
        }
    }

    /// The way out, for a call that takes none.
    fn advice_to_copy_first(self) -> &'static str {
        match self {
            Self::Device => "first move it with Tensor::copy and Request::device",
            Self::NotShared => "first copy it with Tensor::copy and Request::shared",
            Self::DType | Self::NoSuchDType => {
                "first convert it with Tensor::copy and Request::convert"
            }
            Self::Gradients => self.advice(),
            _ => "first copy it with Tensor::copy",
        }
    }
}

/// A failure, with a message that names the cause and the way out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    code: i32,
    message: Box<str>,
}

impl Error {
    /// An error of your own, for a [`Callback`](crate::Callback) to return.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            code: 0,
            message: message.into().into(),
        }
    }

    /// What sort of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The `CUresult` of a `Driver` error or the `errno` of a `System` one. For a refusal, see
    /// [`reason`](Self::reason).
    pub fn code(&self) -> i32 {
        self.code
    }

    /// Why it was `Refused`, if another request would mend that.
    pub fn reason(&self) -> Option<Reason> {
        let is_it =
            |&reason: &Reason| self.kind == ErrorKind::Refused && reason as i32 == self.code;
        Reason::ALL.into_iter().find(is_it)
    }

    /// Replaces the way out, which ends the message of a refusal that has a reason.
    #[cold]
    fn advise(mut self, advice: impl FnOnce(Reason) -> &'static str) -> Self {
        if let Some(reason) = self.reason() {
            let cause = self
                .message
                .rsplit_once(';')
                .map_or(&*self.message, |(cause, _)| cause);
            self.message = format!("{cause}; {}", advice(reason)).into();
        }
        self
    }

    /// For a call that takes no request.
    pub(crate) fn advise_a_copy_first(self) -> Self {
        self.advise(Reason::advice_to_copy_first)
    }

    /// For a send.
    pub(crate) fn advise_a_snapshot(self) -> Self {
        self.advise(|_| "send it with CopyMode::IfNeeded, or allocate it with Channel::empty")
    }

    /// Names the place in a tree where it happened.
    pub(crate) fn at(self, path: &str) -> Self {
        Self {
            message: format!("{path}: {}", self.message).into(),
            ..self
        }
    }

    #[cfg(feature = "cudarc")]
    pub(crate) fn driver(code: i32, message: String) -> Self {
        Self {
            code,
            ..Self::new(ErrorKind::Driver, message)
        }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn refused(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Refused, message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error.kind {
            ErrorKind::Invalid | ErrorKind::NotATensor => io::ErrorKind::InvalidInput,
            ErrorKind::Refused => io::ErrorKind::Unsupported,
            ErrorKind::NoMemory => io::ErrorKind::OutOfMemory,
            ErrorKind::NotFound => io::ErrorKind::NotFound,
            ErrorKind::System => Self::from_raw_os_error(error.code).kind(),
            ErrorKind::Timeout => io::ErrorKind::TimedOut,
            ErrorKind::Closed => io::ErrorKind::BrokenPipe,
            ErrorKind::Interrupted => io::ErrorKind::Interrupted,
            ErrorKind::Protocol => io::ErrorKind::InvalidData,
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

/// Runs a C call with an error buffer, of which only the first bytes are cleared.
#[inline]
pub(crate) fn check(call: impl FnOnce(*mut sys::tspan_error) -> i32) -> Result<()> {
    #[cold]
    unsafe fn read(status: i32, error: *const sys::tspan_error) -> Error {
        // SAFETY: `check` set the code and ended the message, and C leaves them so.
        let (code, message) = unsafe {
            (
                (*error).code,
                CStr::from_ptr(ptr::addr_of!((*error).message).cast()),
            )
        };
        let message = message.to_string_lossy().into();
        Error {
            kind: ErrorKind::from_status(status),
            code,
            message,
        }
        .advise(Reason::advice)
    }

    let mut buffer = MaybeUninit::<sys::tspan_error>::uninit();
    let error = buffer.as_mut_ptr();
    // SAFETY: the status, the code and the message's first bytes lie within the buffer.
    unsafe { error.cast::<[i32; 4]>().write([0; 4]) };
    match call(error) {
        sys::TSPAN_OK => Ok(()),
        // SAFETY: the buffer was prepared above.
        status => Err(unsafe { read(status, error) }),
    }
}

/// [`check`] for a call that gives a pointer.
#[inline]
pub(crate) fn output<T>(
    call: impl FnOnce(*mut *mut T, *mut sys::tspan_error) -> i32,
) -> Result<ptr::NonNull<T>> {
    let mut result = ptr::null_mut();
    check(|error| call(&mut result, error))?;
    ptr::NonNull::new(result).ok_or_else(|| Error::invalid("the call gave a null pointer"))
}

pub(crate) fn c_string(text: impl AsRef<[u8]>) -> Result<CString> {
    let text = text.as_ref();
    CString::new(text).map_err(|_| {
        Error::invalid(format!(
            "{:?} holds a NUL character",
            String::from_utf8_lossy(text)
        ))
    })
}

/// # Safety
/// `text` is null, or NUL-terminated and static.
pub(crate) unsafe fn static_str(text: *const c_char) -> &'static str {
    if text.is_null() {
        return "";
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }
        .to_str()
        .unwrap_or("(not UTF-8)")
}

/// Formats with one of the C functions that write a name; `None` if it has no name to give.
pub(crate) fn write_name(
    f: &mut fmt::Formatter<'_>,
    name_of: impl FnOnce(*mut c_char) -> i32,
) -> Option<fmt::Result> {
    let mut name = [0u8; sys::TSPAN_NAME_SIZE];
    if name_of(name.as_mut_ptr().cast()) != sys::TSPAN_OK {
        return None;
    }
    Some(f.pad(CStr::from_bytes_until_nul(&name).ok()?.to_str().ok()?))
}

/// `slice::from_raw_parts`, for C arrays that may be null when they are empty.
///
/// # Safety
/// As for that function, unless `count` is 0.
#[inline]
pub(crate) unsafe fn c_slice<'a, T>(items: *const T, count: i64) -> &'a [T] {
    match count {
        ..=0 => &[],
        // SAFETY: the caller's promise.
        _ => unsafe { std::slice::from_raw_parts(items, count as usize) },
    }
}

/// A length as C takes it. One that does not fit stays too large, and is refused there.
#[inline]
pub(crate) fn c_count<T>(items: &[T]) -> i32 {
    items.len().try_into().unwrap_or(i32::MAX)
}
