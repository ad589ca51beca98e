@testset "a request shares, copies or refuses" begin
    array = Float32[1 2 3; 4 5 6]
    @test pointer(ts.require(array; dense=true)) == pointer(array)
    @test_throws failure(:refused, "copy") ts.require(array; row_major=true)
    rows = ts.require(array; row_major=true, copy=:if_needed)
    @test rows == array
    @test strides(rows) == (3, 1)
    @test pointer(ts.copy(rows)) != pointer(rows)
    @test ts.copy!(zero(array), rows) == array
    @test_throws failure(:refused, "float32") ts.require(rows; dtype=Int32)
    @test_throws invalid(":if_needed") ts.require(rows; row_major=true, copy=:maybe)
    @test_throws invalid("tpu") ts.copy(rows; device="tpu")
end

@testset "DLPack" begin
    array = Float32[1 2 3; 4 5 6]
    for managed in Any[ts.to_dlpack(array), ts.to_legacy_dlpack(array)]
        t = ts.unsafe_from_dlpack(managed)
        @test (pointer(t), strides(t)) == (pointer(array), strides(array))
    end
    readonly = ts.lend(array; readonly=true)
    @test ts.isreadonly(ts.unsafe_from_dlpack(ts.to_dlpack(readonly)))
    @test_throws failure(:refused, "read-only") ts.to_legacy_dlpack(readonly)
end

@testset "buffers" begin
    bytes = UInt8[0, 1, 2, 0, 3, 4]
    odd = ts.unsafe_from_buffer(pointer(bytes, 2), UInt16, (2,); byte_strides=(3,), owner=bytes)
    @test (odd[1], odd[2]) == (0x0201, 0x0403)
    @test_throws invalid("3 bytes") strides(odd)

    swapped = ts.unsafe_from_buffer(pointer(bytes), UInt16, (3,); byteswapped=true, owner=bytes)
    @test swapped isa ts.Tensor
    @test ts.encoding(swapped) == (byteswapped=true, conjugated=false, negated=false)
    @test Array(swapped) == [0x0001, 0x0200, 0x0304]
end

@testset "the CUDA Array Interface" begin
    t = ts.copy(Float32[1 2 3; 4 5 6]; device="cuda:1")
    cai = ts.to_cai(t)
    @test (cai.version, cai.shape, cai.strides, cai.typestr) == (2, (2, 3), nothing, "<f4")
    @test cai.data == (UInt(ts.address(t)), false)
    columns = ts.unsafe_from_cai((; cai..., shape=(3, 2), strides=(4, 12)); owner=t)
    @test ts.device(columns) == ts.device_of(ts.address(t)) == "cuda:1"
    @test Array(columns) == [1 4; 2 5; 3 6]
    @test_throws invalid("one stride for each axis") ts.unsafe_from_cai((; cai..., strides=(4,)))
    @test_throws failure(:refused, "mask") ts.unsafe_from_cai((; cai..., mask=cai))
end

@testset "the process" begin
    @test "ffi_test" in ts.bridges()
    @test occursin("\"ffi_test\"", ts.report(json=true))
    ts.set_option!(:threads, 3)
    @test ts.option(:threads) == 3
    @test_throws failure(:not_found, "no_such_bridge") ts.Bridge("no_such_bridge")
end
