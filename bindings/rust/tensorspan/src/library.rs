//! Functions and CUDA kernels that know nothing of tensorspan.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{self, NonNull};

use crate::error::{c_string, output};
use crate::{sys, Arg, Function, Result, Results};

/// A shared library, or a module of GPU code. It lives as long as the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Library(NonNull<sys::tspan_ffi_library>);

// SAFETY: any thread may use it.
unsafe impl Send for Library {}
// SAFETY: likewise.
unsafe impl Sync for Library {}

/// Loads a shared library, PTX, a cubin or a fatbin. The file is trusted as a linked library is. A
/// name with no slash is tried on the loader's path, and then in the current folder.
pub fn load(path: impl AsRef<Path>) -> Result<Library> {
    let path = c_string(path.as_ref().as_os_str().as_bytes())?;
    // SAFETY: the path is a live C string.
    output(|library, error| unsafe { sys::tspan_ffi_library_open(path.as_ptr(), library, error) })
        .map(Library)
}

type Lookup = unsafe extern "C" fn(
    *mut sys::tspan_ffi_library,
    *const std::ffi::c_char,
    *const std::ffi::c_char,
    *mut *const sys::tspan_ffi_function,
    *mut sys::tspan_error,
) -> i32;

impl Library {
    /// # Safety
    /// As for the public function that passes `lookup`.
    unsafe fn find(self, lookup: Lookup, name: &str, signature: Option<&str>) -> Result<Function> {
        let (name, signature) = (c_string(name)?, signature.map(c_string).transpose()?);
        let signature = signature
            .as_deref()
            .map_or(ptr::null(), |text| text.as_ptr());
        // SAFETY: the strings are alive, and the caller vouches for the function.
        unsafe {
            Function::fetch(|function, error| {
                lookup(self.0.as_ptr(), name.as_ptr(), signature, function, error)
            })
            .map(|function| function.vouched())
        }
    }

    /// A C function, with a signature such as `void(dim n, f32 a, mut array<f32, n> y)`. Each
    /// [call](Function::call) is checked against it, and may mix tensors with any framework's objects.
    ///
    /// # Safety
    /// The signature is true, and the function is safe to call, from any thread, with any arguments
    /// that fit it. It writes only the arrays marked `mut` or `out`, and keeps no pointer.
    pub unsafe fn function(self, name: &str, signature: &str) -> Result<Function> {
        // SAFETY: the caller's promise.
        unsafe { self.find(sys::tspan_ffi_library_function, name, Some(signature)) }
    }

    /// A function that is built for tvm-ffi, which needs no signature.
    ///
    /// # Safety
    /// It checks its own arguments, and writes no read-only tensor.
    pub unsafe fn tvm_function(self, name: &str) -> Result<Function> {
        // SAFETY: the caller's promise.
        unsafe { self.find(sys::tspan_ffi_library_function, name, None) }
    }

    /// A CUDA kernel, with a signature as for [`function`](Self::function).
    ///
    /// # Safety
    /// As for that, and the kernel stays within its arrays on every grid that it is launched on.
    pub unsafe fn kernel(self, name: &str, signature: &str) -> Result<Kernel> {
        // SAFETY: the caller's promise.
        let function = unsafe { self.find(sys::tspan_ffi_library_kernel, name, Some(signature)) }?;
        Ok(Kernel {
            function,
            shared_bytes: 0,
        })
    }
}

/// A CUDA kernel with its signature. It serves every GPU.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    function: Function,
    shared_bytes: u32,
}

impl Kernel {
    /// The same kernel, launched with this much dynamic shared memory.
    #[must_use]
    pub fn shared_bytes(self, shared_bytes: u32) -> Self {
        Self {
            shared_bytes,
            ..self
        }
    }

    /// Queues it on its first array's stream, which is ordered with those of the others. `grid` and
    /// `block` have one to three extents. The results are its `out` arrays.
    pub fn launch<const G: usize, const B: usize>(
        &self,
        grid: [u32; G],
        block: [u32; B],
        arguments: &[Arg<'_>],
    ) -> Result<Results> {
        self.with_geometry(grid, block, arguments, |all| self.function.call(all))
    }

    /// [`launch`](Self::launch) for a kernel that has a `ptr` parameter.
    ///
    /// # Safety
    /// What each pointer leads to is valid for the kernel until it has run.
    pub unsafe fn launch_unchecked<const G: usize, const B: usize>(
        &self,
        grid: [u32; G],
        block: [u32; B],
        arguments: &[Arg<'_>],
    ) -> Result<Results> {
        // SAFETY: the caller's promise.
        self.with_geometry(grid, block, arguments, |all| unsafe {
            self.function.call_unchecked(all)
        })
    }

    fn with_geometry<const G: usize, const B: usize>(
        &self,
        grid: [u32; G],
        block: [u32; B],
        arguments: &[Arg<'_>],
        call: impl FnOnce(&[Arg<'_>]) -> Result<Results>,
    ) -> Result<Results> {
        let (grid, block) = (grid.map(Arg::from), block.map(Arg::from));
        let geometry = [
            Arg::List(&grid),
            Arg::List(&block),
            self.shared_bytes.into(),
        ];
        call(&[arguments, &geometry].concat())
    }
}
