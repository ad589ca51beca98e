//! `tensorspan_bridge.h`

use core::ffi::{c_char, c_void};

use crate::*;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tspan_core {
    pub size: u32,
    pub version_major: u32,
    pub version_minor: u32,
    pub reserved: u32,
    pub dtype_size: Option<unsafe extern "C" fn(tspan_dtype) -> i64>,
    pub dtype_name: Option<unsafe extern "C" fn(tspan_dtype, *mut c_char, *mut tspan_error) -> i32>,
    pub dtype_parse:
        Option<unsafe extern "C" fn(*const c_char, *mut tspan_dtype, *mut tspan_error) -> i32>,
    pub dtype_parse_typestr: Option<
        unsafe extern "C" fn(*const c_char, *mut tspan_dtype, *mut u32, *mut tspan_error) -> i32,
    >,
    pub device_of:
        Option<unsafe extern "C" fn(*const c_void, *mut i32, *mut i32, *mut tspan_error) -> i32>,
    pub stream_from_cuda: Option<unsafe extern "C" fn(*mut c_void) -> tspan_stream>,
    pub stream_to_cuda:
        Option<unsafe extern "C" fn(tspan_stream, *mut *mut c_void, *mut tspan_error) -> i32>,
    pub stream_query:
        Option<unsafe extern "C" fn(i32, tspan_stream, *mut i32, *mut tspan_error) -> i32>,
    pub stream_synchronize:
        Option<unsafe extern "C" fn(i32, tspan_stream, *mut tspan_error) -> i32>,
    pub stream_wait:
        Option<unsafe extern "C" fn(i32, tspan_stream, i32, tspan_stream, *mut tspan_error) -> i32>,
    pub tensor_info: Option<unsafe extern "C" fn(*const tspan_tensor) -> *const tspan_info>,
    pub tensor_retain: Option<unsafe extern "C" fn(*mut tspan_tensor) -> *mut tspan_tensor>,
    pub tensor_release: Option<unsafe extern "C" fn(*mut tspan_tensor)>,
    pub tensor_release_later: Option<unsafe extern "C" fn(*mut tspan_tensor)>,
    pub collect: Option<unsafe extern "C" fn(i32) -> i64>,
    pub tensor_from_buffer: Option<
        unsafe extern "C" fn(
            *const tspan_buffer,
            *const tspan_owner,
            *mut *mut tspan_tensor,
            *mut tspan_error,
        ) -> i32,
    >,
    pub tensor_from_dlpack: Option<
        unsafe extern "C" fn(
            *mut DLManagedTensorVersioned,
            *const tspan_owner,
            *mut *mut tspan_tensor,
            *mut tspan_error,
        ) -> i32,
    >,
    pub tensor_from_dlpack_legacy: Option<
        unsafe extern "C" fn(
            *mut DLManagedTensor,
            *const tspan_owner,
            *mut *mut tspan_tensor,
            *mut tspan_error,
        ) -> i32,
    >,
    pub tensor_from_cai: Option<
        unsafe extern "C" fn(
            *const tspan_cai,
            *const tspan_owner,
            *mut *mut tspan_tensor,
            *mut tspan_error,
        ) -> i32,
    >,
    pub tensor_require: Option<
        unsafe extern "C" fn(
            *mut tspan_tensor,
            *const tspan_request,
            *mut *mut tspan_tensor,
            *mut tspan_error,
        ) -> i32,
    >,
    pub tensor_to_dlpack: Option<
        unsafe extern "C" fn(
            *mut tspan_tensor,
            *const tspan_request,
            *mut *mut DLManagedTensorVersioned,
            *mut tspan_error,
        ) -> i32,
    >,
    pub tensor_to_dlpack_legacy: Option<
        unsafe extern "C" fn(
            *mut tspan_tensor,
            *const tspan_request,
            *mut *mut DLManagedTensor,
            *mut tspan_error,
        ) -> i32,
    >,
    pub tensor_to_cai: Option<
        unsafe extern "C" fn(*mut tspan_tensor, i32, *mut tspan_cai, *mut tspan_error) -> i32,
    >,
    pub tensor_empty: Option<
        unsafe extern "C" fn(
            *const i64,
            i32,
            tspan_dtype,
            *const tspan_request,
            *mut *mut tspan_tensor,
            *mut tspan_error,
        ) -> i32,
    >,
    pub bridge_open: Option<
        unsafe extern "C" fn(*const c_char, *mut *mut tspan_bridge, *mut tspan_error) -> i32,
    >,
    pub bridge_find: Option<
        unsafe extern "C" fn(
            *const c_char,
            *mut c_void,
            *mut *mut tspan_bridge,
            *mut tspan_error,
        ) -> i32,
    >,
    pub bridge_import: Option<
        unsafe extern "C" fn(
            *mut tspan_bridge,
            *mut c_void,
            *const tspan_request,
            *mut *mut tspan_tensor,
            *mut tspan_error,
        ) -> i32,
    >,
    pub bridge_export: Option<
        unsafe extern "C" fn(
            *mut tspan_bridge,
            *mut tspan_tensor,
            *const tspan_request,
            *mut *mut c_void,
            *mut tspan_error,
        ) -> i32,
    >,
    pub tensor_from_arrow: Option<
        unsafe extern "C" fn(
            *const ArrowSchema,
            *mut ArrowArray,
            *const tspan_owner,
            *mut *mut tspan_tensor,
            *mut tspan_error,
        ) -> i32,
    >,
    pub tensor_to_arrow: Option<
        unsafe extern "C" fn(
            *mut tspan_tensor,
            *const tspan_request,
            *mut ArrowSchema,
            *mut ArrowArray,
            *mut tspan_error,
        ) -> i32,
    >,
    pub tensor_record_stream: Option<
        unsafe extern "C" fn(*mut tspan_tensor, *const tspan_request, *mut tspan_error) -> i32,
    >,
    pub tensor_mark_written: Option<unsafe extern "C" fn(*mut tspan_tensor)>,
    pub tensor_reshape: Option<
        unsafe extern "C" fn(
            *mut tspan_tensor,
            *const i64,
            i32,
            *mut *mut tspan_tensor,
            *mut tspan_error,
        ) -> i32,
    >,
    pub tensor_permute: Option<
        unsafe extern "C" fn(
            *mut tspan_tensor,
            *const i64,
            i32,
            *mut *mut tspan_tensor,
            *mut tspan_error,
        ) -> i32,
    >,
    pub tensor_slice: Option<
        unsafe extern "C" fn(
            *mut tspan_tensor,
            i32,
            i64,
            i64,
            i64,
            *mut *mut tspan_tensor,
            *mut tspan_error,
        ) -> i32,
    >,
    pub tensor_select: Option<
        unsafe extern "C" fn(
            *mut tspan_tensor,
            i32,
            i64,
            *mut *mut tspan_tensor,
            *mut tspan_error,
        ) -> i32,
    >,
    pub tensor_reinterpret: Option<
        unsafe extern "C" fn(
            *mut tspan_tensor,
            tspan_dtype,
            *mut *mut tspan_tensor,
            *mut tspan_error,
        ) -> i32,
    >,
    pub tensor_as_strided: Option<
        unsafe extern "C" fn(
            *mut tspan_tensor,
            *const i64,
            i32,
            tspan_dtype,
            *const i64,
            i32,
            i64,
            *mut *mut tspan_tensor,
            *mut tspan_error,
        ) -> i32,
    >,
    pub tensor_with_lod: Option<
        unsafe extern "C" fn(
            *mut tspan_tensor,
            *const i64,
            i32,
            *const i64,
            i64,
            *mut *mut tspan_tensor,
            *mut tspan_error,
        ) -> i32,
    >,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tspan_function {
    pub name: *const c_char,
    pub signature: *const c_char,
    pub summary: *const c_char,
    pub address: Option<unsafe extern "C" fn()>,
}

pub const TSPAN_STREAMS_NONE: i32 = 0;
pub const TSPAN_STREAMS_CURRENT: i32 = 1;
pub const TSPAN_STREAMS_PER_OBJECT: i32 = 2;
pub const TSPAN_STREAMS_DLPACK: i32 = 3;

pub const TSPAN_ON_CPU: u32 = 0x0002;
pub const TSPAN_ON_CUDA: u32 = 0x0004;
pub const TSPAN_ON_PINNED: u32 = 0x0008;
pub const TSPAN_ON_MANAGED: u32 = 0x2000;

pub const TSPAN_BRIDGE_FALLBACK: u32 = 0x1;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tspan_bridge_table {
    pub size: u32,
    pub version_major: u32,
    pub name: *const c_char,
    pub kind: *const c_char,
    pub flags: u32,
    pub streams: i32,
    pub devices: u32,
    pub needs: u32,
    pub host_alignment: i32,
    pub gpu_alignment: i32,
    pub max_ndim: i32,
    pub function_count: i32,
    pub dtypes: *const tspan_dtype,
    pub functions: *const tspan_function,
    pub recognise: Option<unsafe extern "C" fn(object: *mut c_void) -> i32>,
    pub import_object: Option<
        unsafe extern "C" fn(
            object: *mut c_void,
            request: *const tspan_request,
            tensor: *mut *mut tspan_tensor,
            error: *mut tspan_error,
        ) -> i32,
    >,
    pub check:
        Option<unsafe extern "C" fn(info: *const tspan_info, error: *mut tspan_error) -> i32>,
    pub export_tensor: Option<
        unsafe extern "C" fn(
            tensor: *mut tspan_tensor,
            object: *mut *mut c_void,
            error: *mut tspan_error,
        ) -> i32,
    >,
    pub allocate: Option<
        unsafe extern "C" fn(
            info: *const tspan_info,
            object: *mut *mut c_void,
            error: *mut tspan_error,
        ) -> i32,
    >,
    pub release_object: Option<unsafe extern "C" fn(object: *mut c_void)>,
    pub current_stream:
        Option<unsafe extern "C" fn(info: *mut tspan_stream_info, error: *mut tspan_error) -> i32>,
    pub allocate_devices: u32,
    pub reserved: u32,
    pub check_sharing:
        Option<unsafe extern "C" fn(info: *const tspan_info, error: *mut tspan_error) -> i32>,
    pub list_streams: Option<
        unsafe extern "C" fn(
            device_id: i32,
            streams: *mut tspan_stream,
            count: *mut i32,
            error: *mut tspan_error,
        ) -> i32,
    >,
    pub synchronize: Option<unsafe extern "C" fn(error: *mut tspan_error) -> i32>,
}

pub type tspan_bridge_entry_fn = Option<
    unsafe extern "C" fn(
        core: *const tspan_core,
        table: *mut *const tspan_bridge_table,
        error: *mut tspan_error,
    ) -> i32,
>;

extern "C" {
    pub fn tspan_bridge_register(
        entry: tspan_bridge_entry_fn,
        bridge: *mut *mut tspan_bridge,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_bridge_describe(bridge: *const tspan_bridge) -> *const tspan_bridge_table;
}
