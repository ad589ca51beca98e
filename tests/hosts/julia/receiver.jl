# The Julia peer of tests/hosts/feed.py, which describes the exchange.

import Tensorspan as ts

function check_and_reverse(t::AbstractMatrix, start::Int)
    rows, columns = size(t)
    for row in 1:rows, column in 1:columns
        expected = start + (row - 1) * columns + (column - 1)
        t[row, column] == expected || error("t[$row, $column] is $(t[row, column]), not $expected")
    end
    ts.copy!(t, view(t, rows:-1:1, columns:-1:1))
    return "$(ts.device(t)) $(ts.dtype(t)) [$rows, $columns]"
end

ts.connect(only(ARGS)) do channel
    for (tensors, meta) in channel
        start = parse(Int, String(meta))
        seen = String[check_and_reverse(t, start) for t in tensors]
        ts.send(channel, tensors...; meta=join(seen, "; "))
        foreach(close, tensors)
    end
end
