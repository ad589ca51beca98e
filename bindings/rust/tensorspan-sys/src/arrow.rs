//! `tensorspan_arrow.h`

use crate::*;

// A program has these from its Arrow library, and casts its pointers.
opaque!(ArrowSchema);

opaque!(ArrowArray);

extern "C" {
    pub fn tspan_tensor_from_arrow(
        schema: *const ArrowSchema,
        array: *mut ArrowArray,
        owner: *const tspan_owner,
        tensor: *mut *mut tspan_tensor,
        error: *mut tspan_error,
    ) -> i32;
    pub fn tspan_tensor_to_arrow(
        source: *mut tspan_tensor,
        request: *const tspan_request,
        schema: *mut ArrowSchema,
        array: *mut ArrowArray,
        error: *mut tspan_error,
    ) -> i32;
}
