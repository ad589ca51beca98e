# Runs the `julia` blocks of a Markdown page, in order, as one program.

let page = only(ARGS), blocks = eachmatch(r"^```julia\n(.*?)^```"ms, read(page, String))
    isempty(blocks) && error("$page has no julia block")
    for block in blocks
        lines_before = count('\n', SubString(block.match.string, 1, block.offset)) + 1
        include_string(Main, "\n"^lines_before * only(block), page)
    end
end
