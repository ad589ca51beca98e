@testset "a snapshot outlives its sender" begin
    sender, receiver = ts.channel_pair()
    small, large = Float32[1 2; 3 4], ones(Float32, 300, 300)
    ts.send(sender, small, large; meta="batch")
    small[1] = -1
    close(sender)
    @test_throws invalid("the channel is closed") ts.send(sender)
    (; tensors, meta) = only(collect(receiver))
    @test_throws failure(:closed) ts.recv(receiver)
    close(receiver)
    @test String(meta) == "batch"
    @test tensors[1] == Float32[1 2; 3 4]
    @test tensors[2] == large
end

@testset "a shared tensor is seen by both ends" begin
    sender, receiver = ts.channel_pair()
    ours = ts.empty(sender, Float32, (2, 2))
    @test ts.isshared(ours)
    ts.send(sender, ours; copy=:never)
    theirs = ts.recv((tensors, _) -> fill!(only(tensors), 5), receiver)
    @test !isopen(theirs)
    @test ours[2, 2] == 5

    descriptor, description = ts.to_fd(ours)
    ts.from_fd(descriptor, description)[1, 1] = 6
    @test ours[1, 1] == 6
    @test_throws failure(:protocol) ts.from_fd(descriptor, description[2:end])
    @ccall close(descriptor::RawFD)::Cint
end

@testset "waiting lets other tasks run, times out, and ends with a close" begin
    sender, receiver = ts.channel_pair(max_bytes=1)
    @test_throws failure(:timeout) ts.recv(receiver; timeout=0.01)
    ts.send(sender, ones(Float32, 9, 9))
    @test_throws failure(:timeout) ts.send(sender, ones(Float32, 9, 9); timeout=0)
    reader = @async (ts.recv(receiver); ts.recv(receiver); ts.recv(receiver))
    ts.send(sender, ones(Float32, 9, 9))
    sleep(0.02)
    close(receiver)
    @test_throws "the channel is closed" fetch(reader)
end

@testset "a listener accepts a peer" begin
    path = tempname()
    @test_throws failure(:system, path) ts.connect(path)
    ts.listen(path) do listener
        ts.connect(channel -> ts.send(channel; meta="hello"), path)
        @test String(ts.accept(ts.recv, listener).meta) == "hello"
    end
end
