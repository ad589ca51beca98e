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

handle_of(socket::Socket) = socket.handle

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

"A borrowed descriptor that is ready for writing while `send` would not wait for room."
function room_fd(channel::Channel)
    return with_pointer(c -> (@output RawFD tspan_channel_room_fd(c::Ptr{Cvoid})), channel.handle)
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

function check_timeout(timeout::Real)
    timeout >= 0 || throw(ArgumentError("a timeout is seconds, or Inf for no limit; not $timeout"))
    return nothing
end

const SHORTEST_WAIT_NS = 100_000
const LONGEST_WAIT_NS = 10_000_000

"""
Repeats `attempt(pointer, nanoseconds)` until it gives something other than a timeout. Between short
waits, other tasks of this thread run, and an interrupt or a `close` takes effect.
"""
function retry_in_slices(attempt::F, socket::Socket, timeout::Real) where {F}
    check_timeout(timeout)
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
