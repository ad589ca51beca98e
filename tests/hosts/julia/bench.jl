# Julia's part of tests/bench/hosts_compiled.py: prints each case's name and nanoseconds a call.

import Tensorspan as ts

const CALLS, ROUNDS = 200_000, 5

"Nanoseconds a call, over enough calls to include the collections that they cause."
function turn(call::F) where {F}
    start = time_ns()
    for _ in 1:CALLS
        call()
    end
    return (time_ns() - start) / CALLS
end

function main()
    ts.Bridge("libpython").start("")
    numpy, torch = ts.Bridge("numpy"), ts.Bridge("torch")
    query = ts.ForeignFunction("tspan_stream_query")
    copy_into = ts.ForeignFunction("tspan_tensor_copy_into")
    array = zeros(Float32, 4, 4)
    tensor, other = ts.lend(array), ts.lend(zero(array))
    in_numpy, in_torch = ts.to(tensor, numpy), ts.to(tensor, torch)

    cases = [
        "lend and take back" => () -> close(ts.lend(array)),
        "to DLPack and back" => () -> close(ts.unsafe_from_dlpack(ts.to_dlpack(tensor))),
        "to NumPy" => () -> close(ts.to(tensor, numpy)),
        "from NumPy" => () -> close(ts.from(in_numpy; framework=numpy)),
        "to torch" => () -> close(ts.to(tensor, torch)),
        "from torch" => () -> close(ts.from(in_torch; framework=torch)),
        "tspan_stream_query, direct" => () -> ts.isidle(ts.HOST),
        "tspan_stream_query, libffi" => () -> query(0, ts.HOST),
        "tspan_tensor_copy_into, direct" => () -> ts.copy!(other, tensor; stream=ts.HOST),
        "tspan_tensor_copy_into, libffi" => () -> copy_into(tensor, other, ts.HOST),
    ]
    times = [turn(call) for (_, call) in cases, _ in 1:ROUNDS]
    for ((name, _), row) in zip(cases, eachrow(times))
        println(name, '\t', minimum(row))
    end
end

main()
