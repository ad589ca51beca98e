include("driver.jl")

@testset "the consumer waits and the host does not" begin
    producer, consumer = new_stream(), new_stream()
    t, waits = pending(producer), IS_FAKE && fake_count("host waits")
    @test read_on(consumer, ts.require(t; stream=ts.UNORDERED)) == 0
    view = ts.require(t; stream=consumer)
    @test ts.stream(view) == consumer != producer
    @test !ts.isidle(producer)
    @test read_on(consumer, view) == 7
    IS_FAKE && @test fake_count("host waits") == waits
end

@testset "the host waits before it reads" begin
    @test Array(pending(new_stream())) == [7, 7, 7, 7]
    pinned = pending(new_stream(); device="pinned")
    @test !(pinned isa AbstractArray)
    @test ts.require(pinned; stream=ts.HOST)[1] == 7
end

@testset "a deep copy waits for pending work on $device" for device in ("cuda:0", "managed")
    @test Array(deepcopy(pending(new_stream(); device))) == [7, 7, 7, 7]
end

@testset "CAI 3 names the stream and CAI 2 waits" begin
    producer = new_stream()
    t = pending(producer)
    @test ts.to_cai(t; version=3).stream == Int(ts.cuda_handle(producer))
    @test !ts.isidle(producer)
    @test !haskey(ts.to_cai(t), :stream)
    @test ts.isidle(producer)
end

@testset "closing orders the producer after the consumer" begin
    producer, consumer = new_stream(), new_stream()
    t = pending(producer)
    ts.require(view -> launch_fill(consumer, view, 9), t; stream=consumer)
    @test read_on(producer, t) == 9
end

@testset "an owner is kept until the stream has passed" begin
    collect_everything()
    producer = new_stream()
    loans = ts.loans()
    close(pending(producer; owner=Ref(0)))
    @test (ts.collect(), ts.loans()) == (1, loans + 1)
    finish(producer)
    @test (ts.collect(), ts.loans()) == (0, loans)
end

@testset "a recorded stream delays the release" begin
    collect_everything()
    producer, other = new_stream(), new_stream()
    t = pending(producer)
    finish(producer)
    ts.record_stream(t, other)
    launch_fill(other, t, 9)
    close(t)
    @test ts.collect() == 1
    finish(other)
    @test ts.collect() == 0
end

@testset "a framework's stream is used, and held by the tensors on it" begin
    theirs, holds = new_stream(), BRIDGE.stream_holds()
    BRIDGE.set_stream(theirs)
    ts.to(pending(new_stream()), BRIDGE) do object
        @test ts.from(t -> read_on(theirs, t), object) == 7
    end
    current = ts.current_stream(BRIDGE, "cuda:0")
    @test current == theirs
    view = ts.require(pending(new_stream()); stream=current)
    close(current)
    @test_throws invalid("closed") ts.isidle(current)
    @test BRIDGE.stream_holds() == holds + 1
    close(view)
    ts.collect(wait=true)
    @test BRIDGE.stream_holds() == holds
end

@testset "streams are queried and ordered, directly and by name" begin
    query, wait = ts.ForeignFunction("tspan_stream_query"), ts.ForeignFunction("tspan_stream_wait")
    for order in Any[ts.wait_for, (stream, other) -> wait(0, stream, 0, other)]
        producer, consumer = new_stream(), new_stream()
        t = pending(producer)
        @test (query(0, producer), query(0, consumer)) == (0, 1)
        order(consumer, producer)
        @test read_on(consumer, t) == 7
        ts.synchronize(producer)
        @test query(0, producer) == 1
    end
    @test repr(ts.legacy_stream(1)) == "Stream(legacy, cuda:1)"
    @test ts.cuda_handle(ts.legacy_stream()) == C_NULL
    @test_throws failure(:refused) ts.cuda_handle(ts.HOST)
end

@testset "a non-blocking copy or send does not wait for queued work" begin
    producer, (sender, receiver) = new_stream(), ts.channel_pair()
    pinned, t = ts.empty(UInt8, (4,); device="pinned"), pending(producer)
    ts.copy!(pinned, t; non_blocking=true)
    download = ts.copy(t; device="pinned", non_blocking=true)
    @test download isa ts.Tensor && !ts.isidle(producer)
    @test ts.require(pinned; stream=ts.HOST) == Array(download) == [7, 7, 7, 7]

    launch_fill(producer, t, 9)
    ts.send(sender, (; t); non_blocking=true)
    finish(producer)
    flush(sender; timeout=60)
    @test Array(ts.recv(receiver; timeout=0).tensors["t"]) == [9, 9, 9, 9]
end

IS_FAKE && @test fake_count("misuses") == 0
