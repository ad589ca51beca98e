# Calling the C libraries.

function c_text(bytes::NTuple{N,UInt8}) where {N}
    buffer = Ref((bytes, 0x00))
    return GC.@preserve buffer unsafe_string(Ptr{UInt8}(pointer_from_objref(buffer)))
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
