# The C compiler compares the package's constants and structs with the headers, whose folders
# TENSORSPAN_INCLUDE_PATH lists.

function conditions(name::Symbol, @nospecialize value)
    value isa Integer && return ["$name == $value"]
    lines = ["sizeof($name) == $(sizeof(value))"]
    for (at, field) in enumerate(fieldnames(value))
        push!(lines, "offsetof($name, $field) == $(fieldoffset(value, at))",
              "sizeof((($name *)0)->$field) == $(sizeof(fieldtype(value, at)))")
    end
    return lines
end

function holds_in_c(lines::Vector{String}; complaints=stderr)
    source = IOBuffer()
    for header in ("stddef", "tensorspan_ffi", "tensorspan_tree")
        println(source, "#include <$header.h>")
    end
    for line in lines
        println(source, "_Static_assert($line, \"$line\");")
    end
    compiler = addenv(`cc -fsyntax-only -x c -`, "CPATH" => ENV["TENSORSPAN_INCLUDE_PATH"])
    return success(pipeline(compiler; stdin=seekstart(source), stderr=complaints))
end

let lines = String[]
    for name in names(ts; all=true)
        startswith(String(name), r"tspan_"i) || continue
        append!(lines, conditions(name, getglobal(ts, name)))
    end
    @test "TSPAN_FFI_LIST == 19" in lines && "offsetof(tspan_info, data) == 8" in lines
    @test holds_in_c(lines)
    @test !holds_in_c(conditions(:tspan_owner, ts.tspan_stream_info); complaints=devnull)
end

@test ts.version() == pkgversion(ts)
@test isempty(detect_ambiguities(ts))
@test all(name -> isdefined(ts, name), names(ts))

let index = last(split(read(joinpath(pkgdir(ts), "../../docs/julia.md"), String), "\n## Index"))
    @test isempty(filter(name -> !occursin(Regex("`\\Q$name\\E[`(]"), index), names(ts)))
end
