# The CUDA kernels. NVRTC compiles them to PTX, so the build needs neither nvcc nor a C++ compiler.

set(TENSORSPAN_KERNEL_DIR "${PROJECT_SOURCE_DIR}/core/copy/gpu/kernels")

# Each is FILE:UNIT, the bytes in the smallest piece that it moves.
set(TENSORSPAN_KERNELS decode:1 rows:1 gather:16 transpose_even:16 interleave_even:16)
foreach(kernel gather transpose transpose_even interleave interleave_even)
  list(APPEND TENSORSPAN_KERNELS ${kernel}:1 ${kernel}:2 ${kernel}:4 ${kernel}:8)
endforeach()
list(APPEND TENSORSPAN_KERNELS convert:1 many:1)

# Adds the kernels to a target's sources, or an empty list of them if there is no NVRTC to run.
function(tensorspan_embed_kernels target)
  option(TENSORSPAN_NVRTC "Compile the GPU kernels where NVRTC is found" ON)
  if(TENSORSPAN_NVRTC AND NOT CMAKE_CROSSCOMPILING)
    set(toolkit targets/${CMAKE_SYSTEM_PROCESSOR}-linux)
    find_path(TENSORSPAN_NVRTC_INCLUDE_DIR nvrtc.h
              HINTS ${TENSORSPAN_PYTHON_PATH} "${TENSORSPAN_CUDA_INCLUDE_DIR}"
                    ENV CUDA_HOME ENV CUDA_PATH ENV CONDA_PREFIX
              PATHS /usr/local/cuda
              PATH_SUFFIXES nvidia/cuda_nvrtc/include nvidia/cu13/include include ${toolkit}/include)
    # The Python packages have no libnvrtc.so without a version.
    find_library(TENSORSPAN_NVRTC_LIBRARY NAMES libnvrtc.so.12 libnvrtc.so.13 nvrtc NAMES_PER_DIR
                 HINTS "${TENSORSPAN_NVRTC_INCLUDE_DIR}/.." PATH_SUFFIXES lib lib64)
    if(TENSORSPAN_NVRTC_INCLUDE_DIR AND TENSORSPAN_NVRTC_LIBRARY)
      set(found ON)
    endif()
  endif()
  if(NOT found)
    tensorspan_report_missing("no NVRTC, so copies that need a GPU kernel will fail and say so")
    target_sources(${target} PRIVATE "${TENSORSPAN_KERNEL_DIR}/none.c")
    return()
  endif()

  # Sanitizers would only slow NVRTC down and report its leaks.
  add_executable(tensorspan_embed "${TENSORSPAN_KERNEL_DIR}/embed.c")
  target_include_directories(tensorspan_embed SYSTEM PRIVATE "${TENSORSPAN_NVRTC_INCLUDE_DIR}")
  target_link_libraries(tensorspan_embed PRIVATE "${TENSORSPAN_NVRTC_LIBRARY}")
  set_target_properties(tensorspan_embed PROPERTIES COMPILE_OPTIONS "" LINK_OPTIONS ""
                        RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

  # NVRTC opens a library of built-ins that lies beside it.
  get_filename_component(nvrtc_dir "${TENSORSPAN_NVRTC_LIBRARY}" DIRECTORY)
  file(GLOB sources CONFIGURE_DEPENDS "${TENSORSPAN_KERNEL_DIR}/*.cu*" "${TENSORSPAN_KERNEL_DIR}/*.h")
  set(images "${CMAKE_CURRENT_BINARY_DIR}/images.c")
  add_custom_command(OUTPUT "${images}"
                     COMMAND "${CMAKE_COMMAND}" -E env "LD_LIBRARY_PATH=${nvrtc_dir}"
                             $<TARGET_FILE:tensorspan_embed> "${images}" "${TENSORSPAN_KERNEL_DIR}"
                             ${TENSORSPAN_KERNELS}
                     DEPENDS tensorspan_embed ${sources}
                     COMMENT "Compiling the CUDA kernels" VERBATIM)
  add_custom_target(tensorspan_kernels DEPENDS "${images}")
  add_dependencies(${target} tensorspan_kernels)
  target_sources(${target} PRIVATE "${images}")
endfunction()
