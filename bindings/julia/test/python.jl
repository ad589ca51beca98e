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

const py = ts.python()

@testset "calls read as in Python" begin
    array = Float32[1 2 3; 4 5 6]
    @test Array(py.numpy.cumsum(array; axis=1)) == cumsum(array; dims=2)
    @test py.numpy.stack([array, array]).shape === (2, 2, 3)
    py.numpy.negative(array; out=array)
    @test py.numpy.asarray(array)[1, 2].item() === -6.0
    @test py["os.path"].join("a", :b) == "a/b"
    @test_throws failure(:framework, "AttributeError") py.numpy.no_such_name
    @test_throws invalid("argument 1[2]: a Rational") py.builtins.len(Any[1, 1 // 2])
    @test_throws invalid("not a Python object") ts.to(array, BRIDGE).shape

    settings = py.types.SimpleNamespace()
    settings.queue = py.collections.deque((1, 2))
    settings.queue[0] = "first"
    @test (length(settings.queue), String(settings.queue)) == (2, "deque(['first', 2])")
    @test :queue in propertynames(settings)
end

@testset "the advice of a refused argument works" begin
    owner = UInt8[0x61, 0x62]
    swapped = ts.unsafe_from_buffer(pointer(owner), UInt16, (1,); byteswapped=true, owner)
    @test_throws failure(:refused, "; pass a copy, from Tensorspan.copy") py.numpy.sum(swapped)
    @test py.numpy.sum(ts.copy(swapped)).item() == 0x6162
end

@testset "values are converted both ways" begin
    values = Any[nothing, false, -1, big(2)^70, 0.5, 1.0 + 2im, "größe\0", b"\xff", (), Any["a"],
                 Dict("k" => (1,)), Dict((1, 2) => 3)]
    @test py.builtins.list(values) == values
    @test py.builtins.repr((true, b"x", (a=nothing,))) == "(True, b'x', {'a': None})"
    @test py.builtins.bool(0) === false
    @test_throws invalid("contains itself") py.builtins.eval("(a := [], a.append(a))", Dict())
end

@testset "a call lets go of the arrays that it was lent" begin
    collect_everything()
    loans = ts.loans()
    @test py.builtins.len(ones(Float32, 3)) == 3
    @test_throws failure(:framework, "TypeError") py.builtins.len(ones(Float32, 3), 1)
    @test ts.loans() <= loans
end

@testset "a Python dict arrives as a Dict, and Python pulls from Julia" begin
    path = tempname()
    ts.listen(path) do listener
        theirs, ours = py.tensorspan.connect(path), ts.accept(listener)
        theirs.send(Dict("x" => py.numpy.arange(3), "ids" => Any[1, "two"]))
        @test ts.recv(ours).tensors == Dict("x" => [0, 1, 2], "ids" => [1, "two"])

        out = Dict("layers" => [py.numpy.zeros(2)])
        pushing = Threads.@spawn ts.push(ours, (layers=[[1.0, 2.0]],); timeout=60)
        theirs.pull(out; timeout=60)
        wait(pushing)
        @test Array(out["layers"][1]) == [1, 2]
    end
end
