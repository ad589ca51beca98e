//! Tensors over borrowed slices, for the length of a closure.

use std::time::{Duration, Instant};
use std::{io::Write, process, sync::Arc, thread};

use crate::import::require_count;
use crate::owner::Keeper;
use crate::{collect_all, Element, Owner, Plain, Python, RawBuffer, Result, Tensor};

/// How long the end of a scope waits for holders on other threads.
const GRACE: Duration = Duration::from_secs(5);

/// Dropping it, also in a panic, returns only once the owner that shares its count is gone.
struct Scope(Arc<()>);

impl Scope {
    fn has_ended(&mut self) -> bool {
        Arc::get_mut(&mut self.0).is_some()
    }

    #[cold]
    fn wait(&mut self) {
        collect_all();
        if !self.has_ended() {
            // A reference cycle in Python may be the last holder.
            let _ = Python::running()
                .and_then(|python| python.import("gc")?.call_method("collect", [], []));
        }
        let start = Instant::now();
        while !self.has_ended() {
            if start.elapsed() > GRACE {
                let _ = writeln!(
                    std::io::stderr(),
                    "tensorspan: a borrowed slice is still held after its scope, by a Tensor or a \
                     framework's object; drop those inside the closure, or use Tensor::lend"
                );
                process::abort();
            }
            thread::sleep(Duration::from_millis(1));
            collect_all();
        }
    }
}

impl Drop for Scope {
    #[inline]
    fn drop(&mut self) {
        if !self.has_ended() {
            self.wait();
        }
    }
}

/// # Safety
/// `buffer` meets the rules of [`Tensor::from_buffer`] until this returns.
unsafe fn scoped<R>(
    buffer: &RawBuffer<'_>,
    describe: impl FnOnce(Owner) -> Owner,
    body: impl FnOnce(&Tensor) -> Result<R>,
) -> Result<R> {
    let scope = Scope(Arc::default());
    let owner = describe(Owner::from_keeper(Keeper::shared(scope.0.clone())));
    // SAFETY: the caller's promise; and `scope`, which is dropped last, outlasts the owner.
    let tensor = unsafe { Tensor::from_buffer(buffer, owner) }?;
    body(&tensor)
}

impl Tensor {
    /// Runs `body` on a read-only, row-major tensor over `items`, at the same address.
    ///
    /// # Aborts
    /// Everything that shares the memory must be dropped inside `body`, since the borrow ends with
    /// it. This waits for pending GPU work, and up to 5 seconds for other threads. If there is
    /// still a holder then, it aborts the process. [`lend`](Self::lend) has no such limit.
    pub fn with_slice<T: Element, R>(
        items: &[T],
        shape: &[usize],
        body: impl FnOnce(&Tensor) -> Result<R>,
    ) -> Result<R> {
        require_count(items.len(), shape)?;
        let buffer = RawBuffer::new(items.as_ptr().cast_mut().cast(), T::DTYPE, shape);
        // SAFETY: the slice fits the shape, and the tensor is read-only.
        unsafe { scoped(&buffer, Owner::readonly, body) }
    }

    /// As [`with_slice`](Self::with_slice), with a writable tensor.
    pub fn with_slice_mut<T: Plain, R>(
        items: &mut [T],
        shape: &[usize],
        body: impl FnOnce(&Tensor) -> Result<R>,
    ) -> Result<R> {
        require_count(items.len(), shape)?;
        let buffer = RawBuffer::new(items.as_mut_ptr().cast(), T::DTYPE, shape);
        // SAFETY: the slice fits the shape, and is borrowed exclusively.
        unsafe { scoped(&buffer, |owner| owner, body) }
    }
}
