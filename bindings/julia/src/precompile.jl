# Compiled with the package, so that a program's first calls do not wait for the compiler. Nothing
# is run, since the C libraries need not be at hand.

let Pointer = Ptr{Cvoid}, Shape = Vector{Int64}
    for (f, arguments...) in Any[
        (__init__,), (collect,), (close, Handle), (release_later, Handle), (Bridge, String),
        (import_buffer, tspan_buffer, Owner), (c_require, Request, Pointer),
        (c_copy, Request, Pointer), (c_copy_into, Pointer, Pointer, Stream),
        (c_empty, Shape, UInt32, Request), (c_empty, Channel, Shape, UInt32, Request),
        (c_export, Bridge, Request, Pointer), (from, Object),
        (c_export, Type{DLManagedTensorVersioned}, Request, Pointer),
        (c_import, Ptr{DLManagedTensorVersioned}, Owner),
        (c_call, ForeignFunction, Frame, Memory{tspan_ffi_value}, Int, tspan_ffi_options),
        (getproperty, Bridge, Symbol),
        (encode, Frame, String, Parameter), (encode, Frame, Object, Parameter),
        (encode, Frame, Vector{Object}, Parameter),
        (channel_pair,), (connect, String), (listen, String), (accept, Listener), (recv, Channel),
        (lend, Vector{Float32}), (lend, Matrix{Float32}),
        (settle, Handle, Bool), (settle, Reference, Bool), (close, Object),
        (hand_over_tree, Any, Nothing, Request), (hand_over_tree, Any, Bridge, Request),
        (copy_tree!, Any, Any, UInt32, Stream, Bool), (call_with, ForeignFunction, Vector{Any}),
        (call_python, Object, Vector{Any}, Vector{Symbol}, Vector{Any}),
        (python,), (getproperty, Python, Symbol), (getproperty, Object, Symbol),
    ]
        precompile(f, Tuple(arguments))
    end
end
