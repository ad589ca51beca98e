//! Declarations of `libtensorspan` and `libtensorspan_ffi`, under their C names. The headers give
//! the rules of each; the `tensorspan` crate is the safe interface.
//!
//! The build links the libraries in the folder `TENSORSPAN_LIB_DIR`, if that is set. Otherwise it
//! builds them, with the feature `vendored`, or else asks pkg-config.
//!
//! A struct that starts with `size` gains fields in later versions, as it does in C. End its
//! literal with `..Default::default()`.

#![no_std]
#![allow(non_camel_case_types)]

/// A type that C only ever points to.
macro_rules! opaque {
    ($name:ident) => {
        #[repr(C)]
        pub struct $name(
            [u8; 0],
            core::marker::PhantomData<(*mut u8, core::marker::PhantomPinned)>,
        );
    };
}

mod arrow;
mod batch;
mod bridge;
mod call;
mod dlpack;
mod ffi;
mod push;
mod share;
mod tensor;
mod tree;

pub use {arrow::*, batch::*, bridge::*, call::*, dlpack::*, ffi::*};
pub use {push::*, share::*, tensor::*, tree::*};

/// `default()` is the headers' "unspecified": all zero, but for `size`.
macro_rules! sized_default {
    ($($name:ident),*) => {$(
        impl Default for $name {
            #[inline]
            fn default() -> Self {
                // SAFETY: every field is a number, a raw pointer or an optional function.
                let zero: Self = unsafe { core::mem::zeroed() };
                Self { size: core::mem::size_of::<Self>() as u32, ..zero }
            }
        }
    )*};
}

sized_default!(
    tspan_bridge_table,
    tspan_buffer,
    tspan_cai,
    tspan_call,
    tspan_channel_options,
    tspan_ffi_options,
    tspan_launch,
    tspan_owner,
    tspan_request,
    tspan_stream_info
);

impl Default for tspan_ffi_value {
    /// A value of the type `TSPAN_FFI_NULL`.
    #[inline]
    fn default() -> Self {
        // SAFETY: every field is a number or a raw pointer.
        unsafe { core::mem::zeroed() }
    }
}

impl Default for tspan_node {
    /// A node of the kind `TSPAN_NODE_NONE`.
    #[inline]
    fn default() -> Self {
        // SAFETY: every field is a number or a raw pointer.
        let zero: Self = unsafe { core::mem::zeroed() };
        Self {
            kind: TSPAN_NODE_NONE,
            ..zero
        }
    }
}
