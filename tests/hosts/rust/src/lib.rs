//! What a CUDA program does for itself, on the real driver or the fake one: it makes streams and
//! queues work on them. All of it is on GPU 0.

use std::ffi::{c_char, c_int, c_void, CStr};
use std::sync::Arc;
use std::{mem, ptr, thread, time::Duration};

use tensorspan::{Stream, Tensor};

#[cfg(doctest)]
#[doc = include_str!("../../../../docs/rust.md")]
struct Manual;

type Handle = *mut c_void;

extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> Handle;
    fn dlsym(library: Handle, name: *const c_char) -> Handle;
}

fn symbol(name: &CStr) -> Handle {
    const RTLD_NOW: c_int = 2;
    // SAFETY: both names are C strings.
    unsafe {
        let driver = dlopen(c"libcuda.so.1".as_ptr(), RTLD_NOW);
        assert!(!driver.is_null(), "cannot load libcuda.so.1");
        dlsym(driver, name.as_ptr())
    }
}

/// Calls a driver function, which must succeed.
macro_rules! driver {
    ($name:literal($($argument:expr => $type:ty),*)) => {{
        let address = symbol($name);
        assert!(!address.is_null(), "the driver has no {:?}", $name);
        type Prototype = unsafe extern "C" fn($($type),*) -> c_int;
        // SAFETY: each use gives the function's prototype, and live handles and memory.
        let result = unsafe { mem::transmute::<Handle, Prototype>(address)($($argument),*) };
        assert_eq!(result, 0, "{:?}", $name);
    }};
}

/// Makes the GPU's primary context current, for the rest of the thread's life.
pub fn start_driver() {
    let (mut device, mut context) = (0, ptr::null_mut());
    driver!(c"cuInit"(0 => u32));
    driver!(c"cuDeviceGet"(&mut device => *mut c_int, 0 => c_int));
    driver!(c"cuDevicePrimaryCtxRetain"(&mut context => *mut Handle, device => c_int));
    driver!(c"cuCtxPushCurrent_v2"(context => Handle));
}

/// A count of the fake driver's; `None` on the real one.
pub fn fake_count(what: &CStr) -> Option<i64> {
    type Count = Option<unsafe extern "C" fn(*const c_char) -> i64>;
    // SAFETY: this is its prototype.
    unsafe {
        mem::transmute::<Handle, Count>(symbol(c"fake_cuda_count"))
            .map(|count| count(what.as_ptr()))
    }
}

/// A non-blocking stream, which holds `token` until it is destroyed.
pub fn new_stream(token: Arc<()>) -> Stream {
    struct Destroyer(usize, #[allow(dead_code)] Arc<()>);
    impl Drop for Destroyer {
        fn drop(&mut self) {
            driver!(c"cuStreamDestroy_v2"(self.0 => usize));
        }
    }
    const NON_BLOCKING: u32 = 1;
    let mut handle = ptr::null_mut();
    driver!(c"cuStreamCreate"(&mut handle => *mut Handle, NON_BLOCKING => u32));
    // SAFETY: only the owner destroys the stream.
    unsafe { Stream::from_cuda(0, handle, Destroyer(handle as usize, token)) }
}

/// Keeps a stream busy for a while. The fake driver's work never runs until it is waited for.
pub fn stall(stream: &Stream) {
    stall_for(stream, 500);
}

/// The same for a given time.
pub fn stall_for(stream: &Stream, milliseconds: u64) {
    extern "C" fn sleep(milliseconds: u64) {
        thread::sleep(Duration::from_millis(milliseconds));
    }
    if fake_count(c"calls").is_none() {
        let stream = stream.to_cuda().unwrap();
        driver!(c"cuLaunchHostFunc"(stream => Handle, sleep => extern "C" fn(u64), milliseconds => u64));
    }
}

/// Queues a copy between dense tensors behind tensorspan's back, as a kernel launch would be.
pub fn launch_copy(stream: &Stream, from: &Tensor, to: &Tensor) {
    assert_eq!(from.nbytes(), to.nbytes());
    let (stream, bytes) = (stream.to_cuda().unwrap(), to.nbytes());
    let (from, to) = (from.data_ptr(), to.data_ptr());
    driver!(c"cuMemcpyAsync"(to => Handle, from => Handle, bytes => usize, stream => Handle));
}

/// An array of functions that take a `$scene`, each with its name.
#[macro_export]
macro_rules! cases {
    ($scene:ty: $($case:ident,)*) => {
        [$((stringify!($case), $case as fn(&$scene) -> tensorspan::Result<()>)),*]
    };
}
