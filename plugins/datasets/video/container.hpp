// Tells a video file's container from its content, with a few small reads.
#pragma once

#include <string>

namespace video {

// Returns the name of FFmpeg's demuxer. Throws pb::Error, naming the file, when it is missing,
// empty, shorter than its own structure says, or neither AVI nor MP4. FFmpeg itself would take a
// truncated file for a short video, and would follow a playlist to other files and hosts.
const char* identify_container(const std::string& path);

}  // namespace video
