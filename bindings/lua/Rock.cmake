# Builds and installs the rock, with the variables that the rockspec passes. Nothing is written to
# the source folder.
cmake_minimum_required(VERSION 3.22)

set(here "${CMAKE_CURRENT_LIST_DIR}")
set(module "${LIBDIR}/tensorspan")
file(MAKE_DIRECTORY "${module}")

find_path(include_dir tensorspan_tree.h PATHS "${CORE_INCDIR}" NO_DEFAULT_PATH)
file(GLOB libraries "${CORE_LIBDIR}/libtensorspan_ffi.so" "${CORE_DIR}/lib*/libtensorspan_ffi.so"
     "${CORE_DIR}/lib/*/libtensorspan_ffi.so")

if(include_dir AND libraries)
  list(GET libraries 0 library)
  get_filename_component(library_dir "${library}" DIRECTORY)
  get_filename_component(library_dir "${library_dir}" ABSOLUTE)
  set(run_path "${library_dir}")
  message(STATUS "tensorspan: using the library in ${library_dir}")
elseif(CORE_DIR MATCHES "^/usr(/local)?/?$") # what LuaRocks gives when no place is named
  set(core "${ROCK}/core")
  execute_process(COMMAND "${CMAKE_COMMAND}" "-DPREFIX=${core}" -P "${here}/../../cmake/Vendor.cmake"
                  COMMAND_ERROR_IS_FATAL ANY)
  set(include_dir "${core}/include")
  set(library_dir "${core}/lib")
  set(run_path "$ORIGIN/core")
else()
  message(FATAL_ERROR "There is no tensorspan 1.1 or later, built with libffi, in ${CORE_DIR}. "
                      "Name its prefix with TENSORSPAN_DIR, or give TENSORSPAN_DIR=/usr/local to "
                      "have the rock build its own.")
endif()

file(GLOB sources "${here}/native/*.c")
separate_arguments(compile UNIX_COMMAND "${COMPILE}")
execute_process(COMMAND ${compile} ${sources} -o "${module}/native.so" "-I${LUA_INCDIR}"
                        "-I${include_dir}" "-I${include_dir}/tensorspan" "-L${library_dir}"
                        "-Wl,-rpath,${run_path}" -ltensorspan_ffi -ltensorspan -lm
                COMMAND_ERROR_IS_FATAL ANY)
file(COPY "${here}/tensorspan" DESTINATION "${LUADIR}")

if(core)
  # LuaRocks moves files one by one, which breaks links, so each library goes under its soname.
  file(COPY "${library_dir}/tensorspan" DESTINATION "${module}/core")
  foreach(name libtensorspan.so.1 libtensorspan_ffi.so.1)
    file(COPY_FILE "${library_dir}/${name}" "${module}/core/${name}")
  endforeach()
  file(STRINGS "${core}/missing.txt" missing)
  foreach(line IN LISTS missing)
    message(NOTICE "tensorspan: ${line}")
  endforeach()
  file(REMOVE_RECURSE "${core}")
endif()
