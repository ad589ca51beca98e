# Python's modules, attributes, items and calls in Julia's syntax, over the bridge `python`.

"The interpreter, from [`python`](@ref). `py.torch` and `py[\"os.path\"]` import a module."
struct Python
    bridge::Bridge
end

"""
    python(interpreter="") -> Python

Starts Python, or attaches to the one that is running: `python().torch.cumsum(x, 1)`. `interpreter`
is its path; the default is `TENSORSPAN_PYTHON`, or else `python3`.

Numbers, strings, bytes, `nothing`, tuples, vectors and dicts are converted both ways. An array of
numbers is a tensor, and is shared with the framework of the function that it is passed to. Any
other result, tensors included, is an [`Object`](@ref).
"""
function python(interpreter::AbstractString="")
    Bridge("libpython").start(interpreter)
    return Python(Bridge("python"))
end

Base.getindex(py::Python, name::AbstractString) = getfield(py, :bridge).import_module(name)::Object
Base.getproperty(py::Python, name::Symbol) = py[String(name)]
Base.propertynames(::Python, ::Bool=false) = ()
Base.show(io::IO, ::Python) = print(io, "Python()")

"The bridge `python`, if the object is one of its kind."
function python_of(object::Object)
    kind(Bridge(object)) == "PyObject" || throw(ArgumentError("$object is not a Python object"))
    return Bridge("python")
end

"Arguments on their way to `callable`. `made` holds the objects that are closed after the call."
struct Arguments
    api::Bridge
    callable::Object
    made::Vector{Object}
end

function builtin(api::Bridge, name::String, arguments::Object...)
    try
        return closing(api.import_module("builtins")) do builtins
            closing(f -> api.call_object(f, arguments), api.get_attribute(builtins, name))
        end
    finally
        foreach(close, arguments)
    end
end

Base.@nospecializeinfer function make_leaf(api::Bridge, callable::Object, @nospecialize(x))::Object
    x === nothing && return api.make_none()
    x isa Bool && return api.make_bool(x)
    if x isa Integer
        typemin(Int64) <= x <= typemax(Int64) && return api.make_int(Int64(x))
        return builtin(api, "int", api.make_text(string(x)))
    end
    x isa Base.IEEEFloat && return api.make_float(Float64(x))
    x isa Complex && return builtin(api, "complex", map(api.make_float, reim(ComplexF64(x)))...)
    x isa Union{AbstractString,Symbol} && return api.make_text(String(x))
    x isa Bytes && return api.make_bytes(x)
    x isa TensorLike && return api.make_argument(callable, x)
    throw(ArgumentError("a $(typeof(x)) has no Python form; convert it to a number or a string"))
end

keep(arguments::Arguments, object::Object) = last(push!(arguments.made, object))

function make_branch(arguments::Arguments, @nospecialize(like), keys::Vector{Any},
                     items::Vector{Any})
    api, kind = arguments.api, container_kind(like)
    kind == TSPAN_NODE_LIST && return keep(arguments, api.make_list(items))
    kind == TSPAN_NODE_TUPLE && return keep(arguments, api.make_tuple(items))
    made = Any[to_python(arguments, key, "a key") for key in keys]
    return keep(arguments, api.make_dict(made, items))
end

function to_python(arguments::Arguments, @nospecialize(root), name::String)::Object
    tree = flatten(root, name)
    function leaf(at::Int)
        value = tree.nodes[at].value
        value isa Object && return value
        try
            return keep(arguments, make_leaf(arguments.api, arguments.callable, value))
        catch failure
            throw(located(failure, path(tree, at)))
        end
    end
    return fold(leaf, (like, keys, items) -> make_branch(arguments, like, keys, items), tree)
end

"Gives `f(arguments)`, and closes the objects that it has made of Julia's values."
function with_arguments(@nospecialize(f), callable::Object)
    arguments = Arguments(python_of(callable), callable, Object[])
    try
        return f(arguments)
    finally
        foreach(close, arguments.made)
    end
end

take_text(bytes::HostTensor) = closing(t -> String(copy_bytes(pointer(t), length(t))), bytes)

"The objects that iterating `iterable` gives."
function items_of(api::Bridge, iterable::Object)
    return closing(api.list_items(iterable)) do list
        Object[closing(at -> api.get_item(list, at), api.make_int(index))
               for index in 0:(api.get_length(list)::Int)-1]
    end
end

function read_container(api::Bridge, object::Object, kind::Int, depth::Int)
    depth > TSPAN_MAX_DEPTH && throw(ArgumentError(
        "the result contains itself, or its containers are nested over $TSPAN_MAX_DEPTH deep"))
    objects = items_of(api, object)
    read_all(some) = Any[from_python(api, item, depth) for item in some]
    kind == TSPAN_NODE_LIST && return read_all(objects)
    kind == TSPAN_NODE_TUPLE && return Tuple(read_all(objects))
    items = read_all(Object[api.get_item(object, key) for key in objects])
    return dict_of(read_all(objects), items)
end

"Takes a new object, and gives its Julia form if it has one, else the object itself."
function from_python(api::Bridge, object::Object, depth::Int=0)::Any
    kind = api.read_kind(object)::Int
    kind in (0, TSPAN_NODE_TENSOR) && return object
    try
        kind == TSPAN_NODE_NONE && return nothing
        kind == TSPAN_NODE_BOOL && return api.read_bool(object) != 0
        kind == TSPAN_NODE_INT && return api.read_int(object)
        kind == TSPAN_NODE_BIG_INT && return parse(BigInt, String(object))
        kind == TSPAN_NODE_FLOAT && return api.read_float(object)
        kind == TSPAN_NODE_COMPLEX && return complex(object.real::Float64, object.imag::Float64)
        kind == TSPAN_NODE_STRING && return String(object)
        kind == TSPAN_NODE_BYTES && return codeunits(take_text(api.read_bytes(object)))
        return read_container(api, object, kind, depth + 1)
    finally
        close(object)
    end
end

function call_python(callable::Object, positional::Vector{Any}, names::Vector{Symbol},
                     values::Vector{Any})
    return with_arguments(callable) do arguments
        given = Any[to_python(arguments, x, "argument $at") for (at, x) in enumerate(positional)]
        named = Any[to_python(arguments, x, String(name)) for (name, x) in zip(names, values)]
        from_python(arguments.api, arguments.api.call_with_keywords(callable, given, names, named))
    end
end

function (callable::Object)(@nospecialize(positional...); keywords...)
    return call_python(callable, Any[positional...], Symbol[keys(keywords)...],
                       Any[values(keywords)...])
end

function Base.getproperty(object::Object, name::Symbol)
    api = python_of(object)
    return from_python(api, api.get_attribute(object, name))
end

function Base.setproperty!(object::Object, name::Symbol, @nospecialize value)
    with_arguments(a -> a.api.set_attribute(object, name, to_python(a, value, "the value")), object)
    return value
end

function Base.propertynames(object::Object, ::Bool=false)
    isopen(object) && kind(Bridge(object)) == "PyObject" || return Symbol[]
    return map(Symbol, Python(python_of(object)).builtins.dir(object))
end

# A key goes to Python as it is, so positions count from 0.
function make_key(arguments::Arguments, @nospecialize keys::Tuple)
    return to_python(arguments, length(keys) == 1 ? only(keys) : keys, "the key")
end

function Base.getindex(object::Object, @nospecialize keys...)
    return with_arguments(object) do a
        from_python(a.api, a.api.get_item(object, make_key(a, keys)))
    end
end

function Base.setindex!(object::Object, @nospecialize(value), @nospecialize(keys...))
    with_arguments(object) do a
        a.api.set_item(object, make_key(a, keys), to_python(a, value, "the value"))
    end
    return object
end

Base.length(object::Object) = python_of(object).get_length(object)::Int

"`str(object)`."
Base.String(object::Object) = take_text(python_of(object).read_string(object))
