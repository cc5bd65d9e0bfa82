// Finds the pages of column chunks: from the offset index, or else by walking their headers.
//
// Ownership: the chunks keep what is found. Threads: it is a stage of the request.
#pragma once

#include "engine/page_index.h"
#include "engine/request.h"

namespace fastread {

// All chunks advance together, so that their reads are in flight at once.
Task list_pages(Request& request, const std::vector<PageColumn::Chunk>& chunks);

// page::decode_page for the page at `place`, with its errors explained and its work counted.
page::DecodedPage decode_counted(Request& request, const ColumnChunk& chunk, const PagePlace& place,
                                 page::Input stored, page::PageRole role,
                                 std::shared_ptr<const page::PageMap> map = nullptr);

}  // namespace fastread
