//! `tensorspan_ffi.h`

use core::ffi::{c_char, c_void};

use crate::*;

pub const TSPAN_FFI_NULL: i32 = 0;
pub const TSPAN_FFI_I32: i32 = 1;
pub const TSPAN_FFI_U32: i32 = 2;
pub const TSPAN_FFI_I64: i32 = 3;
pub const TSPAN_FFI_U64: i32 = 4;
pub const TSPAN_FFI_STREAM: i32 = 5;
pub const TSPAN_FFI_DTYPE: i32 = 6;
pub const TSPAN_FFI_F64: i32 = 7;
pub const TSPAN_FFI_PTR: i32 = 8;
pub const TSPAN_FFI_STR: i32 = 9;
pub const TSPAN_FFI_TENSOR: i32 = 10;
pub const TSPAN_FFI_OBJECT: i32 = 11;
pub const TSPAN_FFI_BRIDGE: i32 = 12;
pub const TSPAN_FFI_CHANNEL: i32 = 13;
pub const TSPAN_FFI_LISTENER: i32 = 14;
pub const TSPAN_FFI_MESSAGE: i32 = 15;
pub const TSPAN_FFI_CALLBACK: i32 = 16;
pub const TSPAN_FFI_BYTES: i32 = 17;
pub const TSPAN_FFI_BUFFER: i32 = 18;
pub const TSPAN_FFI_LIST: i32 = 19;

pub const TSPAN_FFI_BOOL: i32 = 20;
pub const TSPAN_FFI_I8: i32 = 21;
pub const TSPAN_FFI_U8: i32 = 22;
pub const TSPAN_FFI_I16: i32 = 23;
pub const TSPAN_FFI_U16: i32 = 24;
pub const TSPAN_FFI_F32: i32 = 25;
pub const TSPAN_FFI_ANY: i32 = 26;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tspan_ffi_value {
    pub r#type: i32,
    pub reserved: i32,
    pub integer: i64,
    pub real: f64,
    pub pointer: *mut c_void,
    pub bridge: *mut tspan_bridge,
}

opaque!(tspan_ffi_function);

pub const TSPAN_FFI_MAX_PARAMETERS: usize = 32;

pub const TSPAN_FFI_OPTIONAL: u32 = 0x1;
pub const TSPAN_FFI_OWNED: u32 = 0x2;

pub const TSPAN_FFI_ARRAY: u32 = 0x4;
pub const TSPAN_FFI_WRITTEN: u32 = 0x8;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tspan_ffi_parameter {
    pub name: *const c_char,
    pub detail: *const c_char,
    pub r#type: i32,
    pub item_type: i32,
    pub flags: u32,
    pub least_size: i32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tspan_ffi_extent {
    pub name: *const c_char,
    pub size: i64,
    pub argument: i32,
    pub axis: i32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tspan_ffi_array {
    pub dtype: tspan_dtype,
    pub ndim: i32,
    pub extents: *const tspan_ffi_extent,
}

pub const TSPAN_FFI_KERNEL: u32 = 0x1;
pub const TSPAN_FFI_VARIADIC: u32 = 0x2;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tspan_ffi_info {
    pub size: u32,
    pub argument_count: i32,
    pub result_count: i32,
    pub reserved: i32,
    pub arguments: *const tspan_ffi_parameter,
    pub results: *const tspan_ffi_parameter,
    pub name: *const c_char,
    pub signature: *const c_char,
    pub summary: *const c_char,
    pub bridge: *mut tspan_bridge,
    pub argument_arrays: *const tspan_ffi_array,
    pub result_arrays: *const tspan_ffi_array,
    pub flags: u32,
    pub padding: u32,
}

pub const TSPAN_FFI_CHECK_ONLY: u32 = 0x1;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tspan_ffi_options {
    pub size: u32,
    pub flags: u32,
    pub outputs: *const tspan_ffi_value,
    pub output_count: i64,
    pub unlock: Option<unsafe extern "C" fn() -> *mut c_void>,
    pub relock: Option<unsafe extern "C" fn(unlock_result: *mut c_void)>,
}

opaque!(tspan_ffi_library);

opaque!(tspan_ffi_closure);

pub type tspan_ffi_handler = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        arguments: *const tspan_ffi_value,
        argument_count: i32,
        results: *mut tspan_ffi_value,
        result_count: i32,
        error: *mut tspan_error,
    ) -> i32,
>;

pub const TSPAN_FFI_THIS_THREAD: u32 = 0x1;

opaque!(tspan_ffi_queue);

extern "C" {
    pub fn tspan_ffi_type_name(r#type: i32) -> *const c_char;
    pub fn tspan_ffi_value_release(value: *mut tspan_ffi_value);
    pub fn tspan_ffi_value_release_later(value: *mut tspan_ffi_value);
    pub fn tspan_ffi_collect(wait: i32) -> i64;
    pub fn tspan_ffi_count(bridge: *mut tspan_bridge) -> i32;
    pub fn tspan_ffi_at(
        bridge: *mut tspan_bridge,
        index: i32,
        function: *mut *const tspan_ffi_function,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_ffi_find(
        bridge: *mut tspan_bridge,
        name: *const c_char,
        function: *mut *const tspan_ffi_function,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_ffi_prepare(
        description: *const tspan_function,
        bridge: *mut tspan_bridge,
        function: *mut *mut tspan_ffi_function,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_ffi_free(function: *mut tspan_ffi_function);
    pub fn tspan_ffi_describe(function: *const tspan_ffi_function) -> *const tspan_ffi_info;
    pub fn tspan_ffi_call(
        function: *const tspan_ffi_function,
        arguments: *const tspan_ffi_value,
        argument_count: i32,
        results: *mut tspan_ffi_value,
        result_capacity: i32,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_ffi_call_with(
        function: *const tspan_ffi_function,
        arguments: *const tspan_ffi_value,
        argument_count: i32,
        results: *mut tspan_ffi_value,
        result_capacity: i32,
        options: *const tspan_ffi_options,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_ffi_library_open(
        path: *const c_char,
        library: *mut *mut tspan_ffi_library,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_ffi_library_function(
        library: *mut tspan_ffi_library,
        name: *const c_char,
        signature: *const c_char,
        function: *mut *const tspan_ffi_function,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_ffi_library_kernel(
        library: *mut tspan_ffi_library,
        name: *const c_char,
        signature: *const c_char,
        function: *mut *const tspan_ffi_function,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_ffi_closure_new(
        signature: *const c_char,
        handler: tspan_ffi_handler,
        context: *mut c_void,
        flags: u32,
        closure: *mut *mut tspan_ffi_closure,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_ffi_closure_address(closure: *const tspan_ffi_closure) -> *mut c_void;
    pub fn tspan_ffi_closure_check(closure: *mut tspan_ffi_closure, error: *mut tspan_error)
        -> i32;
    pub fn tspan_ffi_closure_free(closure: *mut tspan_ffi_closure);
    pub fn tspan_ffi_queue_new(queue: *mut *mut tspan_ffi_queue, error: *mut tspan_error) -> i32;
    pub fn tspan_ffi_queue_lend(
        queue: *mut tspan_ffi_queue,
        token: i64,
        owner: *mut tspan_owner,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_ffi_queue_release(context: *mut c_void);
    pub fn tspan_ffi_queue_drain(
        queue: *mut tspan_ffi_queue,
        tokens: *mut i64,
        capacity: i64,
    ) -> i64;
    pub fn tspan_ffi_queue_count(queue: *const tspan_ffi_queue) -> i64;
    pub fn tspan_ffi_queue_close(queue: *mut tspan_ffi_queue);
}
