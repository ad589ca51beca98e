# Messages on a channel: trees, to and from the C library's nodes.

"A node over a string's bytes. `kept` holds them until the send is over."
function text_node(kind::Int32, text::String, kept::Vector{String})
    push!(kept, text)
    return tspan_node(; kind, integer=sizeof(text), data=pointer(text))
end

Base.@nospecializeinfer function value_node(@nospecialize(x), kept::Vector{String})::tspan_node
    x === nothing && return tspan_node(; kind=TSPAN_NODE_NONE)
    x isa Bool && return tspan_node(; kind=TSPAN_NODE_BOOL, integer=x)
    if x isa Integer
        typemin(Int64) <= x <= typemax(Int64) ||
            return text_node(TSPAN_NODE_BIG_INT, string(x), kept)
        return tspan_node(; kind=TSPAN_NODE_INT, integer=Int64(x)::Int64)
    end
    x isa Base.IEEEFloat && return tspan_node(; kind=TSPAN_NODE_FLOAT, real=Float64(x)::Float64)
    if x isa Complex
        z = ComplexF64(x)::ComplexF64
        return tspan_node(; kind=TSPAN_NODE_COMPLEX, real=z.re, imaginary=z.im)
    end
    x isa Union{AbstractString,Symbol} && return text_node(TSPAN_NODE_STRING, String(x), kept)
    x isa Bytes && return text_node(TSPAN_NODE_BYTES, x.s, kept)
    throw(ArgumentError("a $(typeof(x)) cannot be sent; convert it to a number or a string"))
end

function push_key!(nodes::Vector{tspan_node}, @nospecialize(key), kept::Vector{String})
    key isa Tuple || return push!(nodes, value_node(key, kept))
    push!(nodes, tspan_node(; kind=TSPAN_NODE_TUPLE, integer=length(key)))
    foreach(item -> push_key!(nodes, item, kept), key)
    return nodes
end

function container_kind(@nospecialize container)
    container isa Tuple && return TSPAN_NODE_TUPLE
    return container isa AbstractVector ? TSPAN_NODE_LIST : TSPAN_NODE_DICT
end

function encode_tree(tree::Tree, references::Vector{Ptr{Cvoid}}, kept::Vector{String})
    nodes, next = tspan_node[], 1
    for (at, (; value, key, parent, count)) in enumerate(tree.nodes)
        try
            has_key = parent != 0 && container_kind(tree.nodes[parent].value) == TSPAN_NODE_DICT
            has_key && push_key!(nodes, key, kept)
            if count >= 0
                push!(nodes, tspan_node(; kind=container_kind(value), integer=count))
            elseif get(tree.tensors, next, 0) == at
                push!(nodes, tspan_node(; kind=TSPAN_NODE_TENSOR, tensor=references[next]))
                next += 1
            else
                push!(nodes, value_node(value, kept))
            end
        catch failure
            blame(tree, at, failure)
        end
    end
    return nodes
end

"""
    send(channel, tensors...; meta="", copy=:if_needed, non_blocking=false, timeout=Inf, detach)
    send(channel, tree; ...)

Sends one message: tensors, strided arrays or frameworks' objects, or one tree of those and of
numbers, strings, bytes and `nothing`. `meta` is a string or bytes. A shared tensor goes as it is,
so that both sides see each other's writes, and any other as a snapshot. After a timeout nothing was
sent.

With `non_blocking`, the message leaves once its GPU work is done, and the call does not wait for
that. Call `flush(channel)` before the process ends.
"""
function send(channel::Channel, @nospecialize(items...); meta::Union{String,DenseVector{UInt8}}="",
              copy::Symbol=:if_needed, non_blocking::Bool=false, timeout::Real=Inf,
              detach::Bool=false)
    is_tree = length(items) == 1 && is_container(items[1])
    root = is_tree ? items[1] : Any[x isa Bytes ? view(x, :) : x for x in items]
    tree, mode, kept = flatten(root, "tree"), copy_code(copy), String[]
    flags = TSPAN_COUNT_FROM_ONE | flag(non_blocking, TSPAN_NON_BLOCKING)
    with_references(tree, import_request(detach, mode != TSPAN_COPY_NEVER)) do references
        nodes = encode_tree(tree, references, kept)
        GC.@preserve kept retry_in_slices(channel, timeout) do pointer, slice
            @attempt tspan_channel_send_tree(
                pointer::Ptr{Cvoid}, nodes::Ptr{tspan_node}, length(nodes)::Int64, meta::Ptr{UInt8},
                sizeof(meta)::Int64, mode::Int32, flags::UInt32, slice::Int64)
        end
    end
    return nothing
end

"""
    flush(channel::Channel; timeout=Inf)

Waits until the non-blocking sends have left, and throws the error of one that failed.
"""
function Base.flush(channel::Channel; timeout::Real=Inf)
    return retry_in_slices(channel, timeout) do pointer, slice
        @attempt tspan_channel_flush(pointer::Ptr{Cvoid}, slice::Int64)
    end
end

function copy_bytes(bytes::Ptr, count::Integer)
    return count == 0 ? UInt8[] : Base.copy(unsafe_wrap(Array, Ptr{UInt8}(bytes), count))
end

"A `Dict{String,Any}` if every key is a string, else a `Dict{Any,Any}`."
function dict_of(keys::Vector{Any}, items::Vector{Any})
    dict = all(key -> key isa String, keys) ? Dict{String,Any}() : Dict{Any,Any}()
    for (key, item) in zip(keys, items)
        dict[key] = item
    end
    return dict
end

"Reads the subtree at `cursor`, which it moves on. The C library has checked the nodes."
function decode_tree(cursor::Base.RefValue{Ptr{tspan_node}}, tensors::Vector{AnyTensor})::Any
    (; kind, integer, real, imaginary, data) = unsafe_load(cursor[])
    cursor[] += sizeof(tspan_node)
    kind == TSPAN_NODE_TENSOR && return tensors[integer+1]
    kind == TSPAN_NODE_NONE && return nothing
    kind == TSPAN_NODE_BOOL && return integer != 0
    kind == TSPAN_NODE_INT && return integer
    kind == TSPAN_NODE_FLOAT && return real
    kind == TSPAN_NODE_COMPLEX && return complex(real, imaginary)
    if kind in (TSPAN_NODE_STRING, TSPAN_NODE_BYTES, TSPAN_NODE_BIG_INT)
        text = String(copy_bytes(data, integer))
        kind == TSPAN_NODE_BIG_INT && return parse(BigInt, text)
        return kind == TSPAN_NODE_BYTES ? codeunits(text) : text
    end
    count = kind == TSPAN_NODE_DICT ? 2 * integer : integer
    items = Any[decode_tree(cursor, tensors) for _ in 1:count]
    kind == TSPAN_NODE_DICT && return dict_of(items[1:2:end], items[2:2:end])
    return kind == TSPAN_NODE_TUPLE ? Tuple(items) : items
end

function take_message(message::Ptr{Cvoid})
    try
        tensors = AnyTensor[]
        for at in 0:(@quick tspan_message_count(message::Ptr{Cvoid})::Int64)-1
            tensor = @output Ptr{Cvoid} tspan_message_tensor(message::Ptr{Cvoid}, at::Int64)
            push!(tensors, wrap(tensor))
        end
        nodes = @quick tspan_message_nodes(message::Ptr{Cvoid})::Ptr{tspan_node}
        tree = decode_tree(Ref(nodes), tensors)
        is_flat = tree isa Vector{Any} && all(item -> item isa AnyTensor, tree)
        bytes = @quick tspan_message_meta(message::Ptr{Cvoid})::Ptr{UInt8}
        count = @quick tspan_message_meta_size(message::Ptr{Cvoid})::Int64
        return (; tensors=is_flat ? Vector{AnyTensor}(tree) : tree, meta=copy_bytes(bytes, count))
    finally
        @blocking tspan_message_release(message::Ptr{Cvoid})::Cvoid
    end
end

"""
    recv([f,] channel; timeout=Inf, stream) -> (; tensors, meta)

Receives one message. `tensors` is a vector of them, or the tree that was sent, made of `Dict`s,
tuples and vectors. GPU tensors will be used on `stream`. The error's status is `:timeout`, or
`:closed` once the peer is gone and all is read. With `f`, calls `f(tensors, meta)` and then closes
the tensors, which lets the sender use their memory again at once.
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
    return closing(tree -> f(tree, meta), tensors)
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
Base.eltype(::Type{Channel}) = NamedTuple{(:tensors, :meta)}
