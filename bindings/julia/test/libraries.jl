sample(name) = ts.load(joinpath(ENV["SAMPLES"], name))

const SAXPY = "void(dim n, f32 a, array<f32, n> x, mut array<f32, n> y)"

@testset "a C function" begin
    x, y = Float32[1, 2, 3], ones(Float32, 3)
    saxpy = ts.ForeignFunction(sample("saxpy.so"), "saxpy", SAXPY)
    saxpy(2, x, y)
    @test y == [3, 5, 7]
    @test_throws invalid("(y) has the extent 3 on axis 0, but n is 4") saxpy(2, ones(Float32, 4), y)
    @test_throws failure(:refused, "read-only") saxpy(2, x, ts.lend(y; readonly=true))
    @test_throws invalid("no kernel") saxpy(2, x, y; grid=1)
    @test y == [3, 5, 7]
    @test_throws failure(:system, "none.so") sample("none.so")
    @test_throws failure(:not_found, "daxpy") ts.ForeignFunction(sample("saxpy.so"), "daxpy", SAXPY)
end

@testset "results" begin
    library = sample("functions.so")
    @test ts.ForeignFunction(library, "is_odd", "bool(u16 x)")(3) === true
    @test ts.ForeignFunction(library, "negate_i8", "i8(i8 x)")(3) === -3
    row_sums = ts.ForeignFunction(library, "row_sums",
        "f64(dim m, dim n, array<f32, m, n> x, out array<f32, m> sums, out array<i32, m> lengths)")
    x, out = Float32[1 2 3; 4 5 6], (zeros(Float32, 2), zeros(Int32, 2))
    @test row_sums(x) == (21, [6, 15], [3, 3])
    @test row_sums(x; out) === (21.0, out...)
    @test out == ([6, 15], [3, 3])
    @test row_sums(ts.to(x, BRIDGE))[2] isa ts.Object
end

@testset "a CUDA kernel" begin
    x, y = ts.copy((Float32[1, 2, 3], ones(Float32, 3)); device="cuda:0")
    saxpy = ts.kernel(sample("saxpy.ptx"), "saxpy", SAXPY)
    saxpy(2, x, y; grid=1, block=(32, 1))
    @test Array(y) == [3, 5, 7]
    @test_throws invalid("needs grid= and block=") saxpy(2, x, y)
    @test_throws "(y)" saxpy(2, x, ones(Float32, 3); grid=[1], block=32)
end

"The handler of SIGSEGV, by which Julia's collector stops other threads."
function fault_handler()
    action = zeros(UInt, 32)
    @ccall sigaction(11::Cint, C_NULL::Ptr{Cvoid}, action::Ptr{UInt})::Cint
    return first(action)
end

@testset "a tvm-ffi module" begin
    handler = fault_handler()
    library, y = sample("tvm_module.so"), ones(Float32, 2)
    ts.ForeignFunction(library, "saxpy")(2.0, Float32[1, 2], y)
    @test ts.ForeignFunction(library, "clone")(y) == [3, 5]
    echo = ts.ForeignFunction(library, "echo")
    @test echo(Any[1, "text", (b"x", nothing)]) == (1, "text", (b"x", nothing))
    @test echo(true) === true
    @test fault_handler() == handler != 0
end
