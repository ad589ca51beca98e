//! `tensorspan_call.h`

use core::ffi::{c_char, c_void};

use crate::*;

opaque!(tspan_module);

opaque!(tspan_kernel);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tspan_launch {
    pub size: u32,
    pub device_id: i32,
    pub stream: tspan_stream,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub argument_count: i32,
    pub arguments: *mut *mut c_void,
    pub argument_sizes: *const i32,
}

pub const TSPAN_CALL_MAX_TENSORS: usize = 64;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tspan_call {
    pub size: u32,
    pub device_type: i32,
    pub tensors: *const *mut tspan_tensor,
    pub tensor_count: i32,
    pub reserved: i32,
    pub written: u64,
    pub run: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            device_id: i32,
            stream: tspan_stream,
            error: *mut tspan_error,
        ) -> i32,
    >,
    pub context: *mut c_void,
    pub unlock: Option<unsafe extern "C" fn() -> *mut c_void>,
    pub relock: Option<unsafe extern "C" fn(unlock_result: *mut c_void)>,
}

extern "C" {
    pub fn tspan_module_load(
        image: *const c_void,
        size: i64,
        module: *mut *mut tspan_module,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_module_find(
        module: *mut tspan_module,
        name: *const c_char,
        kernel: *mut *mut tspan_kernel,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_kernel_launch(
        kernel: *mut tspan_kernel,
        launch: *const tspan_launch,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_call_run(call: *const tspan_call, error: *mut tspan_error) -> i32;
    pub fn tspan_call_allocate(
        like: *mut tspan_tensor,
        bridge: *mut tspan_bridge,
        device_type: i32,
        shape: *const i64,
        ndim: i32,
        dtype: tspan_dtype,
        tensor: *mut *mut tspan_tensor,
        object: *mut *mut c_void,
        error: *mut tspan_error,
    ) -> i32;
}
