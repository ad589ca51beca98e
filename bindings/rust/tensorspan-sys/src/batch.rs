//! `tensorspan_batch.h`

use core::ffi::c_void;

use crate::*;

extern "C" {
    pub fn tspan_batch_find_ties(
        tensors: *const *mut tspan_tensor,
        count: i64,
        first: *mut i64,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_batch_require(
        sources: *const *mut tspan_tensor,
        count: i64,
        request: *const tspan_request,
        tensors: *mut *mut tspan_tensor,
        failed: *mut i64,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_batch_export(
        bridge: *mut tspan_bridge,
        sources: *const *mut tspan_tensor,
        count: i64,
        request: *const tspan_request,
        objects: *mut *mut c_void,
        failed: *mut i64,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_batch_copy_into(
        sources: *const *mut tspan_tensor,
        source_count: i64,
        destinations: *const *mut tspan_tensor,
        destination_count: i64,
        flags: u32,
        stream: tspan_stream,
        failed: *mut i64,
        error: *mut tspan_error,
    ) -> i32;
}
