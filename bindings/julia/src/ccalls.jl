# Loading the C libraries, calling them, and turning their statuses into exceptions.

# By soname, so that the Python package, if it is loaded too, shares the same core.
const LIBCORE = "libtensorspan.so.1"
const LIBFFI = "libtensorspan_ffi.so.1"

function load_libraries()
    folder = get(ENV, "TENSORSPAN_LIB_DIR", "")
    for name in (LIBCORE, LIBFFI)
        try
            Base.Libc.Libdl.dlopen(isempty(folder) ? name : abspath(folder, name))
        catch cause
            error(sprint(showerror, cause), "\nInstall the tensorspan C library, and set ",
                  "TENSORSPAN_LIB_DIR to the folder that holds ", name)
        end
    end
end

"""
    TensorspanError

A failure in the C library, other than a malformed argument, which is an `ArgumentError`. `status`
is `:refused`, `:not_a_tensor`, `:no_memory`, `:driver`, `:capturing`, `:not_found`, `:framework`,
`:system`, `:timeout`, `:closed` or `:protocol`, and `code` is a `CUresult` or an `errno`.
"""
struct TensorspanError <: Exception
    status::Symbol
    code::Int
    msg::String
end

Base.showerror(io::IO, e::TensorspanError) = print(io, "TensorspanError (", e.status, "): ", e.msg)

function c_text(bytes::NTuple{N,UInt8}) where {N}
    buffer = Ref((bytes, 0x00))
    return GC.@preserve buffer unsafe_string(Ptr{UInt8}(pointer_from_objref(buffer)))
end

# By pointer, since the compiler is slow to pass a kilobyte by value.
@noinline function exception(status::Int32, error::Ptr{tspan_error})
    code = unsafe_load(Ptr{Int32}(error + fieldoffset(tspan_error, 2)))
    message = unsafe_string(Ptr{UInt8}(error + fieldoffset(tspan_error, 3)))
    status == TSPAN_INVALID && return ArgumentError(message)
    name = unsafe_string(@ccall LIBCORE.tspan_status_name(status::Int32)::Cstring)
    return TensorspanError(Symbol(replace(name, ' ' => '_')), code, message)
end

function ccall_expression(call::Expr, result, gc_safe::Bool, extra...)
    name, arguments... = call.args
    library = startswith(String(name), "tspan_ffi_") ? :LIBFFI : :LIBCORE
    return :(@ccall gc_safe = $gc_safe $library.$name($(arguments...), $(extra...))::$result)
end

"`@quick f(x::T)::R` calls a function that neither blocks nor runs a release function."
macro quick(typed)
    return esc(ccall_expression(typed.args[1], typed.args[2], false))
end

"""
`@blocking f(x::T)::R` lets the collector run meanwhile. Otherwise a thread that waits for the GIL
would hold up a collection, which the GIL's holder may be waiting for.
"""
macro blocking(typed)
    return esc(ccall_expression(typed.args[1], typed.args[2], true))
end

"`@attempt f(x::T)` is `@blocking` with the error argument added. Gives `nothing` or an exception."
macro attempt(call)
    @gensym buffer error status
    return esc(quote
        $buffer = Ref{tspan_error}()
        GC.@preserve $buffer begin
            $error = Ptr{tspan_error}(pointer_from_objref($buffer))
            $status = $(ccall_expression(call, :Int32, true, :($error::Ptr{tspan_error})))
            $status == TSPAN_OK ? nothing : exception($status, $error)
        end
    end)
end

raise(::Nothing) = nothing
raise(failure::Exception) = throw(failure)

"`@check f(x::T)` is `@attempt`, but throws."
macro check(call)
    return esc(:(raise(@attempt $call)))
end

"`@output R f(x::T)` is `@check` with an output argument of the type `R` added, and gives that."
macro output(type, call)
    @gensym output
    call = Expr(:call, call.args..., :($output::Ptr{$type}))
    return esc(quote
        $output = Ref{$type}()
        @check $call
        $output[]
    end)
end

retain(tensor::Ptr{Cvoid}) = @quick tspan_tensor_retain(tensor::Ptr{Cvoid})::Ptr{Cvoid}
release(tensor::Ptr{Cvoid}) = @blocking tspan_tensor_release(tensor::Ptr{Cvoid})::Cvoid
release_function() = cglobal((:tspan_tensor_release, LIBCORE))
