# Needs the bridge ffi_test, the fake CUDA driver, the headers, the samples, ONNX Runtime and a
# Python with NumPy, as `ctest -R julia` arranges. Arguments name the files to run.

using Test
import Tensorspan as ts

const BRIDGE = ts.Bridge("ffi_test")

"Matches a `TensorspanError` with this status whose message holds `words`."
failure(status::Symbol, words::String="") = Regex("^TensorspanError \\($status\\): .*\\Q$words\\E")

"Matches an `ArgumentError` whose message holds `words`."
invalid(words::String) = Regex("^ArgumentError: .*\\Q$words\\E")

"Collects until whatever is unreachable has been released, by Julia and by the library."
function collect_everything()
    # A loan may hold a handle, whose finalizer can run only after that loan has ended.
    for _ in 1:2
        GC.gc()
        ts.collect(wait=true)
    end
end

const FILES = split("headers arrays conversions views copies trees calls libraries onnx " *
                    "streams channels lifetime python")

@testset verbose = true "Tensorspan" begin
    @testset "$name" for name in (isempty(ARGS) ? FILES : ARGS)
        include("$name.jl")
    end
end
