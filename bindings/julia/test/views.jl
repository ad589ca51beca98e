@testset "views share memory" begin
    array = Float32[1 2 3; 4 5 6]
    rows = ts.copy(array)
    @test ts.permute(array, (2, 1)) == [1 4; 2 5; 3 6]
    @test ts.reshape(rows, (3, :)) == [1 2; 3 4; 5 6]
    @test ts.reshape(array, (3, :); column_major=true) == reshape(array, 3, :)
    @test ts.slice(array, 2, 3:-2:1) == [6, 4]
    @test size(ts.slice(array, 3:2, :)) == (0, 3)
    @test ts.reinterpret(Int32, array) == reinterpret(Int32, array)
    @test size(ts.reinterpret(UInt8, rows)) == (2, 12)
    ts.slice(array, :, 2)[1] = 20
    @test array[1, 2] == 20

    on_gpu = ts.copy(array; device="cuda:0")
    @test Array(@view on_gpu[end, 2:end]) == [5, 6]
    @test_throws BoundsError view(on_gpu, 3, :)
    @test_throws BoundsError ts.slice(array, 0:1, :)
    @test_throws invalid("permutation of 1:2") ts.permute(array, (0, 1))
    @test_throws failure(:refused) ts.reshape(array, (6,))
    @test_throws ArgumentError ts.reshape(rows, (4,))
end

@testset "a buffer's bounds are checked" begin
    bytes = UInt8[9, 9, 1, 0, 2, 0]
    @test ts.from_buffer(bytes, UInt16, (2,); offset=2) == [1, 2]
    @test ts.from_buffer(bytes, UInt16, (2,); offset=4, byte_strides=(-2,)) == [2, 1]
    @test ts.isreadonly(ts.from_buffer(b"ab", UInt16, ()))
    @test_throws ArgumentError ts.from_buffer(bytes, UInt16, (3,); offset=2)
    @test_throws ArgumentError ts.from_buffer(bytes, UInt16, (2,); byte_strides=(-2,))
    gaps = view(bytes, 1:2:5)
    @test_throws failure(:refused, "Tensorspan.copy") ts.from_buffer(gaps, UInt8, (2,))
    @test ts.from_buffer(ts.copy(gaps), UInt8, (2,)) == [9, 1]
end

@testset "a LoD survives a copy and a channel" begin
    levels = [[0, 2], [0, 1, 3]]
    t = ts.with_lod(ones(Float32, 3, 2), levels)
    sender, receiver = ts.channel_pair()
    ts.send(sender, ts.copy(t))
    @test ts.lod(only(ts.recv(receiver).tensors)) == levels
    @test ts.lod(ts.with_lod(t, [])) == []
    @test_throws ArgumentError ts.with_lod(t, [[0, 1, 4]])
    @test_throws invalid("list of levels") ts.with_lod(t, [0, 1, 3])
end
