add_subdirectory(../support ../support)
