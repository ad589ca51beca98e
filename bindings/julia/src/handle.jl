# One owned C pointer, which a thread may close while others are still using it.

const OPEN = 1
const USER = 2

mutable struct Handle
    const type::Int32
    const pointer::Ptr{Cvoid}
    const bridge::Ptr{Cvoid}
    # OPEN, plus USER for each call in progress. Whoever brings it to zero releases the pointer.
    @atomic state::Int
    # Not atomic, so that a loop over a tensor's items can test it once.
    closed::Bool

    function Handle(type::Int32, pointer::Ptr{Cvoid}, bridge::Ptr{Cvoid}=C_NULL)
        return finalizer(release_later, new(type, pointer, bridge, OPEN, false))
    end
end

ffi_value(handle::Handle) = tspan_ffi_value(; handle.type, handle.pointer, handle.bridge)

"Whether a finalizer has queued something other than a tensor, which imports do not release."
const HAS_GARBAGE = Threads.Atomic{Bool}(false)

# A finalizer may interrupt code that holds any lock, so it only queues.
function release_later(handle::Handle)
    mark_closed(handle) || return
    if handle.type == TSPAN_FFI_TENSOR
        @quick tspan_tensor_release_later(handle.pointer::Ptr{Cvoid})::Cvoid
    else
        @quick tspan_ffi_value_release_later(ffi_value(handle)::Ref{tspan_ffi_value})::Cvoid
        HAS_GARBAGE[] = true
    end
    return nothing
end

function release_garbage()
    HAS_GARBAGE[] && Threads.atomic_xchg!(HAS_GARBAGE, false) && collect()
    return nothing
end

"Whether the caller is now the one to release the pointer."
function mark_closed(handle::Handle)
    handle.closed = true
    return first(@atomic handle.state & ~OPEN) == OPEN
end

"Releases the pointer, and gives the failure to order a tensor's producer, if any."
function release_now(handle::Handle)
    failure = nothing
    if handle.type == TSPAN_FFI_TENSOR
        failure = @attempt tspan_tensor_close(handle.pointer::Ptr{Cvoid})
        failure === nothing || release(handle.pointer)
    else
        @blocking tspan_ffi_value_release(ffi_value(handle)::Ref{tspan_ffi_value})::Cvoid
    end
    end_loans()
    return failure
end

Base.close(handle::Handle) = mark_closed(handle) ? raise(release_now(handle)) : nothing

type_name(handle::Handle) = unsafe_string(@quick tspan_ffi_type_name(handle.type::Int32)::Cstring)

@noinline throw_closed(handle::Handle) = throw(ArgumentError("the $(type_name(handle)) is closed"))

function pin(handle::Handle)
    state = @atomic :monotonic handle.state
    while true
        state & OPEN == 0 && throw_closed(handle)
        state, pinned = @atomicreplace handle.state state => state + USER
        pinned && return handle.pointer
    end
end

function unpin(handle::Handle)
    (@atomic handle.state -= USER) == 0 && release_now(handle)
    return nothing
end

"Shuts out every other user, for a C function that may take the pointer. `end_offer` follows."
function start_offer(handle::Handle)
    state, offered = @atomicreplace handle.state OPEN => USER
    state & OPEN == 0 && throw_closed(handle)
    offered || throw(ArgumentError("the function would take an argument that a call is using"))
    return nothing
end

function end_offer(handle::Handle, was_taken::Bool)
    @atomic handle.state = was_taken ? 0 : OPEN
    (was_taken || handle.closed) && close(handle)
    return nothing
end

"Calls `f` with the pointer, which stays valid until it returns."
@inline function with_pointer(f::F, handle::Handle) where {F}
    pointer = pin(handle)
    try
        return f(pointer)
    finally
        unpin(handle)
    end
end

"A new C reference to a tensor, which the caller releases."
function reference(handle::Handle)
    tensor = retain(pin(handle))
    unpin(handle)
    return tensor
end

"The body of every `do` form. `resource` may be a tree."
function closing(f::F, resource) where {F}
    try
        return f(resource)
    finally
        close_leaves(resource)
    end
end
