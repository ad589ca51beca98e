//! `tensorspan.h`

use core::ffi::{c_char, c_void};

use crate::*;

pub const TSPAN_VERSION_MAJOR: u32 = 1;
pub const TSPAN_VERSION_MINOR: u32 = 1;
pub const TSPAN_VERSION_PATCH: u32 = 0;

pub const TSPAN_OK: i32 = 0;
pub const TSPAN_INVALID: i32 = 1;
pub const TSPAN_REFUSED: i32 = 2;
pub const TSPAN_NOT_A_TENSOR: i32 = 3;
pub const TSPAN_NO_MEMORY: i32 = 4;
pub const TSPAN_DRIVER: i32 = 5;
pub const TSPAN_CAPTURING: i32 = 6;
pub const TSPAN_NOT_FOUND: i32 = 7;
pub const TSPAN_FRAMEWORK: i32 = 8;
pub const TSPAN_SYSTEM: i32 = 9;
pub const TSPAN_TIMEOUT: i32 = 10;
pub const TSPAN_CLOSED: i32 = 11;
pub const TSPAN_INTERRUPTED: i32 = 12;
pub const TSPAN_PROTOCOL: i32 = 13;

pub const TSPAN_REASON_DEVICE: i32 = 1;
pub const TSPAN_REASON_ENCODING: i32 = 2;
pub const TSPAN_REASON_STRIDES: i32 = 3;
pub const TSPAN_REASON_ALIGNMENT: i32 = 4;
pub const TSPAN_REASON_READONLY: i32 = 5;
pub const TSPAN_REASON_NOT_SHARED: i32 = 6;
pub const TSPAN_REASON_FRAMEWORK: i32 = 7;
pub const TSPAN_REASON_DTYPE: i32 = 8;
pub const TSPAN_REASON_NO_SUCH_DTYPE: i32 = 9;
pub const TSPAN_REASON_GRADIENTS: i32 = 10;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tspan_error {
    pub status: i32,
    pub code: i32,
    pub message: [c_char; 1016],
}

pub type tspan_dtype = u32;

pub const TSPAN_BOOL: tspan_dtype = 0x0001_0806;
pub const TSPAN_INT8: tspan_dtype = 0x0001_0800;
pub const TSPAN_INT16: tspan_dtype = 0x0001_1000;
pub const TSPAN_INT32: tspan_dtype = 0x0001_2000;
pub const TSPAN_INT64: tspan_dtype = 0x0001_4000;
pub const TSPAN_UINT8: tspan_dtype = 0x0001_0801;
pub const TSPAN_UINT16: tspan_dtype = 0x0001_1001;
pub const TSPAN_UINT32: tspan_dtype = 0x0001_2001;
pub const TSPAN_UINT64: tspan_dtype = 0x0001_4001;
pub const TSPAN_FLOAT16: tspan_dtype = 0x0001_1002;
pub const TSPAN_FLOAT32: tspan_dtype = 0x0001_2002;
pub const TSPAN_FLOAT64: tspan_dtype = 0x0001_4002;
pub const TSPAN_BFLOAT16: tspan_dtype = 0x0001_1004;
pub const TSPAN_COMPLEX32: tspan_dtype = 0x0001_2005;
pub const TSPAN_COMPLEX64: tspan_dtype = 0x0001_4005;
pub const TSPAN_COMPLEX128: tspan_dtype = 0x0001_8005;
pub const TSPAN_FLOAT8_E3M4: tspan_dtype = 0x0001_0807;
pub const TSPAN_FLOAT8_E4M3: tspan_dtype = 0x0001_0808;
pub const TSPAN_FLOAT8_E4M3B11FNUZ: tspan_dtype = 0x0001_0809;
pub const TSPAN_FLOAT8_E4M3FN: tspan_dtype = 0x0001_080A;
pub const TSPAN_FLOAT8_E4M3FNUZ: tspan_dtype = 0x0001_080B;
pub const TSPAN_FLOAT8_E5M2: tspan_dtype = 0x0001_080C;
pub const TSPAN_FLOAT8_E5M2FNUZ: tspan_dtype = 0x0001_080D;
pub const TSPAN_FLOAT8_E8M0FNU: tspan_dtype = 0x0001_080E;
pub const TSPAN_FLOAT4_E2M1FN_X2: tspan_dtype = 0x0002_0411;

pub const TSPAN_NAME_SIZE: usize = 32;

pub const TSPAN_CPU: i32 = 1;
pub const TSPAN_CUDA: i32 = 2;
pub const TSPAN_PINNED: i32 = 3;
pub const TSPAN_MANAGED: i32 = 13;

pub const TSPAN_ANY_GPU: i32 = -1;

pub type tspan_stream = i64;

pub const TSPAN_STREAM_UNSPECIFIED: tspan_stream = 0;
pub const TSPAN_STREAM_LEGACY: tspan_stream = 1;
pub const TSPAN_STREAM_PER_THREAD: tspan_stream = 2;
pub const TSPAN_STREAM_UNORDERED: tspan_stream = -1;
pub const TSPAN_STREAM_HOST: tspan_stream = -2;

opaque!(tspan_tensor);

pub const TSPAN_MAX_NDIM: usize = 64;

pub const TSPAN_READONLY: u32 = 0x01;
pub const TSPAN_BYTESWAPPED: u32 = 0x02;
pub const TSPAN_CONJUGATED: u32 = 0x04;
pub const TSPAN_NEGATED: u32 = 0x08;
pub const TSPAN_ROW_MAJOR: u32 = 0x10;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tspan_info {
    pub size: u32,
    pub flags: u32,
    pub data: *mut c_void,
    pub shape: *const i64,
    pub strides: *const i64,
    pub ndim: i32,
    pub dtype: tspan_dtype,
    pub device_type: i32,
    pub device_id: i32,
    pub item_size: i64,
    pub count: i64,
    pub nbytes: i64,
    pub stream: tspan_stream,
    pub stream_device_id: i32,
    pub lod_levels: i32,
    pub lod_sizes: *const i64,
    pub lod_offsets: *const i64,
}

pub type tspan_collect_fn = Option<unsafe extern "C" fn()>;

pub const TSPAN_STREAM_ORDERED: u32 = 0x100;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tspan_owner {
    pub size: u32,
    pub flags: u32,
    pub context: *mut c_void,
    pub release: Option<unsafe extern "C" fn(context: *mut c_void)>,
    pub stream: tspan_stream,
    pub stream_context: *mut c_void,
    pub stream_release: Option<unsafe extern "C" fn(stream_context: *mut c_void)>,
    pub record_stream: Option<
        unsafe extern "C" fn(context: *mut c_void, device_id: i32, stream: tspan_stream) -> i32,
    >,
    pub written: Option<unsafe extern "C" fn(context: *mut c_void)>,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tspan_buffer {
    pub size: u32,
    pub ndim: i32,
    pub data: *mut c_void,
    pub shape: *const i64,
    pub strides: *const i64,
    pub dtype: tspan_dtype,
    pub device_type: i32,
    pub device_id: i32,
    pub reserved: i32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tspan_cai {
    pub size: u32,
    pub version: i32,
    pub data: *mut c_void,
    pub shape: *const i64,
    pub strides: *const i64,
    pub mask: *const c_void,
    pub stream: tspan_stream,
    pub typestr: [c_char; 16],
    pub ndim: i32,
    pub readonly: i32,
    pub dtype: tspan_dtype,
    pub reserved: i32,
}

pub const TSPAN_COPY_NEVER: i32 = 0;
pub const TSPAN_COPY_IF_NEEDED: i32 = 1;
pub const TSPAN_COPY_ALWAYS: i32 = 2;
pub const TSPAN_COPY_IF_CHANGED: i32 = 3;

pub const TSPAN_NEED_WRITABLE: u32 = 0x01;
pub const TSPAN_NEED_ROW_MAJOR: u32 = 0x02;
pub const TSPAN_NEED_DENSE: u32 = 0x04;
pub const TSPAN_NEED_FORWARD: u32 = 0x08;
pub const TSPAN_NEED_ITEM_STRIDES: u32 = 0x10;
pub const TSPAN_NEED_ITEM_ALIGNED: u32 = 0x20;
pub const TSPAN_NEED_SHARED: u32 = 0x40;
pub const TSPAN_NEED_COLUMN_MAJOR: u32 = 0x80;

pub const TSPAN_IGNORE_READONLY: u32 = 0x0100;
pub const TSPAN_DETACH: u32 = 0x0200;
pub const TSPAN_KEEP_ENCODING: u32 = 0x0400;
pub const TSPAN_TRANSIENT_STREAM: u32 = 0x0800;
pub const TSPAN_RELEASE_LATER: u32 = 0x1000;

pub const TSPAN_CONVERT: u32 = 0x2000;
pub const TSPAN_NON_BLOCKING: u32 = 0x4000;

pub const TSPAN_SAME_KIND: u32 = 0x8000;

pub const TSPAN_IMPORT_MAY_COPY: u32 = 0x10000;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tspan_request {
    pub size: u32,
    pub flags: u32,
    pub copy: i32,
    pub alignment: i32,
    pub dtype: tspan_dtype,
    pub device_type: i32,
    pub device_id: i32,
    pub reserved: i32,
    pub stream: tspan_stream,
    pub stream_context: *mut c_void,
    pub stream_release: Option<unsafe extern "C" fn(stream_context: *mut c_void)>,
    pub producer_stream: tspan_stream,
    pub unlock: Option<unsafe extern "C" fn() -> *mut c_void>,
    pub relock: Option<unsafe extern "C" fn(unlock_result: *mut c_void)>,
}

opaque!(tspan_bridge);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tspan_stream_info {
    pub size: u32,
    pub device_type: i32,
    pub device_id: i32,
    pub reserved: i32,
    pub stream: tspan_stream,
    pub context: *mut c_void,
    pub release: Option<unsafe extern "C" fn(context: *mut c_void)>,
}

pub const TSPAN_OPTION_THREADS: i32 = 1;
pub const TSPAN_OPTION_STAGING_BYTES: i32 = 2;

pub const TSPAN_REPORT_JSON: u32 = 0x1;

extern "C" {
    pub fn tspan_version() -> *const c_char;
    pub fn tspan_status_name(status: i32) -> *const c_char;
    pub fn tspan_dtype_size(dtype: tspan_dtype) -> i64;
    pub fn tspan_dtype_name(dtype: tspan_dtype, name: *mut c_char, error: *mut tspan_error) -> i32;
    pub fn tspan_dtype_parse(
        name: *const c_char,
        dtype: *mut tspan_dtype,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_dtype_parse_typestr(
        typestr: *const c_char,
        dtype: *mut tspan_dtype,
        flags: *mut u32,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_device_name(
        device_type: i32,
        device_id: i32,
        name: *mut c_char,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_device_parse(
        name: *const c_char,
        device_type: *mut i32,
        device_id: *mut i32,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_device_of(
        address: *const c_void,
        device_type: *mut i32,
        device_id: *mut i32,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_stream_from_cuda(cuda_stream: *mut c_void) -> tspan_stream;
    pub fn tspan_stream_to_cuda(
        stream: tspan_stream,
        cuda_stream: *mut *mut c_void,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_stream_query(
        device_id: i32,
        stream: tspan_stream,
        idle: *mut i32,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_stream_synchronize(
        device_id: i32,
        stream: tspan_stream,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_stream_wait(
        device_id: i32,
        stream: tspan_stream,
        other_device_id: i32,
        other: tspan_stream,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_tensor_info(tensor: *const tspan_tensor) -> *const tspan_info;
    pub fn tspan_tensor_retain(tensor: *mut tspan_tensor) -> *mut tspan_tensor;
    pub fn tspan_tensor_release(tensor: *mut tspan_tensor);
    pub fn tspan_tensor_release_later(tensor: *mut tspan_tensor);
    pub fn tspan_tensor_close(tensor: *mut tspan_tensor, error: *mut tspan_error) -> i32;
    pub fn tspan_collect(wait: i32) -> i64;
    pub fn tspan_set_collect_callback(callback: tspan_collect_fn);
    pub fn tspan_tensor_reshape(
        source: *mut tspan_tensor,
        shape: *const i64,
        ndim: i32,
        tensor: *mut *mut tspan_tensor,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_tensor_permute(
        source: *mut tspan_tensor,
        axes: *const i64,
        ndim: i32,
        tensor: *mut *mut tspan_tensor,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_tensor_slice(
        source: *mut tspan_tensor,
        axis: i32,
        start: i64,
        count: i64,
        step: i64,
        tensor: *mut *mut tspan_tensor,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_tensor_select(
        source: *mut tspan_tensor,
        axis: i32,
        index: i64,
        tensor: *mut *mut tspan_tensor,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_tensor_reinterpret(
        source: *mut tspan_tensor,
        dtype: tspan_dtype,
        tensor: *mut *mut tspan_tensor,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_tensor_as_strided(
        source: *mut tspan_tensor,
        shape: *const i64,
        ndim: i32,
        dtype: tspan_dtype,
        strides: *const i64,
        stride_count: i32,
        offset: i64,
        tensor: *mut *mut tspan_tensor,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_tensor_with_lod(
        source: *mut tspan_tensor,
        sizes: *const i64,
        levels: i32,
        offsets: *const i64,
        count: i64,
        tensor: *mut *mut tspan_tensor,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_tensor_from_buffer(
        buffer: *const tspan_buffer,
        owner: *const tspan_owner,
        tensor: *mut *mut tspan_tensor,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_tensor_from_dlpack(
        managed: *mut DLManagedTensorVersioned,
        owner: *const tspan_owner,
        tensor: *mut *mut tspan_tensor,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_tensor_from_dlpack_legacy(
        managed: *mut DLManagedTensor,
        owner: *const tspan_owner,
        tensor: *mut *mut tspan_tensor,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_tensor_from_cai(
        cai: *const tspan_cai,
        owner: *const tspan_owner,
        tensor: *mut *mut tspan_tensor,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_tensor_require(
        source: *mut tspan_tensor,
        request: *const tspan_request,
        tensor: *mut *mut tspan_tensor,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_tensor_to_dlpack(
        source: *mut tspan_tensor,
        request: *const tspan_request,
        managed: *mut *mut DLManagedTensorVersioned,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_tensor_to_dlpack_legacy(
        source: *mut tspan_tensor,
        request: *const tspan_request,
        managed: *mut *mut DLManagedTensor,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_tensor_to_cai(
        source: *mut tspan_tensor,
        version: i32,
        cai: *mut tspan_cai,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_tensor_empty(
        shape: *const i64,
        ndim: i32,
        dtype: tspan_dtype,
        request: *const tspan_request,
        tensor: *mut *mut tspan_tensor,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_tensor_copy(
        source: *mut tspan_tensor,
        request: *const tspan_request,
        tensor: *mut *mut tspan_tensor,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_tensor_copy_into(
        source: *mut tspan_tensor,
        destination: *mut tspan_tensor,
        stream: tspan_stream,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_tensor_mark_written(tensor: *mut tspan_tensor);
    pub fn tspan_tensor_record_stream(
        tensor: *mut tspan_tensor,
        request: *const tspan_request,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_bridge_open(
        name: *const c_char,
        bridge: *mut *mut tspan_bridge,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_bridge_find(
        kind: *const c_char,
        object: *mut c_void,
        bridge: *mut *mut tspan_bridge,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_bridge_count() -> i32;
    pub fn tspan_bridge_name_at(index: i32) -> *const c_char;
    pub fn tspan_bridge_name(bridge: *const tspan_bridge) -> *const c_char;
    pub fn tspan_bridge_kind(bridge: *const tspan_bridge) -> *const c_char;
    pub fn tspan_bridge_import(
        bridge: *mut tspan_bridge,
        object: *mut c_void,
        request: *const tspan_request,
        tensor: *mut *mut tspan_tensor,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_bridge_export(
        bridge: *mut tspan_bridge,
        source: *mut tspan_tensor,
        request: *const tspan_request,
        object: *mut *mut c_void,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_bridge_release(bridge: *mut tspan_bridge, object: *mut c_void);
    pub fn tspan_bridge_empty(
        bridge: *mut tspan_bridge,
        shape: *const i64,
        ndim: i32,
        dtype: tspan_dtype,
        request: *const tspan_request,
        tensor: *mut *mut tspan_tensor,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_bridge_current_stream(
        bridge: *mut tspan_bridge,
        device_type: i32,
        device_id: i32,
        info: *mut tspan_stream_info,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_option_set(option: i32, value: i64, error: *mut tspan_error) -> i32;
    pub fn tspan_option_get(option: i32, value: *mut i64, error: *mut tspan_error) -> i32;
    pub fn tspan_report(
        flags: u32,
        text: *mut c_char,
        capacity: i64,
        length: *mut i64,
        error: *mut tspan_error,
    ) -> i32;
}
