# `require`, `to`, `copy` and `copy!` for trees, each in one call of the C library.

function flatten_tensors(@nospecialize(root), name::String)
    tree = flatten(root, name)
    isempty(tree.tensors) && throw(ArgumentError(
        "this $(typeof(root)) holds no tensor; a tensor is an array of Bool, or of a fixed-width " *
        "real or complex type"))
    return tree
end

"For each tensor, the position of the first that is tied to it."
function find_ties(tensors::Vector{Ptr{Cvoid}})
    first = Vector{Int64}(undef, length(tensors))
    @check tspan_batch_find_ties(tensors::Ptr{Ptr{Cvoid}}, length(tensors)::Int64,
                                 first::Ptr{Int64})
    return first .+= 1
end

"Tensors, or a framework's objects. `failed` gets the index, from 0, of the source that is refused."
function c_batch(sources::Vector{Ptr{Cvoid}}, bridge::Union{Bridge,Nothing}, request::Request,
                 failed::Base.RefValue{Int64})
    count, results = length(sources), similar(sources)
    submit(request) do raw, _
        bridge === nothing && return @attempt tspan_batch_require(
            sources::Ptr{Ptr{Cvoid}}, count::Int64, raw::Ref{tspan_request},
            results::Ptr{Ptr{Cvoid}}, failed::Ptr{Int64})
        @attempt tspan_batch_export(
            bridge::Ptr{Cvoid}, sources::Ptr{Ptr{Cvoid}}, count::Int64, raw::Ref{tspan_request},
            results::Ptr{Ptr{Cvoid}}, failed::Ptr{Int64})
    end
    release_garbage()
    return Any[bridge === nothing ? wrap(r) : Object(r, c_pointer(bridge)) for r in results]
end

"The tree with each tensor handed over, to `bridge` if there is one. Tied tensors share one result."
@noinline function hand_over_tree(@nospecialize(root), bridge::Union{Bridge,Nothing},
                                  request::Request)
    tree = flatten_tensors(root, "tree")
    leaves = Any[node.value for node in tree.nodes]
    detach, may_copy = request.raw.flags & TSPAN_DETACH != 0, request.raw.copy != TSPAN_COPY_NEVER
    with_references(tree, import_request(detach, may_copy)) do sources
        first, failed = find_ties(sources), Ref(-1)
        distinct = findall(first .== eachindex(first))
        try
            leaves[tree.tensors[distinct]] = c_batch(sources[distinct], bridge, request, failed)
        catch failure
            failed[] < 0 ? rethrow() : blame(tree, tree.tensors[distinct[failed[]+1]], failure)
        end
        leaves[tree.tensors] = leaves[tree.tensors[first]]
    end
    return fold(at -> leaves[at], rebuild, tree)
end

"The keys that lead to a node. A symbol counts as a string, so a named tuple matches a dict."
function keys_to(tree::Tree, at::Int)
    return Any[key isa Symbol ? String(key) : key for (; key) in ancestry(tree, at)]
end

"For each tensor of `source`, the position among the tensors of `destination` of its counterpart."
function match_tensors(source::Tree, destination::Tree)
    unmatched = Dict{Vector{Any},Int}()
    for (index, at) in enumerate(destination.tensors)
        get!(unmatched, keys_to(destination, at), index) == index ||
            blame(destination, at, ArgumentError("its key is there as a symbol and as a string"))
    end
    order = map(source.tensors) do at
        index = pop!(unmatched, keys_to(source, at), 0)
        index != 0 ? index : blame(source, at, ArgumentError("the destination has no tensor there"))
    end
    isempty(unmatched) && return order
    left_over = destination.tensors[minimum(values(unmatched))]
    return blame(destination, left_over, ArgumentError("the source has no tensor there"))
end

@noinline function copy_tree!(@nospecialize(into), @nospecialize(from), flags::UInt32,
                              stream::Stream, detach::Bool)
    source, destination = flatten_tensors(from, "source"), flatten_tensors(into, "destination")
    order, failed = match_tensors(source, destination), Ref(-1)
    failure = with_references(source, import_request(detach, true)) do sources
        with_references(destination, import_request(detach, false)) do unordered
            targets, count = unordered[order], length(order)
            with_stream(stream) do
                @attempt tspan_batch_copy_into(
                    sources::Ptr{Ptr{Cvoid}}, count::Int64, targets::Ptr{Ptr{Cvoid}}, count::Int64,
                    flags::UInt32, stream.raw::Int64, failed::Ptr{Int64})
            end
        end
    end
    failure === nothing && return
    failed[] < 0 && throw(failure)
    return blame(destination, destination.tensors[order[failed[]+1]], failure)
end
