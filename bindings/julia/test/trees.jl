@testset "a tree keeps its form, its values and its ties" begin
    weight = Float32[1 2; 3 4]
    more = (ids=[1, 2], rest=(7, "text", b"x", nothing))
    tree = Dict("layers" => [weight, weight], "more" => more)
    copied = ts.copy(tree; dtype=Float64)
    @test copied == tree && copied isa Dict{String,Any}
    @test copied["layers"][1] === copied["layers"][2]
    @test (eltype(copied["layers"][1]), eltype(copied["more"].ids)) == (Float64, Int64)

    objects = ts.to((a=weight, b=[weight]), BRIDGE) do objects
        @test objects.a === only(objects.b)
        @test pointer(ts.from(objects).a) == pointer(weight)
        objects
    end
    @test !isopen(objects.a)
    @test Array(ts.copy([weight]; device="cuda:0")[1]) == weight
end

@testset "an error names the path, and nothing is written or kept" begin
    collect_everything()
    loans, x = ts.loans(), ones(Float32, 2, 2)
    @test_throws failure(:refused, "tree.a[2]: ") ts.require((a=([1, 2], x),); row_major=true)
    @test_throws invalid("tree[\"r\"]: a UnitRange") ts.copy(Dict("x" => x, "r" => 1:2))
    @test_throws invalid("tree[2]: a Regex") ts.copy((x, r"x"))
    @test_throws invalid("holds no tensor") ts.to(["text"], BRIDGE)

    out = (a=zero(x), b=zeros(Float32, 3))
    @test_throws "destination.b: " ts.copy!(out, (a=x, b=x))
    @test_throws invalid("destination.b: the source has no") ts.copy!(out, (a=x,))
    @test_throws invalid("source.c: the destination has no") ts.copy!(out, (a=x, c=x))
    @test iszero(out.a)
    ts.copy!(out, Dict("b" => [1, 2, 3], "a" => x); convert=true)
    @test out == (a=x, b=[1, 2, 3])

    cycle = Any[x]
    push!(cycle, (cycle, cycle))
    @test_throws invalid("tree[2][1]: it contains itself") ts.copy(cycle)
    nested(depth) = depth == 0 ? x : Any[nested(depth - 1)]
    @test ts.copy(nested(64)) == nested(64)
    @test_throws invalid("64 deep") ts.copy(nested(65))
    collect_everything()
    @test ts.loans() <= loans
end

@testset "a tree on a channel" begin
    sender, receiver = ts.channel_pair()
    x = Float32[1 2; 3 4]
    values = Any[nothing, true, -1, big(2)^70, typemax(UInt64), 0.5, 1 + 2im, "größe\0", b"\xff"]
    ts.send(sender, (; x, again=x, values, keys=Dict((1, "a") => :b)); meta="step")
    received = ts.recv(receiver) do tree, meta
        @test tree == Dict("x" => x, "again" => x, "values" => values,
                           "keys" => Dict((1, "a") => "b"))
        @test tree["x"] === tree["again"] && tree["values"][2] === true
        tree
    end
    @test !isopen(received["x"])

    ts.send(sender, ts.to(x, BRIDGE), b"ab")
    @test ts.recv(receiver).tensors::Vector{ts.AnyTensor} == [x, b"ab"]
    @test_throws invalid("tree.ratio: a Rational") ts.send(sender, (; x, ratio=1 // 2))
    @test_throws failure(:refused, "[2]") ts.send(sender, (1, x); copy=:never)
    @test ts.room_fd(sender) != fd(receiver)
end

@testset "push and pull" begin
    sender, receiver = ts.channel_pair()
    large = Float32.(reshape(1:90_000, 300, 300))
    out = Dict("layers.0.w" => ts.empty(Float32, (300, 300); device="cuda:0"), "steps" => [0])
    pushing = Threads.@spawn ts.push(sender, (layers=[(w=large,)], steps=[7], name="text");
                                     buffer_bytes=65536)
    @test ts.pull!(receiver, out) === out
    wait(pushing)
    @test (Array(out["layers.0.w"]), out["steps"]) == (large, [7])

    pushing = Threads.@spawn ts.push(sender, Dict("steps" => [8, 9]))
    @test_throws invalid("steps") ts.pull!(receiver, (steps=out["steps"],))
    @test_throws "steps" wait(pushing)
    @test out["steps"] == [7]
    @test_throws failure(:timeout) ts.pull!(receiver, out; timeout=0.01)
    @test_throws invalid("tree[0.5]: a key") ts.push(sender, Dict(0.5 => large))
end
