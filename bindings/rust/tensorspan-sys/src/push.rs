//! `tensorspan_push.h`

use core::ffi::c_char;

use crate::*;

opaque!(tspan_update);

extern "C" {
    pub fn tspan_channel_push(
        channel: *mut tspan_channel,
        names: *const *const c_char,
        name_count: i64,
        tensors: *const *mut tspan_tensor,
        tensor_count: i64,
        buffer_bytes: i64,
        timeout: i64,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_channel_pull(
        channel: *mut tspan_channel,
        names: *const *const c_char,
        name_count: i64,
        tensors: *const *mut tspan_tensor,
        tensor_count: i64,
        timeout: i64,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_push_begin(
        names: *const *const c_char,
        name_count: i64,
        tensors: *const *mut tspan_tensor,
        tensor_count: i64,
        buffer_bytes: i64,
        timeout: i64,
        update: *mut *mut tspan_update,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_pull_begin(
        names: *const *const c_char,
        name_count: i64,
        tensors: *const *mut tspan_tensor,
        tensor_count: i64,
        timeout: i64,
        update: *mut *mut tspan_update,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_update_step(
        update: *mut tspan_update,
        channel: *mut tspan_channel,
        done: *mut i32,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_update_is_partial(update: *const tspan_update) -> i32;
    pub fn tspan_update_release(update: *mut tspan_update);
}
