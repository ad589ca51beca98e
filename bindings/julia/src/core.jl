# Finding and loading the C libraries.

# By soname, so that the Python package, if it is loaded too, shares the same core.
const LIBCORE = "libtensorspan.so.1"
const LIBFFI = "libtensorspan_ffi.so.1"

"Where deps/build.jl installs."
const BUILT = normpath(@__DIR__, "..", "deps", "usr")

# Pkg hides a build's output, but shows what precompiling prints.
let notes = joinpath(BUILT, "missing.txt")
    isfile(notes) && foreach(line -> @info("tensorspan's build found $line"), eachline(notes))
end

"Empty for the loader's path."
function library_folder()
    named = get(ENV, "TENSORSPAN_LIB_DIR", "")
    return isempty(named) && isdir(BUILT) ? joinpath(BUILT, "lib") : named
end

function load_libraries()
    folder = library_folder()
    for name in (LIBCORE, LIBFFI)
        try
            Base.Libc.Libdl.dlopen(isempty(folder) ? name : abspath(folder, name))
        catch cause
            error(sprint(showerror, cause), "\nSet TENSORSPAN_LIB_DIR to the folder that holds an ",
                  "installed ", name, ". Or unset it, add the whole repository with no `subdir`, ",
                  "and run Pkg.build(\"Tensorspan\")")
        end
    end
end
