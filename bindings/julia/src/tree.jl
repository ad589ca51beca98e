# Trees: dicts, tuples, named tuples and vectors inside one another. The code here is compiled once,
# not for each type of tree.

"What `b\"...\"` gives. Inside a tree it is bytes, and not a tensor."
const Bytes = Base.CodeUnits{UInt8,String}

"The leaves that are not tensors."
const Value = Union{Nothing,Missing,Number,AbstractString,Symbol,Bytes}

is_container(x) = x isa Union{AbstractDict,Tuple,NamedTuple}
is_container(::AbstractVector{T}) where {T} = !(isconcretetype(T) && T <: Item)

"Whether `reference` takes it. An `Object` needs an import."
is_tensor(x) = x isa TensorLike && !is_container(x)

close_leaves(x) = is_container(x) ? close_items(x) : x isa Value ? nothing : close(x)
close_items(@nospecialize container) = foreach(close_leaves, values(container))

struct Node
    value::Any
    key::Any
    parent::Int # 0 for the root
    count::Int  # of a container's items; -1 for a leaf
end

"A tree's nodes in pre-order, and the positions of its tensors among them. `name` starts its paths."
struct Tree
    name::String
    nodes::Vector{Node}
    tensors::Vector{Int}
end

"The nodes that lead to the one at `at`, without the root."
function ancestry(tree::Tree, at::Int)
    nodes = Node[]
    while tree.nodes[at].parent != 0
        push!(nodes, tree.nodes[at])
        at = tree.nodes[at].parent
    end
    return reverse!(nodes)
end

"A node's path as Julia would write it, such as `tree[\"layers\"][2].weight`."
function path(tree::Tree, at::Int)
    steps = map(ancestry(tree, at)) do (; key, parent)
        tree.nodes[parent].value isa NamedTuple ? ".$key" : "[$(repr(key))]"
    end
    return tree.name * join(steps)
end

"Throws `failure`, with the path of the node that caused it."
function blame(tree::Tree, at::Int, failure)
    throw(at > 1 || tree.nodes[1].count >= 0 ? located(failure, path(tree, at)) : failure)
end

function check_nesting(tree::Tree, at::Int, depth::Int)
    (; value, parent) = tree.nodes[at]
    while parent != 0 && ismutable(value)
        tree.nodes[parent].value === value &&
            blame(tree, at, ArgumentError("it contains itself, and a tree may have no cycle"))
        parent = tree.nodes[parent].parent
    end
    depth > TSPAN_MAX_DEPTH &&
        blame(tree, at, ArgumentError("containers may be nested $TSPAN_MAX_DEPTH deep at most"))
    return nothing
end

Base.@nospecializeinfer function visit!(tree::Tree, @nospecialize(value), @nospecialize(key),
                                        parent::Int, depth::Int)
    is_branch = is_container(value)::Bool
    at = length(push!(tree.nodes, Node(value, key, parent, is_branch ? length(value) : -1)))
    at > TSPAN_MAX_NODES && throw(ArgumentError("$(tree.name) has over $TSPAN_MAX_NODES nodes"))
    if is_branch
        check_nesting(tree, at, depth + 1)
        for (inner, item) in pairs(value)
            visit!(tree, item, inner, at, depth + 1)
        end
    elseif value isa Union{TensorLike,Object} && !(value isa Bytes && parent != 0)
        push!(tree.tensors, at)
    elseif !(value isa Value)
        blame(tree, at, ArgumentError("a $(typeof(value)) is no tensor, number, string, dict, " *
                                      "tuple, named tuple or vector"))
    end
    return tree
end

flatten(@nospecialize(root), name::String) = visit!(Tree(name, Node[], Int[]), root, nothing, 0, 0)

"""
Gives `branch(container, keys, items)` for the root, where each item is the same for a container,
and `leaf(at)` for a leaf.
"""
function fold(@nospecialize(leaf), @nospecialize(branch), tree::Tree, cursor=Ref(0))
    at = cursor[] += 1
    (; value, count) = tree.nodes[at]
    count < 0 && return leaf(at)
    keys, items = Vector{Any}(undef, count), Vector{Any}(undef, count)
    for index in 1:count
        keys[index] = tree.nodes[cursor[]+1].key
        items[index] = fold(leaf, branch, tree, cursor)
    end
    return branch(value, keys, items)
end

"A container like the given one, with the same item type if the new items fit that."
Base.@nospecializeinfer function rebuild(@nospecialize(like), keys::Vector{Any}, items::Vector{Any})
    like isa Tuple && return Tuple(items)
    like isa NamedTuple && return NamedTuple{Tuple(keys)}(Tuple(items))
    T = all(Base.Fix2(isa, valtype(like)), items) ? valtype(like) : Any
    like isa AbstractVector && return Vector{T}(items)
    dict = Base.empty(like, keytype(like), T)
    for (key, item) in zip(keys, items)
        dict[key] = item
    end
    return dict
end

"A C reference to a leaf. `request` is for the import of an object."
leaf_reference(x::TensorLike, ::Request) = reference(x)
leaf_reference(object::Object, request::Request) = c_import(framework_of(object), object, request)

"For an object as it is, with any lazy sign or byte order left for the next step to mend or refuse."
function import_request(detach::Bool, may_copy::Bool)
    return Request(; detach, keep_encoding=true, copy=may_copy ? :if_needed : :never)
end

"Calls `f` with a vector of C references to the tree's tensors."
function with_references(@nospecialize(f), tree::Tree, request::Request)
    references = Ptr{Cvoid}[]
    try
        for at in tree.tensors
            try
                push!(references, leaf_reference(tree.nodes[at].value, request))
            catch failure
                blame(tree, at, failure)
            end
        end
        return f(references)
    finally
        foreach(release, references)
        end_loans()
    end
end
