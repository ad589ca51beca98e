ts.Bridge("libpython").start("")
const PYTHON = ts.Bridge("python")
const NUMPY = PYTHON.import_module("numpy")

call(owner, name, arguments...) = PYTHON.call_object(PYTHON.get_attribute(owner, name), arguments)

@testset "NumPy sees a Julia array as it is" begin
    array = Float32[1 2 3; 4 5 6]
    ts.to(array, "numpy") do x
        @test PYTHON.read_int(PYTHON.get_attribute(x, "ctypes.data")) == Int(pointer(array))
        @test ts.from(PYTHON.get_item(x, PYTHON.make_int(1))) == Float32[4, 5, 6]
        call(NUMPY, "negative", x, x)
    end
    @test array == -Float32[1 2 3; 4 5 6]
end

@testset "errors" begin
    @test_throws failure(:framework, "ModuleNotFoundError") PYTHON.import_module("no_such_module")
    @test_throws failure(:not_a_tensor) ts.from(NUMPY)
    @test_throws failure(:not_a_tensor, "kind") ts.from(NUMPY; framework=BRIDGE)
    @test_throws invalid("array") BRIDGE.object_total(NUMPY)
end

function wrap_and_drop(base, count)
    for at in 1:count
        ts.from(call(base, "view"))
        at % 500 == 0 && GC.gc(false)
    end
end

@testset "four threads collect 10,000 wrapped Python arrays" begin
    base, sys = call(NUMPY, "ones", PYTHON.make_int(4)), PYTHON.import_module("sys")
    references() = (collect_everything(); PYTHON.read_int(call(sys, "getrefcount", base)))
    before = references()
    foreach(wait, [Threads.@spawn wrap_and_drop(base, 2500) for _ in 1:4])
    @test references() == before
end
