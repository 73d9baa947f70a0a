find_package(Threads REQUIRED)

add_library(core_loader STATIC
  batch.cpp dataset.cpp device.cpp feed.cpp order.cpp prefetcher.cpp stage_clock.cpp)
target_link_libraries(core_loader PUBLIC core_library Threads::Threads)
