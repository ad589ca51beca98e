# Julia objects that C code holds. No Julia code may run as a release function, so each object sits
# in a slot here until C has queued the slot's number.

mutable struct Loans
    queue::Ptr{Cvoid}
    const lock::ReentrantLock
    const slots::Vector{Any}
    const free::Vector{Int64}
    const ended::Vector{Int64}
end

const LOANS = Loans(C_NULL, ReentrantLock(), [], Int64[], zeros(Int64, 256))

function drain!(loans::Loans)
    (; queue, ended) = loans
    while true
        count = @quick tspan_ffi_queue_drain(queue::Ptr{Cvoid}, ended::Ptr{Int64},
                                             length(ended)::Int64)::Int64
        for slot in view(ended, 1:count)
            loans.slots[slot] = nothing
            push!(loans.free, slot)
        end
        count < length(ended) && return
    end
end

"Lets go of the objects whose loans have ended, unless another task is about to."
function end_loans()
    trylock(LOANS.lock) || return
    try
        drain!(LOANS)
    finally
        unlock(LOANS.lock)
    end
end

"Keeps `object` alive until the `release` of the result is called with its `context`."
function start_loan(@nospecialize object)
    owner = Ref(tspan_owner())
    object === nothing && return owner[]
    @lock LOANS.lock begin
        drain!(LOANS)
        isempty(LOANS.free) && push!(LOANS.free, length(push!(LOANS.slots, nothing)))
        slot = last(LOANS.free)
        @check tspan_ffi_queue_lend(LOANS.queue::Ptr{Cvoid}, slot::Int64, owner::Ptr{tspan_owner})
        LOANS.slots[pop!(LOANS.free)] = object
    end
    return owner[]
end

cancel_loan(owner::tspan_owner) = @quick tspan_ffi_queue_release(owner.context::Ptr{Cvoid})::Cvoid

"""
    collect(; wait=false) -> Int

Finishes the releases that finalizers have queued or whose stream has passed, and lets go of the
arrays whose loans have ended. Gives how many releases still wait for a stream; with `wait`, blocks
for those streams first. Hand-overs do a little of this by themselves.
"""
function collect(; wait::Bool=false)
    waiting = @blocking tspan_ffi_collect(wait::Int32)::Int64
    @lock LOANS.lock drain!(LOANS)
    return waiting
end

"""
    loans() -> Int

How many Julia objects are being kept alive for C code.
"""
loans() = @quick tspan_ffi_queue_count(LOANS.queue::Ptr{Cvoid})::Int64
