/* tensorspan_call.h. */
FUNCTION(tspan_module_load, "status(u8[] image, out ptr<tspan_module> module, error)",
         "Loads PTX, a cubin or a fatbin"),
FUNCTION(tspan_module_find,
         "status(ptr<tspan_module> module, str name, out ptr<tspan_kernel> kernel, error)",
         "Finds a kernel in a module"),
FUNCTION(tspan_kernel_launch, "status(ptr<tspan_kernel> kernel, ptr<tspan_launch> launch, error)",
         "Queues a kernel"),
FUNCTION(tspan_call_run, "status(ptr<tspan_call> call, error)",
         "Runs code on tensors, in order with their streams"),
FUNCTION(tspan_call_allocate,
         "status(tensor? like, bridge? bridge, i32 device_type, " SHAPE_AND_TYPE
         "out tensor tensor, out object object, error)",
         "New memory for a result, from a framework's allocator"),
