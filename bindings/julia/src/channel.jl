# Tensors between processes.

"""
    Channel

One end of a connection that carries tensors. Iterating it gives what [`recv`](@ref) does, until the
peer is gone.
"""
struct Channel
    handle::Handle
end

"A Unix socket that accepts channels."
struct Listener
    handle::Handle
end

Channel(pointer::Ptr{Cvoid}) = Channel(Handle(TSPAN_FFI_CHANNEL, pointer))
Listener(pointer::Ptr{Cvoid}) = Listener(Handle(TSPAN_FFI_LISTENER, pointer))

const Socket = Union{Channel,Listener}

Base.close(socket::Socket) = close(socket.handle)
Base.isopen(socket::Socket) = !socket.handle.closed

function Base.show(io::IO, socket::Socket)
    return print(io, nameof(typeof(socket)), "(", isopen(socket) ? fd(socket) : "closed", ")")
end

function Base.fd(channel::Channel)
    return with_pointer(c -> RawFD(@quick tspan_channel_fd(c::Ptr{Cvoid})::Int32), channel.handle)
end

function Base.fd(listener::Listener)
    return with_pointer(l -> RawFD(@quick tspan_listener_fd(l::Ptr{Cvoid})::Int32), listener.handle)
end

function channel_options(; max_bytes::Integer=0, any_user::Bool=false)
    return tspan_channel_options(; flags=flag(any_user, TSPAN_ANY_USER), max_bytes)
end

"""
    channel_pair(; max_bytes, any_user=false) -> (Channel, Channel)

Two connected ends. `max_bytes` bounds what an end has sent and the peer not received, and always
admits one message. `any_user` allows a peer of another user.
"""
function channel_pair(; options...)
    settings, first = channel_options(; options...), Ref{Ptr{Cvoid}}()
    second = @output Ptr{Cvoid} tspan_channel_pair(settings::Ref{tspan_channel_options},
                                                   first::Ptr{Ptr{Cvoid}})
    return Channel(first[]), Channel(second)
end

"""
    connect([f,] path; max_bytes, any_user=false) -> Channel

Connects to the listener at `path`. With `f`, calls that with the channel and then closes it.
"""
function connect(path::AbstractString; options...)
    settings = channel_options(; options...)
    return Channel(@output Ptr{Cvoid} tspan_channel_connect(path::Cstring,
                                                            settings::Ref{tspan_channel_options}))
end

"""
    listen([f,] path; max_bytes, any_user=false) -> Listener

Listens at `path`, in place of a socket file that nobody listens on.
"""
function listen(path::AbstractString; options...)
    settings = channel_options(; options...)
    return Listener(@output Ptr{Cvoid} tspan_listener_open(path::Cstring,
                                                           settings::Ref{tspan_channel_options}))
end

"Takes over a connected `SOCK_SEQPACKET` Unix socket, and will close it."
function adopt(socket::RawFD; options...)
    settings = channel_options(; options...)
    return Channel(@output Ptr{Cvoid} tspan_channel_adopt(socket::RawFD,
                                                          settings::Ref{tspan_channel_options}))
end

const SHORTEST_WAIT_NS = 100_000
const LONGEST_WAIT_NS = 10_000_000

"""
Repeats `attempt(pointer, nanoseconds)` until it gives something other than a timeout. Between short
waits, other tasks of this thread run, and an interrupt or a `close` takes effect.
"""
function retry_in_slices(attempt::F, socket::Socket, timeout::Real) where {F}
    timeout >= 0 || throw(ArgumentError("a timeout is seconds, or Inf for no limit; not $timeout"))
    start, wait_ns = time_ns(), SHORTEST_WAIT_NS
    while true
        left_ns = 1e9 * timeout - (time_ns() - start)
        slice = ceil(Int64, clamp(left_ns, 0, wait_ns))
        result = with_pointer(pointer -> attempt(pointer, slice), socket.handle)
        result isa Exception || return result
        status = result isa TensorspanError ? result.status : :invalid
        status === :interrupted || (status === :timeout && left_ns > slice) || throw(result)
        yield()
        wait_ns = min(2 * wait_ns, LONGEST_WAIT_NS)
    end
end

"""
    accept([f,] listener; timeout=Inf) -> Channel

Waits for a peer, for at most `timeout` seconds.
"""
function accept(listener::Listener; timeout::Real=Inf)
    channel = Ref{Ptr{Cvoid}}()
    retry_in_slices(listener, timeout) do pointer, slice
        @attempt tspan_listener_accept(pointer::Ptr{Cvoid}, slice::Int64, channel::Ptr{Ptr{Cvoid}})
    end
    return Channel(channel[])
end

connect(f, path::AbstractString; options...) = closing(f, connect(path; options...))
listen(f, path::AbstractString; options...) = closing(f, listen(path; options...))
accept(f, listener::Listener; timeout::Real=Inf) = closing(f, accept(listener; timeout))

"""
    send(channel, tensors...; meta="", copy=:if_needed, timeout=Inf)

Sends one message of tensors or strided arrays, and `meta`, a string or bytes. A shared tensor goes
as it is, so that both sides see each other's writes, and any other as a snapshot. After a timeout
nothing was sent.
"""
function send(channel::Channel, @nospecialize(tensors::TensorLike...);
              meta::Union{String,DenseVector{UInt8}}="", copy::Symbol=:if_needed, timeout::Real=Inf)
    mode, references = copy_code(copy), Ptr{Cvoid}[]
    try
        for x in tensors
            push!(references, reference(x))
        end
        retry_in_slices(channel, timeout) do pointer, slice
            @attempt tspan_channel_send(pointer::Ptr{Cvoid}, references::Ptr{Ptr{Cvoid}},
                                        length(references)::Int64, meta::Ptr{UInt8},
                                        sizeof(meta)::Int64, mode::Int32, slice::Int64)
        end
    finally
        foreach(release, references)
        end_loans()
    end
end

function copy_bytes(bytes::Ptr, count::Integer)
    return count == 0 ? UInt8[] : Base.copy(unsafe_wrap(Array, Ptr{UInt8}(bytes), count))
end

function take_message(message::Ptr{Cvoid})
    try
        tensors = AnyTensor[]
        for at in 0:(@quick tspan_message_count(message::Ptr{Cvoid})::Int64)-1
            tensor = @output Ptr{Cvoid} tspan_message_tensor(message::Ptr{Cvoid}, at::Int64)
            push!(tensors, wrap(tensor))
        end
        bytes = @quick tspan_message_meta(message::Ptr{Cvoid})::Ptr{UInt8}
        count = @quick tspan_message_meta_size(message::Ptr{Cvoid})::Int64
        return (; tensors, meta=copy_bytes(bytes, count))
    finally
        @blocking tspan_message_release(message::Ptr{Cvoid})::Cvoid
    end
end

"""
    recv([f,] channel; timeout=Inf, stream) -> (; tensors, meta)

Receives one message, whose GPU tensors will be used on `stream`. The error's status is `:timeout`,
or `:closed` once the peer is gone and all is read. With `f`, calls `f(tensors, meta)` and then
closes the tensors, which lets the sender use their memory again at once.
"""
function recv(channel::Channel; timeout::Real=Inf, stream::Stream=UNSPECIFIED)
    message = retry_in_slices(channel, timeout) do pointer, slice
        attempt_request(Request(; stream)) do raw, output
            @attempt tspan_channel_recv(pointer::Ptr{Cvoid}, raw::Ref{tspan_request},
                                        slice::Int64, output::Ptr{Ptr{Cvoid}})
        end
    end
    return take_message(message)
end

function recv(f, channel::Channel; options...)
    tensors, meta = recv(channel; options...)
    try
        return f(tensors, meta)
    finally
        foreach(close, tensors)
    end
end

function Base.iterate(channel::Channel, ::Nothing=nothing)
    try
        return recv(channel), nothing
    catch failure
        failure isa TensorspanError && failure.status === :closed || rethrow()
        return nothing
    end
end

Base.IteratorSize(::Type{Channel}) = Base.SizeUnknown()
Base.eltype(::Type{Channel}) = @NamedTuple{tensors::Vector{AnyTensor}, meta::Vector{UInt8}}

function empty(channel::Channel, dtype::ItemType, dims::Dims; needs...)
    return c_empty(channel, Int64[dims...], dtype_code(dtype), Request(; needs...))
end

@noinline function c_empty(channel::Channel, shape::Vector{Int64}, dtype::UInt32, request::Request)
    return wrap(with_pointer(channel.handle) do pointer
        submit(request) do raw, output
            @attempt tspan_channel_empty(pointer::Ptr{Cvoid}, shape::Ptr{Int64},
                                         length(shape)::Int32, dtype::UInt32,
                                         raw::Ref{tspan_request}, output::Ptr{Ptr{Cvoid}})
        end
    end)
end

"""
    to_fd(t) -> (RawFD, Vector{UInt8})

A shared tensor as a new descriptor, which the caller closes, and a description.
"""
function to_fd(t::AnyTensor)
    descriptor, description = Ref{RawFD}(), Vector{UInt8}(undef, TSPAN_DESCRIPTION_SIZE)
    count = with_reference(t) do source
        @output Int64 tspan_tensor_to_fd(source::Ptr{Cvoid}, descriptor::Ptr{RawFD},
                                         description::Ptr{UInt8})
    end
    return descriptor[], resize!(description, count)
end

"The reverse of [`to_fd`](@ref), in any process. The descriptor is borrowed."
function from_fd(descriptor::RawFD, description::DenseVector{UInt8})
    return wrap(@output Ptr{Cvoid} tspan_tensor_from_fd(descriptor::RawFD, description::Ptr{UInt8},
                                                        length(description)::Int64))
end
