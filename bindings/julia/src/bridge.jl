"""
    Bridge(name)

The plugin that knows one framework, by its name, such as `"torch"`, or the absolute path of its
file. Its properties are the functions that it publishes: `Bridge("python").import_module("torch")`.
"""
struct Bridge
    pointer::Ptr{Cvoid}

    Bridge(pointer::Ptr{Cvoid}) = new(pointer)
    Bridge(name::AbstractString) = new(@output Ptr{Cvoid} tspan_bridge_open(name::Cstring))
end

Bridge(bridge::Bridge) = bridge

const Framework = Union{Bridge,AbstractString}

Base.unsafe_convert(::Type{Ptr{Cvoid}}, bridge::Bridge) = getfield(bridge, :pointer)
c_pointer(bridge::Bridge) = getfield(bridge, :pointer)

name(bridge::Bridge) = unsafe_string(@quick tspan_bridge_name(bridge::Ptr{Cvoid})::Cstring)
kind(bridge::Bridge) = unsafe_string(@quick tspan_bridge_kind(bridge::Ptr{Cvoid})::Cstring)
Base.nameof(bridge::Bridge) = Symbol(name(bridge))
Base.show(io::IO, bridge::Bridge) = print(io, "Bridge(", repr(name(bridge)), ")")

"The names of the bridges that can be found. None is loaded."
function bridges()
    count = @blocking tspan_bridge_count()::Int32
    return [unsafe_string(@blocking tspan_bridge_name_at(at::Int32)::Cstring) for at in 0:count-1]
end

"""
    Object

A framework's object: a tensor, a model, any Python value. `close` releases it, `Bridge(object)` is
where it came from, and `pointer(object)` is the framework's own pointer, such as a `PyObject *`.
A Python object also has its attributes, items and calls: see [`python`](@ref).
"""
struct Object
    handle::Handle
end

Object(pointer::Ptr{Cvoid}, bridge::Ptr{Cvoid}) = Object(Handle(TSPAN_FFI_OBJECT, pointer, bridge))
handle_of(object::Object) = getfield(object, :handle)
Bridge(object::Object) = Bridge(handle_of(object).bridge)

Base.close(object::Object) = close(handle_of(object))
Base.isopen(object::Object) = !handle_of(object).closed
Base.pointer(object::Object) = with_pointer(identity, handle_of(object))

function Base.show(io::IO, object::Object)
    return print(io, "Object(", nameof(Bridge(object)), isopen(object) ? ")" : ", closed)")
end

"""
    to([f,] x, framework; needs...) -> Object

A hand-over to a framework, given by name or as a [`Bridge`](@ref). `x` and the keywords are those
of [`require`](@ref), so a tree gives a tree of objects. The default stream is the framework's
current one. With `f`, calls that with the result and then closes it.
"""
function to(x, framework::Framework; needs...)
    is_tensor(x) && return c_export(Bridge(framework), Request(; needs...), reference(x))
    return hand_over_tree(x, Bridge(framework), Request(; same_kind=is_container(x), needs...))
end

@noinline function c_export(bridge::Bridge, request::Request, source::Ptr{Cvoid})
    object = hand_over(request, source) do raw, output
        @attempt tspan_bridge_export(bridge::Ptr{Cvoid}, source::Ptr{Cvoid},
                                     raw::Ref{tspan_request}, output::Ptr{Ptr{Cvoid}})
    end
    release_garbage()
    return Object(object, c_pointer(bridge))
end

function framework_of(object::Object)
    return with_pointer(handle_of(object)) do pointer
        kind = @quick tspan_bridge_kind(handle_of(object).bridge::Ptr{Cvoid})::Cstring
        Bridge(@output Ptr{Cvoid} tspan_bridge_find(kind::Cstring, pointer::Ptr{Cvoid}))
    end
end

"""
    from([f,] object; framework, needs...) -> AnyTensor

A hand-over from a framework's tensor, by the bridge of whichever framework made it unless one is
named. The result keeps the memory alive by itself. With `f`, calls that with it and then closes it.
A tree of objects gives a tree of tensors.
"""
function from(object::Object; framework::Framework=framework_of(object), needs...)
    return wrap(c_import(Bridge(framework), object, Request(; needs...)))
end

from(tree::Union{AbstractDict,AbstractVector,Tuple,NamedTuple}; needs...) = require(tree; needs...)

Base.Array(object::Object) = from(Array, object; copy=:if_needed)

"Gives a C reference."
@noinline function c_import(bridge::Bridge, object::Object, request::Request)
    source = Bridge(object)
    if bridge != source && kind(bridge) != kind(source)
        message = "$bridge takes objects of the kind $(kind(bridge)), not $(kind(source))"
        throw(TensorspanError(:not_a_tensor, 0, message))
    end
    return with_pointer(handle_of(object)) do pointer
        submit(request) do raw, output
            @attempt tspan_bridge_import(bridge::Ptr{Cvoid}, pointer::Ptr{Cvoid},
                                         raw::Ref{tspan_request}, output::Ptr{Ptr{Cvoid}})
        end
    end
end

to(f, x, framework::Framework; needs...) = closing(f, to(x, framework; needs...))
from(f, x; needs...) = closing(f, from(x; needs...))

function empty(bridge::Bridge, dtype::ItemType, dims::Dims; needs...)
    return c_empty(bridge, Int64[dims...], dtype_code(dtype), Request(; needs...))
end

@noinline function c_empty(bridge::Bridge, shape::Vector{Int64}, dtype::UInt32, request::Request)
    return wrap(submit(request) do raw, output
        @attempt tspan_bridge_empty(bridge::Ptr{Cvoid}, shape::Ptr{Int64}, length(shape)::Int32,
                                    dtype::UInt32, raw::Ref{tspan_request}, output::Ptr{Ptr{Cvoid}})
    end)
end

"""
    current_stream(framework, device=nothing) -> Stream

The framework's current stream on a device, or on its default one.
"""
function current_stream(framework::Framework, device::Union{AbstractString,Nothing}=nothing)
    bridge, (type, id), filled = Bridge(framework), device_code(device), Ref(tspan_stream_info())
    @check tspan_bridge_current_stream(bridge::Ptr{Cvoid}, type::Int32, id::Int32,
                                       filled::Ptr{tspan_stream_info})
    info = filled[]
    return Stream(info.stream, info.device_id, stream_keeper(info.context, info.release))
end
