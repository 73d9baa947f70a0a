add_library(core_run STATIC
  devices.cpp diagnose.cpp output_folder.cpp placement.cpp supervisor.cpp transcript.cpp
  worker_process.cpp)
target_link_libraries(core_run PUBLIC core_registry core_report core_worker)
