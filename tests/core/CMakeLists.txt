foreach(suite names buffer dlpack cai request release parked streams contexts capture handover lending
              batch)
  tensorspan_add_suite(core.${suite} ${suite}_test.c)
endforeach()

# One source makes a good plugin and each kind of broken one.
set(plugin_dir "${CMAKE_CURRENT_BINARY_DIR}/plugins")
tensorspan_add_suite(core.loader loader_test.c)
target_compile_definitions(test_core_loader PRIVATE PLUGIN_DIR="${plugin_dir}")
foreach(plugin good no_entry newer short longer failing no_table misnamed bad_field)
  add_library(plugin_${plugin} MODULE plugin.c)
  string(TOUPPER ${plugin} variant)
  target_compile_definitions(plugin_${plugin} PRIVATE PLUGIN_${variant} NAME="${plugin}")
  target_link_libraries(plugin_${plugin} PRIVATE tensorspan::headers)
  set_target_properties(plugin_${plugin} PROPERTIES PREFIX "" OUTPUT_NAME tspan_bridge_${plugin}
                                                    LIBRARY_OUTPUT_DIRECTORY "${plugin_dir}")
  add_dependencies(test_core_loader plugin_${plugin})
endforeach()

# What needs a process of its own: no driver, the environment at start-up, the command.
add_executable(core_probe probe.c)
target_link_libraries(core_probe PRIVATE tensorspan::tensorspan)
tensorspan_add_pytest(core.process process_test.py)
