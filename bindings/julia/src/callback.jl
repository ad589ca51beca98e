# Julia functions as C functions, for the length of one call. Any thread may call them: Julia adopts
# one that it does not know.

mutable struct Callback
    const f::Any
    closure::Ptr{Cvoid}
    @atomic failure::Any
end

function decode_borrowed(value::tspan_ffi_value)
    value.type == TSPAN_FFI_TENSOR && retain(value.pointer)
    return decode(value)
end

function run_callback(context::Ptr{Cvoid}, arguments::Ptr{tspan_ffi_value}, argument_count::Int32,
                      results::Ptr{tspan_ffi_value}, result_count::Int32, ::Ptr{Cvoid})
    callback = unsafe_pointer_to_objref(context)::Callback
    try
        values = Any[decode_borrowed(unsafe_load(arguments, at)) for at in 1:argument_count]
        given = invokelatest(callback.f, values...)
        for at in 1:result_count
            unsafe_store!(results, scalar(result_count == 1 ? given : given[at]), at)
        end
        return TSPAN_OK
    catch failure
        # It must not unwind through C, so the call throws it afterwards.
        @atomicreplace callback.failure nothing => failure
        return TSPAN_FRAMEWORK
    end
end

function encode(frame::Frame, @nospecialize(f::Function), parameter::Parameter)
    parameter.type == TSPAN_FFI_CALLBACK ||
        throw(ArgumentError("a function was given for a parameter that is no callback"))
    handler = @cfunction(run_callback, Int32, (Ptr{Cvoid}, Ptr{tspan_ffi_value}, Int32,
                                               Ptr{tspan_ffi_value}, Int32, Ptr{Cvoid}))
    callback = Callback(f, C_NULL, nothing)
    push!(frame, callback)
    callback.closure = @output Ptr{Cvoid} tspan_ffi_closure_new(
        parameter.detail::Cstring, handler::Ptr{Cvoid}, pointer_from_objref(callback)::Ptr{Cvoid},
        0::UInt32)
    return tspan_ffi_value(; type=TSPAN_FFI_CALLBACK, pointer=callback.closure)
end

function raise_from_callbacks(frame::Frame)
    for callback in frame
        callback isa Callback || continue
        failure = @atomic callback.failure
        failure === nothing || throw(failure)
        @check tspan_ffi_closure_check(callback.closure::Ptr{Cvoid})
    end
end

function settle(callback::Callback, ::Bool)
    return @quick tspan_ffi_closure_free(callback.closure::Ptr{Cvoid})::Cvoid
end
