# From the C library's statuses to exceptions, with the way out in Julia's words.

"""
    TensorspanError

A failure in the C library, other than a malformed argument, which is an `ArgumentError`. `status`
is `:refused`, `:not_a_tensor`, `:no_memory`, `:driver`, `:capturing`, `:not_found`, `:framework`,
`:system`, `:timeout`, `:closed` or `:protocol`. `code` is a `CUresult`, an `errno` or a refusal's
`TSPAN_REASON_*`.
"""
struct TensorspanError <: Exception
    status::Symbol
    code::Int
    msg::String
end

Base.showerror(io::IO, e::TensorspanError) = print(io, "TensorspanError (", e.status, "): ", e.msg)

const ALLOW_A_COPY = "allow a copy with copy=:if_needed"

function advice_for(reason::Integer)
    reason == TSPAN_REASON_READONLY &&
        return "$ALLOW_A_COPY, or promise not to write with ignore_readonly=true"
    reason == TSPAN_REASON_NOT_SHARED && return "allocate it with shared=true, or $ALLOW_A_COPY"
    reason == TSPAN_REASON_DTYPE && return "allow a conversion with convert=true"
    reason == TSPAN_REASON_NO_SUCH_DTYPE && return "name another dtype=, with convert=true"
    reason == TSPAN_REASON_GRADIENTS && return "pass detach=true to share its values alone"
    return 0 < reason < TSPAN_REASON_DTYPE ? ALLOW_A_COPY : nothing
end

"A refusal that has a reason ends with \"; \" and the way out, which this replaces."
function with_advice(message::String, advice::String)
    at = findlast(';', message)
    return string(at === nothing ? message : message[1:prevind(message, at)], "; ", advice)
end

with_advice(message::String, ::Nothing) = message

# Some messages that have no reason name an option as C does.
const OPTIONS = ("with TSPAN_ANY_USER" => "with any_user=true",
                 "with TSPAN_COPY_ALWAYS" => "with copy=:always",
                 "with TSPAN_CONVERT" => "with convert=true")

# By pointer, since the compiler is slow to pass a kilobyte by value.
@noinline function exception(status::Int32, error::Ptr{tspan_error})
    code = unsafe_load(Ptr{Int32}(error + fieldoffset(tspan_error, 2)))
    message = unsafe_string(Ptr{UInt8}(error + fieldoffset(tspan_error, 3)))
    message = replace(message, OPTIONS...)
    status == TSPAN_INVALID && return ArgumentError(message)
    status == TSPAN_REFUSED && (message = with_advice(message, advice_for(code)))
    name = unsafe_string(@ccall LIBCORE.tspan_status_name(status::Int32)::Cstring)
    return TensorspanError(Symbol(replace(name, ' ' => '_')), code, message)
end

"The failure of a call that has no `copy` or `dtype` keyword, with a way out that needs neither."
function advise_a_copy(failure::Exception)
    failure isa TensorspanError && failure.status === :refused || return failure
    0 < failure.code <= TSPAN_REASON_NO_SUCH_DTYPE || return failure
    advice = failure.code < TSPAN_REASON_DTYPE ? "pass a copy, from Tensorspan.copy(x; device)" :
             "pass a copy of another type, from Tensorspan.copy(x; dtype)"
    return TensorspanError(:refused, failure.code, with_advice(failure.msg, advice))
end

"The same failure, said of `place`."
located(failure::ArgumentError, place::String) = ArgumentError("$place: $(failure.msg)")
located(e::TensorspanError, place::String) = TensorspanError(e.status, e.code, "$place: $(e.msg)")
located(failure, ::String) = failure
