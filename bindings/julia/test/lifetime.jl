"An object of the test framework that is a new array's only holder, and a weak reference to that."
@noinline function orphan()
    array = fill(2.0f0, 10, 100)
    return ts.to(array, BRIDGE), WeakRef(array.ref.mem)
end

is_alive(reference::WeakRef) = reference.value !== nothing

@testset "a loan survives collections until $drop" for drop in Any[close, BRIDGE.release_on_thread]
    object, memory = orphan()
    collect_everything()
    @test is_alive(memory)
    @test BRIDGE.object_total(object) == 2000
    drop(object)
    collect_everything()
    @test !is_alive(memory)
end

@testset "a loan keeps the storage that a vector has given up" begin
    vector = Float32[1, 2, 3]
    t, memory = ts.lend(vector), WeakRef(vector.ref.mem)
    resize!(vector, 1_000_000)
    GC.gc()
    @test is_alive(memory)
    @test t == [1, 2, 3]
end

@testset "a failed hand-over ends its loan" begin
    collect_everything()
    loans = ts.loans()
    @test_throws failure(:refused) ts.require(zeros(Float32, 2, 2); row_major=true)
    @test_throws ArgumentError ts.unsafe_from_buffer(C_NULL, UInt8, (-1,); owner=Ref(0))
    ts.collect()
    @test ts.loans() == loans
end

@testset "the last release may come after Julia has shut down" begin
    script = """
        import Tensorspan as ts
        bridge = ts.Bridge("ffi_test")
        bridge.release_at_exit(ts.to(ones(Float32, 3), bridge))
        still_open = ts.lend(ones(Float32, 3)), ts.channel_pair()
        """
    project = pkgdir(ts)
    @test readchomp(`$(Base.julia_cmd()) --project=$project -e $script`) == "released at exit"
end

"Bytes that glibc's malloc has out, and bytes of live Julia objects."
function memory_in_use()
    collect_everything()
    info = @ccall mallinfo2()::NTuple{10,Csize_t}
    return [Int(info[5] + info[8]), Base.gc_live_bytes()]
end

function hand_over_many(count, closing::Bool)
    hold = BRIDGE.hold
    for at in 1:count
        array = Float32[1 2; 3 4]
        object = isodd(at) ? ts.to(array, BRIDGE) : hold(array)
        t = ts.from(object)
        closing && (close(object); close(t))
        at % 1000 == 0 && GC.gc(false)
    end
end

@testset "100,000 hand-overs leave memory flat" begin
    for closing in (true, false)
        hand_over_many(5000, closing)
        before, loans, objects = memory_in_use(), ts.loans(), BRIDGE.live_objects()
        hand_over_many(100_000, closing)
        @test maximum(memory_in_use() - before) < 1_000_000
        @test ts.loans() <= loans && BRIDGE.live_objects() <= objects
    end
end

function use_until_closed(object)
    try
        while BRIDGE.object_total(object) == 2000
            yield()
        end
    catch error
        return error isa ArgumentError
    end
    return false
end

@testset "one thread may close what others are using" begin
    @test Threads.nthreads() > 1
    collect_everything()
    objects, ended_well = BRIDGE.live_objects(), true
    for _ in 1:200
        object, _ = orphan()
        users = [Threads.@spawn use_until_closed(object) for _ in 1:3]
        wait(Threads.@spawn close(object))
        ended_well &= all(fetch, users)
    end
    @test ended_well
    @test BRIDGE.live_objects() <= objects
end
