// Owns an array of pointers to growable structs, and all that they point to.
#pragma once

#include <cstdint>
#include <deque>
#include <plugbench/tensor.hpp>
#include <string>
#include <utility>
#include <vector>

namespace pb::detail {

template <class Item>
class Published {
 public:
  Published() = default;
  Published(const Published&) = delete;
  Published& operator=(const Published&) = delete;

  const char* keep(std::string text) { return texts_.emplace_back(std::move(text)).c_str(); }
  const int64_t* keep(Shape shape) { return shapes_.emplace_back(std::move(shape)).data(); }
  void add(const Item& item) { pointers_.push_back(&items_.emplace_back(item)); }

  [[nodiscard]] int64_t count() const { return static_cast<int64_t>(pointers_.size()); }
  [[nodiscard]] const Item* const* items() const { return pointers_.data(); }

 private:
  std::deque<std::string> texts_;
  std::deque<Shape> shapes_;
  std::deque<Item> items_;
  std::vector<const Item*> pointers_;
};

}  // namespace pb::detail
