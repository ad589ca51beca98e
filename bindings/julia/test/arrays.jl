counting(dims...) = reshape(Float32.(0:prod(dims)-1), dims)

@testset "a lent array keeps its address, shape and strides" begin
    array = counting(2, 3)
    t = ts.lend(array)
    @test t isa AbstractMatrix{Float32}
    @test pointer(t) == pointer(array)
    @test (size(t), strides(t), ts.byte_strides(t)) == ((2, 3), (1, 2), (4, 8))
    @test (ts.dtype(t), ts.device(t), ts.stream(t)) == ("float32", "cpu", ts.HOST)
    t[2, 3] = -1
    @test array[2, 3] == -1
    @test t == array
    @test_throws BoundsError t[3, 1]
    @test_throws BoundsError t[0, 1] = 0
end

@testset "axes are never reordered" begin
    for dims in ((1, 1, 2), (2, 1, 2))
        @test size(ts.from(ts.to(counting(dims...), BRIDGE))) == dims
    end
end

@testset "strided views" begin
    array = counting(4, 6)
    for part in Any[view(array, 3:-1:1, 2:2:6), transpose(array), PermutedDimsArray(array, (2, 1)),
                    view(array, 1:0, :), view(ts.lend(array), 2:3, :), fill(1.0f0)]
        t = ts.lend(part)
        @test isempty(part) || pointer(t) == pointer(part)
        @test vec(Array(t)) == Float32[part[at] for at in 1:length(part)]
        @test isempty(part) || t[end] == part[end]
    end
    @test_throws invalid("not strided") ts.lend(view(array, [1, 3], :))
    @test_throws invalid("not strided") ts.lend(1:3)
    @test_throws invalid("not strided") ts.lend(trues(3))
    @test_throws invalid("not strided") ts.lend(ones(ComplexF32, 2, 2)')
    @test_throws invalid("not an item type") ts.lend(["text"])
end

@testset "item types" begin
    for (T, code) in ts.ELEMENT_TYPES
        name = T <: Complex ? "complex$(8 * sizeof(T))" : lowercase(String(nameof(T)))
        @test ts.dtype_code(name) == code
    end
    @test ts.empty("complex64", (2,)) isa ts.HostTensor{ComplexF32,1}
    @test ts.empty(Int8, ntuple(Returns(1), 7)) isa ts.HostTensor{Int8,7}
    @test ts.empty("float8_e4m3fn", (2,)) isa ts.Tensor{1}
    @test_throws invalid("no type for float8_e4m3fn") Array(ts.empty("float8_e4m3fn", (2,)))

    bytes = UInt8[0, 2]
    flags = ts.unsafe_from_buffer(pointer(bytes), Bool, (2,); owner=bytes)
    @test flags[2] === true
    @test reinterpret(UInt8, Array(flags)) == [0, 1]
end

@testset "read-only memory" begin
    t = ts.lend(counting(2, 2); readonly=true)
    @test_throws invalid("read-only") t[1] = 1
    @test_throws invalid("read-only") fill!(t, 1)
    @test_throws failure(:refused, "read-only") ts.copy!(t, counting(2, 2))
    @test ts.isreadonly(ts.lend(t))
    @test ts.isreadonly(ts.lend(codeunits("text")))
    @test !ts.isreadonly(ts.require(t; writable=true, copy=:if_needed))
end

@testset "broadcasting sees overlap" begin
    array = counting(5)
    ts.lend(view(array, 2:5)) .= ts.lend(view(array, 1:4)) .+ 10
    @test array == [0, 10, 11, 12, 13]
    @test Base.mightalias(view(array, 3:4), ts.lend(view(array, 4:5)))
    @test !Base.mightalias(ts.lend(view(array, 4:5)), view(array, 2:3))
end

@testset "closing" begin
    t = ts.lend(identity, counting(2, 2))
    @test !isopen(t)
    @test close(t) === nothing
    @test repr(t) == "Tensor((2, 2), float32, cpu, closed)"
    for use in Any[first, sum, pointer, Array, ts.lend, ts.to_dlpack, BRIDGE.address_of]
        @test_throws invalid("the tensor is closed") use(t)
    end

    escaped = Ref{Any}()
    @test_throws "on purpose" ts.empty(Float32, (2, 2)) do t
        escaped[] = t
        error("on purpose")
    end
    @test !isopen(escaped[])
end
