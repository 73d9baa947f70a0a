find_package(nlohmann_json REQUIRED)

add_library(core_worker STATIC
  chrome_trace.cpp components.cpp device_clock.cpp evaluator.cpp findings.cpp heartbeat.cpp job.cpp
  last_words.cpp loading.cpp measurement.cpp model.cpp process.cpp record_file.cpp rig.cpp
  self_check.cpp settling.cpp splits.cpp step_timer.cpp survey.cpp tally.cpp tracer.cpp weights.cpp
  worker.cpp)
target_link_libraries(core_worker
  PUBLIC core_experiment core_loader core_stats
  PRIVATE nlohmann_json::nlohmann_json safetensors)
