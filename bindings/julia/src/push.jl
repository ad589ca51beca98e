# Updating another process's tensors in place.

"A tensor's name on the wire, such as \"layers.0.weight\". Positions count from 0 there."
function wire_name(tree::Tree, at::Int)
    parts = map(ancestry(tree, at)) do (; key, parent)
        container_kind(tree.nodes[parent].value) == TSPAN_NODE_DICT || return string(key - 1)
        key isa Union{AbstractString,Symbol,Signed,Unsigned} && !('\0' in string(key)) ||
            blame(tree, at, ArgumentError("a key must be an integer, or text with no NUL"))
        string(key)
    end
    return join(parts, '.')
end

function nanoseconds(timeout::Real)
    check_timeout(timeout)
    return timeout < 1e9 ? ceil(Int64, 1e9 * timeout) : TSPAN_FOREVER
end

"Runs the update that `start(names, references)` gives. Other tasks run between its steps."
function run_update(@nospecialize(start), channel::Channel, tree::Tree, request::Request)
    names = String[wire_name(tree, at) for at in tree.tensors]
    return with_references(tree, request) do references
        update = start(names, references)::Ptr{Cvoid}
        try
            while 0 == with_pointer(channel.handle) do pointer
                @output Int32 tspan_update_step(update::Ptr{Cvoid}, pointer::Ptr{Cvoid})
            end
                yield()
            end
        finally
            @blocking tspan_update_release(update::Ptr{Cvoid})::Cvoid
        end
    end
end

"""
    push(channel, tree; buffer_bytes=0, timeout=Inf, detach=false)

Copies a tree's tensors into those that the peer gives to [`pull!`](@ref), through two reused
buffers of at most `buffer_bytes`, where 0 picks a size. Tensors are matched by their keys, joined
with ".". In those names a vector's first item is "0", as in every language. `timeout` bounds each
wait for the peer.
"""
function push(channel::Channel, @nospecialize(root); buffer_bytes::Integer=0, timeout::Real=Inf,
              detach::Bool=false)
    limit = nanoseconds(timeout)
    run_update(channel, flatten(root, "tree"), import_request(detach, true)) do names, tensors
        @output Ptr{Cvoid} tspan_push_begin(
            names::Ptr{Cstring}, length(names)::Int64, tensors::Ptr{Ptr{Cvoid}},
            length(tensors)::Int64, buffer_bytes::Int64, limit::Int64)
    end
    return nothing
end

"""
    pull!(channel, out; timeout=Inf, detach=false) -> out

Writes the peer's [`push`](@ref) into the tensors of the tree `out`, in any layouts and places.
Names, shapes and types are compared first. If the peer dies midway, the error says that `out` is
partly written.
"""
function pull!(channel::Channel, @nospecialize(out); timeout::Real=Inf, detach::Bool=false)
    limit = nanoseconds(timeout)
    run_update(channel, flatten(out, "out"), import_request(detach, false)) do names, tensors
        @output Ptr{Cvoid} tspan_pull_begin(
            names::Ptr{Cstring}, length(names)::Int64, tensors::Ptr{Ptr{Cvoid}},
            length(tensors)::Int64, limit::Int64)
    end
    return out
end
