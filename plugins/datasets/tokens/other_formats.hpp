// Any bytes pass for bare uint16 tokens, so the files that users give by mistake are told apart
// here.
#pragma once

#include <string>
#include <string_view>

namespace tokens {

// What a file with these first few kilobytes is, and what to do with it. Empty if it may be tokens.
std::string other_format(std::string_view start);

}  // namespace tokens
