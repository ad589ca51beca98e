# Runs the `julia` blocks of a Markdown page, in order, as one program. Its quick start has a test
# of its own.

let page = only(ARGS), text = read(page, String)
    quick_start = match(r"^## Quick start\n.*?^## "ms, text)
    blocks = filter(collect(eachmatch(r"^```julia\n(.*?)^```"ms, text))) do block
        !occursin(block.match, quick_start.match)
    end
    isempty(blocks) && error("$page has no julia block")
    for block in blocks
        lines_before = count('\n', SubString(text, 1, block.offset)) + 1
        include_string(Main, "\n"^lines_before * only(block), page)
    end
end
