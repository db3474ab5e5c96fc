add_library(pmembb_base STATIC error.cpp host.cpp imports.cpp settings.cpp units.cpp)
target_link_libraries(pmembb_base PUBLIC absl::strings fmt::fmt)
