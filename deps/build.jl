# Julia's Pkg looks for the build script here. See JuliaProject.toml.
include("../bindings/julia/deps/build.jl")
