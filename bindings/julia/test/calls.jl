# Calls through libffi, of the core and of a bridge that the package has never heard of.

@testset "numbers, text and lists" begin
    @test BRIDGE.subtract(2, 5) === -3
    @test BRIDGE.invert_i64(typemin(Int64)) === typemax(Int64)
    @test BRIDGE.invert_u64(0) === typemax(UInt64)
    @test BRIDGE.digits(1, 2, 3, 4, 5, 6, 7, 8, 9, 0) === 1234567890.0
    @test BRIDGE.divide(17, 5) === (3, 2)
    @test (BRIDGE.parity(3), BRIDGE.parity(0)) === ("odd", nothing)
    @test (BRIDGE.text_length("größe"), BRIDGE.text_length(nothing)) === (7, -1)
    @test BRIDGE.total_length(["a", "bc", ""]) == 3
    @test BRIDGE.dot([1, 2], (0.5, 4)) == 8.5
    @test BRIDGE.byte_sum("a\0") == 97
    @test BRIDGE.item_size(ComplexF64) == BRIDGE.item_size("complex128") == 16
    bytes = zeros(UInt8, 2)
    BRIDGE.fill_bytes(bytes, 7)
    @test bytes == [7, 7]
end

@testset "tensors and objects" begin
    ours, theirs = Float32[1 2; 3 4], BRIDGE.iota(3)
    @test theirs == [0, 1, 2]
    @test BRIDGE.total([ours, theirs]) == 13
    @test BRIDGE.address_of(ours) == pointer(ours)
    object = BRIDGE.hold(ours)
    @test ts.Bridge(object) == BRIDGE
    @test BRIDGE.object_total(object) == 10
    @test pointer(ts.from(object)) == pointer(ours)
    close(object)
    @test repr(object) == "Object(ffi_test, closed)"
    @test_throws invalid("the object is closed") BRIDGE.object_total(object)
    @test_throws invalid("the object is closed") ts.from(object)
end

@testset "listing" begin
    @test :subtract in propertynames(BRIDGE)
    @test repr(BRIDGE.subtract) == "subtract: i32(i32 left, i32 right)"
    @test :tspan_stream_query in map(nameof, ts.functions())
end

@testset "the core converts by name" begin
    array = Float32[1 2; 3 4]
    managed = ts.ForeignFunction("tspan_tensor_to_dlpack")(array, nothing)
    t = ts.ForeignFunction("tspan_tensor_from_dlpack")(managed, nothing)
    @test pointer(t) == pointer(array)
    ts.ForeignFunction("tspan_tensor_release")(t)
    @test BRIDGE.total([t]) == 10
end

@testset "a wrong call is an error" begin
    @test_throws failure(:not_found, "no_such_function") BRIDGE.no_such_function()
    @test_throws invalid("subtract") BRIDGE.subtract(1)
    @test_throws invalid("parity") BRIDGE.parity(1, 2)
    @test_throws invalid("value") BRIDGE.parity("two")
    @test_throws invalid("value") BRIDGE.parity(2^31)
    @test_throws invalid("tensor") BRIDGE.address_of(nothing)
    @test_throws invalid("NUL") BRIDGE.text_length("a\0b")
    @test_throws invalid("Missing") BRIDGE.parity(missing)
    @test_throws invalid("no callback") BRIDGE.parity(sin)
    @test_throws failure(:refused, "must be positive") BRIDGE.divide(1, 0)
end

@testset "a function takes an object only if it succeeds" begin
    object = BRIDGE.hold(Float32[1 2])
    @test_throws invalid("release_on_thread") BRIDGE.release_on_thread(object, 1)
    @test BRIDGE.object_total(object) == 3
    BRIDGE.release_on_thread(object)
    @test !isopen(object)
    @test_throws invalid("closed") BRIDGE.release_on_thread(object)
end

@testset "callbacks" begin
    @test BRIDGE.fold([1, 2, 3], (so_far, item) -> 10 * so_far + item) == 123
    @test BRIDGE.visit(Float32[1 2], (label, t) -> length(label) + t[2]) == 9
    @test_throws DomainError BRIDGE.fold([-1], (_, item) -> sqrt(item))
    @test_throws ArgumentError BRIDGE.fold([1], (_, _) -> 0.5)

    # A collection there would deadlock, if this thread held it up while it waits.
    caller = Ref(Threads.threadid())
    BRIDGE.call_on_thread(() -> (GC.gc(false); caller[] = Threads.threadid()))
    @test caller[] != Threads.threadid()
end
