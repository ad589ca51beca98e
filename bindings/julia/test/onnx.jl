@testset "an ONNX model by name" begin
    model = ts.OnnxModel(ENV["MODEL"]; threads=1)
    @test (ts.input_names(model), ts.output_names(model)) == (["x"], ["y"])
    x = Float32[1 2 3; 0 1 5]
    @test model((; x)) == model(Dict("x" => x); outputs="y") == Dict("y" => [14.5 0; 17.5 2])
    @test_throws "wrong" model((wrong=x,))
    @test_throws "wrong" model((; x); outputs=["wrong"])
    @test_throws ArgumentError ts.OnnxModel(ENV["MODEL"]; threads=-1)
    close(model)
    @test_throws invalid("closed") model((; x))
end
