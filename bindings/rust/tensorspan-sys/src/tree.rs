//! `tensorspan_tree.h`

use core::ffi::{c_char, c_void};

use crate::*;

pub const TSPAN_MAX_LEAVES: usize = 100000;
pub const TSPAN_MAX_NODES: usize = 1000000;
pub const TSPAN_MAX_DEPTH: usize = 64;

pub const TSPAN_NODE_NONE: i32 = 1;
pub const TSPAN_NODE_BOOL: i32 = 2;
pub const TSPAN_NODE_INT: i32 = 3;
pub const TSPAN_NODE_BIG_INT: i32 = 4;
pub const TSPAN_NODE_FLOAT: i32 = 5;
pub const TSPAN_NODE_COMPLEX: i32 = 6;
pub const TSPAN_NODE_STRING: i32 = 7;
pub const TSPAN_NODE_BYTES: i32 = 8;
pub const TSPAN_NODE_TENSOR: i32 = 9;
pub const TSPAN_NODE_LIST: i32 = 10;
pub const TSPAN_NODE_TUPLE: i32 = 11;
pub const TSPAN_NODE_DICT: i32 = 12;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tspan_node {
    pub kind: i32,
    pub reserved: i32,
    pub integer: i64,
    pub real: f64,
    pub imaginary: f64,
    pub data: *const c_void,
    pub tensor: *mut tspan_tensor,
}

pub const TSPAN_COUNT_FROM_ONE: u32 = 0x1;

extern "C" {
    pub fn tspan_channel_send_tree(
        channel: *mut tspan_channel,
        nodes: *const tspan_node,
        count: i64,
        meta: *const c_void,
        meta_size: i64,
        copy: i32,
        flags: u32,
        timeout: i64,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_message_nodes(message: *const tspan_message) -> *const tspan_node;
    pub fn tspan_message_node_count(message: *const tspan_message) -> i64;
    pub fn tspan_tree_path(
        nodes: *const tspan_node,
        count: i64,
        flags: u32,
        text: *mut c_char,
        capacity: i64,
        error: *mut tspan_error,
    ) -> i32;
}
