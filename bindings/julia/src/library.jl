# Functions and CUDA kernels that know nothing of tensorspan.

"A shared library or a module of GPU code, from [`load`](@ref). It lives as long as the process."
struct Library
    pointer::Ptr{Cvoid}
    path::String
end

"""
    load(path) -> Library

Opens a shared library, PTX, a cubin or a fatbin, for [`ForeignFunction`](@ref) and
[`kernel`](@ref). A wrong signature is as unsafe there as it is in `ccall`.
"""
function load(path::AbstractString)
    return Library((@output Ptr{Cvoid} tspan_ffi_library_open(path::Cstring)), path)
end

Base.show(io::IO, library::Library) = print(io, "Library(", repr(library.path), ")")

function ForeignFunction(library::Library, name::Union{AbstractString,Symbol},
                         signature::Union{AbstractString,Nothing}=nothing)
    return ForeignFunction(@output Ptr{Cvoid} tspan_ffi_library_function(
        library.pointer::Ptr{Cvoid}, name::Cstring, something(signature, C_NULL)::Cstring))
end

"""
    kernel(library, name, signature) -> ForeignFunction

A CUDA kernel. Its call takes the keywords `grid` and `block`, each a number or up to three, and
`shared_bytes`. It is queued on its first array's stream.
"""
function kernel(library::Library, name::Union{AbstractString,Symbol}, signature::AbstractString)
    return ForeignFunction(@output Ptr{Cvoid} tspan_ffi_library_kernel(
        library.pointer::Ptr{Cvoid}, name::Cstring, signature::Cstring))
end

"The caller's arguments and keywords, as the C library takes them."
function full_arguments(f::ForeignFunction, arguments::Vector{Any}, grid, block, shared_bytes)
    if f.info.flags & TSPAN_FFI_KERNEL != 0
        grid !== nothing && block !== nothing ||
            throw(ArgumentError("the kernel $(nameof(f)) needs grid= and block="))
        return Any[arguments..., launch_size(grid), launch_size(block), something(shared_bytes, 0)]
    end
    grid === block === shared_bytes === nothing ||
        throw(ArgumentError("$(nameof(f)) is no kernel; leave out grid, block and shared_bytes"))
    f.info.flags & TSPAN_FFI_VARIADIC == 0 && return arguments
    flatten(filter(is_container, arguments), "lists") # refuses a cycle
    return Any[arguments]
end

launch_size(size) = size isa AbstractVector ? Tuple(size) : size

"The results, with the tensors that the caller gave for the `out array`s in their places."
function with_outputs(f::ForeignFunction, @nospecialize(results), outputs::Tuple)
    count = f.info.result_count
    all, next = count == 1 ? Any[results] : Any[results...], 0
    for at in 1:count
        unsafe_load(f.info.results, at).flags & TSPAN_FFI_ARRAY == 0 && continue
        all[at] = outputs[next+=1]
    end
    return count == 1 ? only(all) : Tuple(all)
end

const OUTPUT = Parameter(C_NULL, C_NULL, TSPAN_FFI_TENSOR, TSPAN_FFI_TENSOR, 0, 0)

"Any call that has keywords, a launch or a variable list of arguments."
function call_with(f::ForeignFunction, given::Vector{Any}; out=(), detach::Bool=false, grid=nothing,
                   block=nothing, shared_bytes=nothing)
    arguments = full_arguments(f, given, grid, block, shared_bytes)
    outputs = out isa Tuple ? out : (out,)
    # A tvm-ffi function's result may be a list, whose items are stored after it.
    frame, room = Frame(), TSPAN_FFI_MAX_PARAMETERS + 1
    values = Memory{tspan_ffi_value}(undef, length(arguments) + room)
    list = try
        for (at, argument) in enumerate(arguments)
            encode_all!(values, frame, f.info, at, argument)
        end
        isempty(outputs) ? NULL : encode_list(frame, outputs, OUTPUT)
    catch
        settle_all(frame, false)
        rethrow()
    end
    options = tspan_ffi_options(; flags=flag(detach, TSPAN_DETACH), outputs=list.pointer,
                                output_count=list.integer)
    results = c_call(f, frame, values, length(arguments), options)
    return isempty(outputs) ? results : with_outputs(f, results, outputs)
end
