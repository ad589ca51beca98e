# What concerns the whole process.

"The running C library's version."
version() = VersionNumber(unsafe_string(@quick tspan_version()::Cstring))

"""
    report(; json=false) -> String

Describes the version, driver, GPUs and bridges. Starts the driver and loads every bridge.
"""
function report(; json::Bool=false)
    flags, text = flag(json, TSPAN_REPORT_JSON), Vector{UInt8}(undef, 4096)
    while true
        needed = @output Int64 tspan_report(flags::UInt32, text::Ptr{UInt8}, length(text)::Int64)
        needed < length(text) && return String(resize!(text, needed))
        resize!(text, needed + 1)
    end
end

function option_code(name::Symbol)
    name === :threads && return TSPAN_OPTION_THREADS
    name === :staging_bytes && return TSPAN_OPTION_STAGING_BYTES
    throw(ArgumentError("the options are :threads and :staging_bytes, not $(repr(name))"))
end

"""
    option(name) -> Int

`:threads` is the most threads that a copy uses, where 0 follows the CPU affinity. `:staging_bytes`
is the most pinned memory that is kept for transfers.
"""
option(name::Symbol) = @output Int64 tspan_option_get(option_code(name)::Int32)

"Changes an [`option`](@ref), for the whole process."
function set_option!(name::Symbol, value::Integer)
    return @check tspan_option_set(option_code(name)::Int32, value::Int64)
end
