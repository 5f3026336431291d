find_package(GTest REQUIRED)
set(TENON_PYTHON "${PROJECT_SOURCE_DIR}/.venv/bin/python" CACHE FILEPATH
  "A Python that has the packages in tests/requirements.txt")

file(GLOB test_lists CONFIGURE_DEPENDS framework/CMakeLists.txt
  abi/CMakeLists.txt sdk/CMakeLists.txt plugins/*/CMakeLists.txt whole/*/CMakeLists.txt)
foreach(list IN LISTS test_lists)
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory("${folder}")
endforeach()

# Behaviour is tested through the command line, by pytest: one CTest test for each file, and one for
# each folder of one-file cases.
file(GLOB suites CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}"
  */test_*.py */*/test_*.py plugins/*/cases)
foreach(suite IN LISTS suites)
  add_test(NAME "${suite}" WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
    COMMAND "${TENON_PYTHON}" -m pytest -q -p no:cacheprovider "tests/${suite}")
  set_tests_properties("${suite}" PROPERTIES ENVIRONMENT "TENON_BUILD=${PROJECT_BINARY_DIR}")
endforeach()
# The slowest start first, so that none is left to run alone at the end.
set_tests_properties(plugins/nn/test_recorded_models.py plugins/nn/test_random_operators.py
  plugins/loops/test_generated_programs.py sdk/test_scaffolds.py whole/examples/test_opencl.py
  PROPERTIES COST 100)
