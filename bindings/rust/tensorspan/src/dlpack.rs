//! DLPack, in its versioned and legacy forms.

use std::{mem, ptr::NonNull};

use crate::{sys, Owner, Request, Result, Tensor};

macro_rules! managed_tensor {
    (
        $(#[$doc:meta])* $name:ident($c:ident),
        $from:ident = $import:ident,
        $to:ident = $export:ident
    ) => {
        $(#[$doc])*
        #[derive(Debug)]
        pub struct $name(NonNull<sys::$c>);

        // SAFETY: its deleter may run on any thread.
        unsafe impl Send for $name {}
        // SAFETY: a shared reference gives only the raw pointer.
        unsafe impl Sync for $name {}

        impl $name {
            /// Takes over a struct from another library; `None` for a null pointer.
            ///
            /// # Safety
            /// The caller owns the struct. Its description is true, and its deleter may run on any
            /// thread. Until that has run no Rust reference may point into the memory, except a
            /// shared one if the struct says that it is read-only.
            pub unsafe fn from_raw(managed: *mut sys::$c) -> Option<Self> {
                NonNull::new(managed).map(Self)
            }

            /// The struct, borrowed.
            pub fn as_raw(&self) -> *mut sys::$c {
                self.0.as_ptr()
            }

            /// The struct, whose deleter the new owner calls once.
            pub fn into_raw(self) -> *mut sys::$c {
                mem::ManuallyDrop::new(self).as_raw()
            }
        }

        impl Drop for $name {
            fn drop(&mut self) {
                // SAFETY: the struct is ours, and every version has its deleter in this place.
                unsafe {
                    if let Some(deleter) = (*self.as_raw()).deleter {
                        deleter(self.as_raw());
                    }
                }
            }
        }

        impl Tensor {
            /// A tensor over the struct's memory. The struct keeps that alive, so `owner` need only
            /// name the stream. A struct that is refused is dropped.
            pub fn $from(managed: $name, owner: Owner) -> Result<Self> {
                // SAFETY: the struct is ours, and is forgotten once C has taken it.
                let tensor = owner.import(|owner, tensor, error| unsafe {
                    sys::$import(managed.as_raw(), owner, tensor, error)
                })?;
                mem::forget(managed);
                Ok(tensor)
            }

            /// A hand-over, as by [`require`](Self::require), to this struct.
            pub fn $to(&self, request: &Request) -> Result<$name> {
                // SAFETY: the tensor is alive.
                let managed = request.submit(|request, managed, error| unsafe {
                    sys::$export(self.as_raw(), request, managed, error)
                });
                managed.map($name)
            }
        }
    };
}

managed_tensor! {
    /// An owned `DLManagedTensorVersioned`. Dropping it calls its deleter.
    Dlpack(DLManagedTensorVersioned),
    from_dlpack = tspan_tensor_from_dlpack,
    to_dlpack = tspan_tensor_to_dlpack
}

managed_tensor! {
    /// An owned `DLManagedTensor`, which cannot say "read-only". Dropping it calls its deleter.
    LegacyDlpack(DLManagedTensor),
    from_legacy_dlpack = tspan_tensor_from_dlpack_legacy,
    to_legacy_dlpack = tspan_tensor_to_dlpack_legacy
}
