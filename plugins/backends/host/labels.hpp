// A dataset's word on its classes is checked before a label is used as an index.
#pragma once

#include <plugbench/error.hpp>

namespace host {

inline int64_t checked_label(int64_t label, int64_t classes) {
  if (label < 0 || label >= classes) {
    throw pb::Error("the dataset gave the label " + std::to_string(label) +
                    ", but labels run from 0 to " + std::to_string(classes - 1));
  }
  return label;
}

}  // namespace host
