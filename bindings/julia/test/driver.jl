# Work that is queued behind tensorspan's back, on the fake CUDA driver or a real one. It stays
# pending for a while, or on the fake until something waits for it, so a missing wait shows.

using Base.Libc: Libdl

const DRIVER = "libcuda.so.1"
const IS_FAKE = !isnothing(Libdl.dlsym(Libdl.dlopen(DRIVER), :fake_cuda_count; throw_error=false))
const STALL_MICROSECONDS = 700_000
const Handle = Ptr{Cvoid}

fake_count(what) = @ccall DRIVER.fake_cuda_count(what::Cstring)::Int64
check(result) = result == 0 || error("the CUDA driver gave the error $result")

"What `call` stores through the reference that it is given."
made_by(call, type=Handle) = (made = Ref{type}(); check(call(made)); made[])

"Runs `call` with GPU 0's context current."
function on_gpu_0(call)
    check(@ccall DRIVER.cuInit(0::Cuint)::Cint)
    context = made_by(made -> @ccall DRIVER.cuDevicePrimaryCtxRetain(made::Ref{Handle}, 0::Cint)::Cint)
    check(@ccall DRIVER.cuCtxPushCurrent_v2(context::Handle)::Cint)
    try
        return call()
    finally
        made_by(made -> @ccall DRIVER.cuCtxPopCurrent_v2(made::Ref{Handle})::Cint)
    end
end

new_stream() = on_gpu_0() do
    ts.unsafe_stream(made_by(made -> @ccall DRIVER.cuStreamCreate(made::Ref{Handle}, 1::Cuint)::Cint))
end

function finish(stream)
    handle = ts.cuda_handle(stream)
    IS_FAKE && return @ccall DRIVER.fake_cuda_finish(0::Int32, handle::Handle)::Cvoid
    check(@ccall DRIVER.cuStreamSynchronize(handle::Handle)::Cint)
end

set_bytes(stream, data, byte, count) = on_gpu_0() do
    check(@ccall DRIVER.cuMemsetD8Async(data::Handle, byte::UInt8, count::Csize_t,
                                        ts.cuda_handle(stream)::Handle)::Cint)
end

function launch_fill(stream, t, byte)
    IS_FAKE || check(@ccall DRIVER.cuLaunchHostFunc(ts.cuda_handle(stream)::Handle,
                                                    cglobal(:usleep)::Handle,
                                                    STALL_MICROSECONDS::UInt)::Cint)
    set_bytes(stream, ts.address(t), byte, length(t))
end

"The first item, as a kernel on `stream` would find it."
function read_on(stream, t)
    finish(stream)
    IS_FAKE && return unsafe_load(Ptr{UInt8}(ts.address(t)))
    return made_by(UInt8) do item
        @ccall DRIVER.cuMemcpyDtoHAsync_v2(item::Ref{UInt8}, ts.address(t)::Handle, 1::Csize_t,
                                           ts.cuda_handle(stream)::Handle)::Cint
    end
end

function allocate(made, device, bytes)
    device == "pinned" &&
        return @ccall DRIVER.cuMemHostAlloc(made::Ref{Handle}, bytes::Csize_t, 0::Cuint)::Cint
    device == "managed" &&
        return @ccall DRIVER.cuMemAllocManaged(made::Ref{Handle}, bytes::Csize_t, 1::Cuint)::Cint
    return @ccall DRIVER.cuMemAlloc_v2(made::Ref{Handle}, bytes::Csize_t)::Cint
end

"Zeros, to which `producer` has yet to write sevens."
function pending(producer; device="cuda:0", owner=nothing)
    data = on_gpu_0(() -> made_by(made -> allocate(made, device, 4)))
    set_bytes(producer, data, 0, 4)
    finish(producer)
    t = ts.unsafe_from_buffer(data, UInt8, (4,); device, stream=producer, owner)
    launch_fill(producer, t, 7)
    return t
end
