//! `tensorspan_share.h`

use core::ffi::{c_char, c_void};

use crate::*;

pub const TSPAN_FOREVER: i64 = -1;

pub const TSPAN_DESCRIPTION_SIZE: usize = 2048;

opaque!(tspan_channel);

opaque!(tspan_listener);

opaque!(tspan_message);

pub const TSPAN_MAX_TENSORS: usize = 4096;
pub const TSPAN_MAX_META_SIZE: usize = 16777216;

pub const TSPAN_ANY_USER: u32 = 0x1;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tspan_channel_options {
    pub size: u32,
    pub flags: u32,
    pub max_bytes: i64,
}

extern "C" {
    pub fn tspan_tensor_is_shared(tensor: *const tspan_tensor) -> i32;
    pub fn tspan_tensor_to_fd(
        source: *mut tspan_tensor,
        fd: *mut i32,
        description: *mut c_void,
        description_size: *mut i64,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_tensor_from_fd(
        fd: i32,
        description: *const c_void,
        description_size: i64,
        tensor: *mut *mut tspan_tensor,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_channel_pair(
        options: *const tspan_channel_options,
        first: *mut *mut tspan_channel,
        second: *mut *mut tspan_channel,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_channel_connect(
        path: *const c_char,
        options: *const tspan_channel_options,
        channel: *mut *mut tspan_channel,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_channel_adopt(
        fd: i32,
        options: *const tspan_channel_options,
        channel: *mut *mut tspan_channel,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_listener_open(
        path: *const c_char,
        options: *const tspan_channel_options,
        listener: *mut *mut tspan_listener,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_listener_accept(
        listener: *mut tspan_listener,
        timeout: i64,
        channel: *mut *mut tspan_channel,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_listener_fd(listener: *const tspan_listener) -> i32;
    pub fn tspan_channel_fd(channel: *const tspan_channel) -> i32;
    pub fn tspan_channel_room_fd(
        channel: *mut tspan_channel,
        fd: *mut i32,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_listener_close(listener: *mut tspan_listener);
    pub fn tspan_channel_close(channel: *mut tspan_channel);
    pub fn tspan_channel_send(
        channel: *mut tspan_channel,
        tensors: *const *mut tspan_tensor,
        count: i64,
        meta: *const c_void,
        meta_size: i64,
        copy: i32,
        timeout: i64,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_channel_flush(
        channel: *mut tspan_channel,
        timeout: i64,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_channel_recv(
        channel: *mut tspan_channel,
        request: *const tspan_request,
        timeout: i64,
        message: *mut *mut tspan_message,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_channel_pin_memory(
        channel: *mut tspan_channel,
        device_id: i32,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_channel_empty(
        channel: *mut tspan_channel,
        shape: *const i64,
        ndim: i32,
        dtype: tspan_dtype,
        request: *const tspan_request,
        tensor: *mut *mut tspan_tensor,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_message_count(message: *const tspan_message) -> i64;
    pub fn tspan_message_tensor(
        message: *const tspan_message,
        index: i64,
        tensor: *mut *mut tspan_tensor,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_message_meta(message: *const tspan_message) -> *const c_void;
    pub fn tspan_message_meta_size(message: *const tspan_message) -> i64;
    pub fn tspan_message_release(message: *mut tspan_message);
}
