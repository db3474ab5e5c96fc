add_library(pmembb_base STATIC bus_errors.cpp error.cpp folder.cpp host.cpp imports.cpp path_pattern.cpp rules.cpp
  settings.cpp units.cpp worker.cpp)
target_link_libraries(pmembb_base PUBLIC absl::strings fmt::fmt Threads::Threads ${CMAKE_DL_LIBS} rt)
