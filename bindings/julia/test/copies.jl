using LinearAlgebra
using Serialization

function round_trip(x)
    buffer = IOBuffer()
    serialize(buffer, x)
    return deserialize(seekstart(buffer))
end

@testset "$duplicate gives a real copy" for duplicate in Any[deepcopy, round_trip]
    array = Float32[1 2 3; 4 5 6]
    t = ts.with_lod(array, [[0, 1, 2]])
    twin = duplicate(t)
    close(t)
    array[1] = -1
    @test twin isa ts.HostTensor{Float32,2} && twin == [1 2 3; 4 5 6]
    @test (strides(twin), ts.lod(twin)) == ((1, 2), [[0, 1, 2]])
    @test_throws invalid("closed") duplicate(t)

    for device in ("cuda:1", "pinned")
        t = ts.copy(array; device)
        twin = duplicate(t)
        @test typeof(twin) == typeof(t) && ts.address(twin) != ts.address(t)
        close(t)
        @test (ts.device(twin), Array(twin)) == (device, array)
    end
    @test size(duplicate(ts.empty("float8_e4m3fn", (0, 2)))) == (0, 2)
    @test duplicate(BRIDGE) == BRIDGE && duplicate(ts.HOST) == ts.HOST

    sender, receiver = ts.channel_pair()
    @test_throws invalid("the channel belongs to this process") duplicate(sender)
    @test_throws invalid("the object belongs to this process") duplicate(ts.to(array, BRIDGE))
    ts.send(sender; meta="still open")
    @test String(ts.recv(receiver).meta) == "still open"
end

@testset "what holds a bare pointer is not serialized" begin
    stream = ts.unsafe_stream(Ptr{Cvoid}(4096); owner=Ref(0))
    @test_throws invalid("the stream") round_trip(stream)
    @test_throws invalid("the function") round_trip(BRIDGE.subtract)
    twin = deepcopy(stream)
    close(stream)
    @test ts.cuda_handle(twin) == Ptr{Cvoid}(4096)
end

# BLAS sums in another order than Julia's own loop, so equal bits show which of them ran.
@testset "products reach BLAS" begin
    a, b = Float32.(sin.((1:96) .* (1:300)')), Float32.(cos.((1:300) .* (1:96)'))
    rows, gaps = ts.copy(a), ts.slice(repeat(a; inner=(2, 1)), 1:2:192, :)
    stored_by_rows = transpose(permutedims(a))
    loop = LinearAlgebra.generic_matmatmul!(zeros(Float32, 96, 96), 'N', 'N', a, b, true, false)
    @test loop != a * b
    @test ts.lend(a; readonly=true) * ts.lend(b) == gaps * b == a * b
    @test rows * b == stored_by_rows * b
    @test ts.lend(b)' * copy(b) == b' * copy(b)
    @test a * view(ts.lend(b), :, 2) == a * b[:, 2]
    for column_major in (true, false)
        result = fill!(ts.empty(Float32, (96, 96); column_major), 1)
        @test mul!(result, a, b, 2.0f0, 1.0f0) == mul!(ones(Float32, 96, 96), a, b, 2.0f0, 1.0f0)
    end
    @test_throws DimensionMismatch rows * rows
end

@testset "BLAS and LAPACK do not write to a read-only tensor" begin
    array, other = Float32[1 2; 3 4], ones(Float32, 2, 2)
    t = ts.lend(array; readonly=true)
    @test_throws invalid("read-only") BLAS.scal!(2.0f0, t)
    @test_throws invalid("read-only") BLAS.scal!(4, 2.0f0, t, 1)
    @test_throws invalid("read-only") BLAS.scal!(2.0f0, view(t, :, 1))
    @test_throws invalid("read-only") BLAS.axpy!(2.0f0, other, t)
    @test_throws invalid("read-only") BLAS.gemm!('N', 'N', 1.0f0, other, other, 0.0f0, t)
    @test_throws invalid("read-only") LAPACK.getrf!(t)
    @test_throws invalid("read-only") mul!(t, other, other)
    @test array == [1 2; 3 4]
    @test (pointer(t), BLAS.asum(t), ts.lend(view(t, :, 2))) == (pointer(array), 10, [2, 4])
    @test (@ccall memcmp(t::Ptr{Float32}, array::Ptr{Float32}, 16::Csize_t)::Cint) == 0
    BLAS.scal!(2.0f0, ts.lend(array))
    @test array == [2 4; 6 8]
end

@testset "column-major results" begin
    rows = ts.copy(Float32[1 2 3; 4 5 6])
    @test_throws failure(:refused, "copy=:if_needed") ts.require(rows; column_major=true)
    for t in Any[ts.copy(rows; column_major=true),
                 ts.require(rows; column_major=true, copy=:if_needed)]
        @test strides(t) == (1, 2) && t == rows
    end
    @test strides(ts.empty(Float32, (2, 3); column_major=true)) == (1, 2)
end

@testset "conversion" begin
    wide = [1, 300]
    @test ts.copy(wide; dtype=Float32)::ts.HostTensor{Float32,1} == wide
    @test_throws failure(:refused, "convert=true") ts.require(wide; dtype=Int32, copy=:if_needed)
    @test eltype(ts.require(wide; dtype=Int32, convert=true)) == Int32
    @test pointer(ts.require(wide; dtype=Int64, convert=true)) == pointer(wide)
    @test_throws invalid("int8") ts.copy(wide; dtype=Int8)
    @test_throws "float32" ts.copy!(zeros(Float32, 2), wide)
    @test ts.copy!(zeros(Float32, 2), wide; convert=true) == wide
    @test copyto!(zeros(Float32, 2), copyto!(ts.empty(Int64, (2,); device="cuda:0"), wide)) == wide
end

@testset "a refusal's advice is Julia's, and works" begin
    readonly = ts.lend(ones(Float32, 2); readonly=true)
    advice = "allow a copy with copy=:if_needed, or promise not to write with ignore_readonly=true"
    @test_throws failure(:refused, advice) ts.require(readonly; writable=true)
    @test pointer(ts.require(readonly; writable=true, ignore_readonly=true)) == pointer(readonly)
    sender, receiver = ts.channel_pair()
    advice = "; allocate it with shared=true, or allow a copy with copy=:if_needed"
    @test_throws failure(:refused, advice) ts.send(sender, readonly; copy=:never)
    ts.send(sender, ts.copy(readonly; shared=true); copy=:never)
    @test ts.recv(receiver).tensors == [readonly]
end
