# Run by Pkg.add and Pkg.build. Builds the C libraries and bridges into deps/usr, where the package
# looks for them.

const PREFIX = joinpath(@__DIR__, "usr")
const SCRIPT = normpath(@__DIR__, "..", "..", "..", "cmake", "Vendor.cmake")

function build()
    Sys.which("cmake") === nothing && error(
        "building tensorspan needs CMake 3.22; install it, or set TENSORSPAN_LIB_DIR to the ",
        "folder of an installed libtensorspan.so.1")
    run(`cmake -DPREFIX=$PREFIX -P $SCRIPT`)
end

rm(PREFIX; force=true, recursive=true)
if !isempty(get(ENV, "TENSORSPAN_LIB_DIR", ""))
    println("TENSORSPAN_LIB_DIR names an installed core, so none is built.")
elseif !isfile(SCRIPT)
    println("The package was added without the C sources, so it uses an installed core.")
else
    try
        build()
    catch
        rm(PREFIX; force=true, recursive=true)
        rethrow()
    end
end
