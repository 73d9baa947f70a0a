find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

add_library(core_registry STATIC
  descriptor.cpp elf_header.cpp fingerprint.cpp pinned_files.cpp plugin_json.cpp probe.cpp
  probe_cache.cpp registry.cpp search.cpp)
target_link_libraries(core_registry
  PUBLIC core_process plugbench::sdk
  PRIVATE core_experiment core_library nlohmann_json::nlohmann_json OpenSSL::Crypto)
